//! An open device. Each file holds the verbs for one kind of object.

mod calls;
mod clients;
mod connect;
mod cq;
mod events;
mod memory;
mod notify;
mod pd;
mod progress;
mod qp;
mod query;
mod raw;
mod state;
mod teardown;

pub(crate) use clients::Ticket;
pub use raw::Raw;
pub use state::Device;
