//! The card's one port: its addresses and neighbours, and the driver's own queues on it.

mod channel;
mod ethernet;
mod groups;
mod management;
mod state;
mod steering;
mod vport;

pub(crate) use channel::BROKEN;
pub(crate) use groups::Groups;
pub(crate) use state::Port;
