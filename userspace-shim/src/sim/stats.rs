//! The switch's counts.

/// What a fabric has done with frames.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// Frames that stations sent.
    pub sent: u64,
    /// Frames that reached a station.
    pub delivered: u64,
    /// Frames lost by chance or to the filter.
    pub lost: u64,
    /// Frames that were duplicated.
    pub duplicated: u64,
    /// Frames that were held back.
    pub reordered: u64,
    /// Frames that had a bit flipped.
    pub corrupted: u64,
    /// Frames that met a link that was down.
    pub no_carrier: u64,
    /// Frames that were too long for a link, or found 4096 unread ones there.
    pub overrun: u64,
    /// Frames for an address that no station has.
    pub misaddressed: u64,
    /// Frames that a busy link refused. They do not count as sent.
    pub refused: u64,
    /// Frames that a [`Bottleneck`](super::Bottleneck) marked.
    pub marked: u64,
    /// Frames that found a bottleneck's queue full.
    pub overflowed: u64,
}
