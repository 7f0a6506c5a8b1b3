//! The requester: it sends the send queue's requests, and completes them as the peer answers.
//!
//! Recovery is go-back-N. `oldest` is the first packet that is not acknowledged and `next` is the one
//! to send next, so going back is `next = oldest`. A read takes one PSN for each packet of its
//! response, and only those packets can acknowledge it.

mod local;
mod patience;
mod receive;
mod state;
mod transmit;
mod unreliable;

pub(super) use state::{Requester, Signal, Work};
