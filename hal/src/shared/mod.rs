//! One MAC for both the RoCE adapter and a TCP/IP stack.

mod classify;
mod config;
mod filters;
mod mac;
mod queue;
mod sender;
mod stack;

pub use config::{Pings, SharedMacConfig};
pub use mac::{SharedMac, SharedMacCounters};
pub use stack::StackLink;
#[cfg(feature = "smoltcp-0-14")]
pub(crate) use {queue::Queue, sender::Sender};
