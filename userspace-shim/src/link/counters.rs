//! What a link counts.

/// Frames that a link or its socket discarded, by reason.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct LinkDrops {
    /// Received or sent, and too short to hold its headers.
    pub too_short: u64,
    /// Received or sent, and longer than the MTU allows.
    pub too_long: u64,
    /// Received while the socket's buffer was full. Datagrams that the kernel had joined count as
    /// one. A TAP's are in its interface's statistics instead. On shared memory it is the sender that
    /// counts, when a process has stopped reading.
    pub overrun: u64,
    /// Sent, and of a kind that the link cannot carry.
    pub unsupported: u64,
    /// Sent with no peer, route or carrier.
    pub unreachable: u64,
    /// Sent, and refused by the kernel for another reason, such as a firewall or a full queue.
    pub refused: u64,
    /// Not frames: shared-memory rings that were given up, since what was in them made no sense or
    /// they came from another user or version.
    pub corrupt: u64,
    /// Received, and [lost on purpose](super::HostLink::with_loss).
    pub lost: u64,
}

impl LinkDrops {
    /// The drops for all reasons.
    pub const fn total(&self) -> u64 {
        let Self { too_short, too_long, overrun, unsupported, unreachable, refused, corrupt, lost } =
            *self;
        too_short + too_long + overrun + unsupported + unreachable + refused + corrupt + lost
    }
}

/// A link's counts since it was opened.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct LinkCounters {
    /// Frames that came from the kernel and were delivered.
    pub received: u64,
    /// Frames that the kernel took.
    pub sent: u64,
    /// Transmits that were refused for want of room. Nothing is lost by that.
    pub busy: u64,
    /// Frames that were discarded.
    pub dropped: LinkDrops,
}
