//! Asynchronous events: what they are, how they wait to be read, and how a program hears of them.

mod handler;
mod kind;
mod ports;
mod queue;

pub(crate) use handler::Call;
pub use handler::{Arm, CompletionHandler, EventHandler};
pub use kind::{Event, EventKind, Notice, PortEvents, XrcEvent};
pub(crate) use ports::MAX_PORTS;
pub(crate) use queue::EventQueue;
