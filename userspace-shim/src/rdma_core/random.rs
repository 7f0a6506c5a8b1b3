//! Numbers that a peer cannot predict.

use std::hash::{BuildHasher, RandomState};

/// A counter under a keyed hash, whose key is from the operating system.
#[derive(Default)]
pub(super) struct Random {
    key: RandomState,
    count: u64,
}

impl Random {
    pub(super) fn next(&mut self) -> u64 {
        self.count += 1;
        self.key.hash_one(self.count)
    }
}
