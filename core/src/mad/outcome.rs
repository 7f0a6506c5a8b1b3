//! What an agent receives, and what the device drops.

use crate::{Error, MadAddress};

/// What [`Device::recv_mad`](crate::Device::recv_mad) found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
#[must_use = "this may be a failure"]
pub enum Received {
    /// A request, or the response to one of the agent's.
    Message {
        /// Where it came from, which is where its response goes.
        from: MadAddress,
        /// How many bytes of the buffer it has filled: 256, unless it came by RMPP.
        len: usize,
    },
    /// One of the agent's own messages, which has failed. The buffer has the start of it.
    Failed {
        /// Where it was going.
        to: MadAddress,
        /// How many bytes of the buffer it has filled. They include its header.
        len: usize,
        /// `Timeout` if no answer came, `HostUnreachable`, `RemoteError` if the peer stopped a
        /// transfer, or `BufferOverflow` if the response is longer than the agent has room for.
        error: Error,
    },
    /// The buffer is too short for the oldest message, which stays.
    TooLong {
        /// How many bytes it needs.
        needed: usize,
    },
}

/// The management datagrams that the device dropped, by reason. The connection manager has
/// [its own](crate::CmCounters).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub struct MadCounters {
    /// Requests that no agent takes. A get or a set among them was told so.
    pub unsupported: u64,
    /// Responses and parts of transfers that belong to nothing under way.
    pub unmatched: u64,
    /// Repeats of what had already come.
    pub duplicates: u64,
    /// Those that found their agent full.
    pub no_room: u64,
    /// Those that broke the rules of RMPP, and transfers whose sender fell silent.
    pub broken: u64,
}
