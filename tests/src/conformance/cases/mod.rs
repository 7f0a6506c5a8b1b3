//! The cases, one file for each subject. In a case with two roles, `a` asks and `b` answers.

mod address_handles;
mod agents;
mod allocation;
mod arming;
mod atomic_write;
mod atomics;
mod completion_queues;
mod connections;
mod contexts;
mod datagram_endpoints;
mod datagrams;
mod draining;
mod flushing;
mod futures;
mod lanes;
mod lifecycles;
mod limits;
mod listeners;
mod memory;
mod migration;
mod multicast;
mod ordering;
mod polling;
mod posting;
mod queries;
mod raw;
mod raw_ethernet;
mod read;
mod registration;
mod remote_errors;
mod resizing;
mod retries;
mod rping;
mod segments;
mod send;
mod shared_receives;
mod special;
mod transitions;
mod unreliable;
mod windows;
mod write;

/// All that a file of cases needs.
mod prelude {
    pub(super) use bareverbs::Status::*;
    pub(super) use bareverbs::*;

    pub(super) use crate::conformance::LinuxBug;
    pub(super) use crate::conformance::harness::*;

    /// Empty, every length mod 4, both sides of one and of two full packets, and many packets.
    pub(super) const fn lengths(mtu: usize) -> [usize; 13] {
        [0, 1, 2, 3, 4, 5, mtu - 1, mtu, mtu + 1, mtu + 2, 2 * mtu, 2 * mtu + 3, 70 * mtu + 1]
    }

    /// `bytes` with `margin` blank ones on each side.
    pub(super) fn framed(bytes: &[u8], margin: usize) -> Vec<u8> {
        [&blank(margin), bytes, &blank(margin)].concat()
    }
}
