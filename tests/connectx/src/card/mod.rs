//! The card itself. It does no I/O: frames, time and register accesses are given to it.

mod addresses;
mod capabilities;
mod command_queue;
mod commands;
mod completions;
mod ethernet;
mod events;
mod firmware;
mod frames;
mod keys;
mod log;
mod objects;
mod pages;
mod physical_port;
mod qp;
mod receives;
mod registers;
mod sends;
mod state;
mod steering;

pub use events::VECTORS;
pub use registers::BAR_LEN;
pub(crate) use state::Card;
pub use state::{Options, Summary};
