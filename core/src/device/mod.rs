//! An open device. Each file holds the verbs for one kind of object.

mod agents;
mod ah;
mod calls;
mod clients;
mod connect;
mod cq;
mod due;
mod events;
mod lanes;
mod local;
mod memory;
mod multicast;
mod notify;
mod pd;
mod progress;
mod qp;
mod query;
mod raw;
mod raw_memory;
mod regions;
mod roster;
mod srq;
mod state;
mod teardown;
mod waits;
mod window;

pub(crate) use clients::Ticket;
pub use memory::RegionChange;
pub use notify::Polled;
pub use raw::Raw;
pub use state::Device;
