//! A digest of what happened, to tell whether two runs were the same.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

/// Its clones add to one digest.
#[derive(Clone, Default)]
pub(crate) struct Trace(Arc<AtomicU64>);

impl Trace {
    pub(crate) fn note(&self, word: u64) {
        let mixed =
            (self.0.load(Relaxed).rotate_left(23) ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        self.0.store(mixed, Relaxed);
    }

    /// A RoCE frame ends with a CRC, which stands for the rest.
    pub(crate) fn note_frame(&self, frame: &[u8]) {
        self.note(frame.last_chunk().map_or(0, |&end| u64::from_le_bytes(end)));
    }
}

impl fmt::Display for Trace {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{:016x}", self.0.load(Relaxed))
    }
}
