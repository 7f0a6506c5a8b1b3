//! Numbers that a peer cannot predict from earlier ones.

use core::fmt;

use siphasher::sip::SipHasher24;

/// A driver's source of keys and first PSNs: SipHash of a counter, under a secret seed.
pub struct Random {
    hasher: SipHasher24,
    counter: u64,
}

impl Random {
    /// The same seed gives the same numbers.
    pub fn new(seed: [u8; 16]) -> Self {
        Self { hasher: SipHasher24::new_with_key(&seed), counter: 0 }
    }

    /// The next number.
    pub fn next_u32(&mut self) -> u32 {
        self.counter = self.counter.wrapping_add(1);
        (self.hasher.hash(&self.counter.to_le_bytes()) >> 32) as u32
    }
}

impl fmt::Debug for Random {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Random").finish_non_exhaustive()
    }
}
