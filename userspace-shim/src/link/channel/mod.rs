//! What all links share: a batch of datagrams in, a queue of them out, and a descriptor to sleep on.

mod bell;
mod inbox;
mod outbox;
mod pump;

pub(super) use inbox::Inbox;
pub(super) use outbox::Outbox;
pub(super) use pump::{Channel, Medium, size_buffers};

/// The bytes before each datagram that may be written over: room for Ethernet, IPv4 and UDP headers.
pub(super) const HEADROOM: usize = 42;
