//! Asynchronous events: what they are, and how they wait to be read.

mod kind;
mod ports;
mod queue;
mod waiter;

pub use kind::{Event, EventKind, Notice, PortChanges};
pub(crate) use ports::MAX_PORTS;
pub(crate) use queue::EventQueue;
pub(crate) use waiter::Waiter;
