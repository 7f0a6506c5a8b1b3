//! Shared receive queues.

use super::layout::attributes;

attributes! {
    /// The size and limit of a shared receive queue.
    pub struct SrqAttr[32] {
        /// The most receives outstanding.
        depth, with_depth: u32;
        /// The most segments in a receive.
        segments, with_segments: u32;
        /// Raise an event when fewer receives than this are left; 0 for never. It becomes 0 with
        /// the event.
        limit, with_limit: u32;
    }
}

impl SrqAttr {
    /// A queue of this depth, with one segment in a receive and no limit.
    pub const fn new(depth: u32) -> Self {
        Self::ZERO.with_depth(depth).with_segments(1)
    }
}
