//! An open device. Each file holds the verbs for one kind of object.

mod connect;
mod cq;
mod events;
mod memory;
mod pd;
mod qp;
mod raw;
mod state;
mod teardown;

pub use raw::Raw;
pub use state::Device;
