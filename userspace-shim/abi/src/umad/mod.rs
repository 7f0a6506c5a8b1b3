//! libibumad, over the adapter's agents.

mod buffer;
mod inventory;
mod names;
mod ports;
