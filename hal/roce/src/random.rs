//! Numbers that a peer cannot predict from earlier ones: SipHash of a counter, under the seed.

use siphasher::sip::SipHasher24;

pub(crate) struct Random {
    hasher: SipHasher24,
    counter: u64,
}

impl Random {
    pub(crate) fn new(seed: [u8; 16]) -> Self {
        Self { hasher: SipHasher24::new_with_key(&seed), counter: 0 }
    }

    pub(crate) fn next(&mut self) -> u32 {
        self.counter = self.counter.wrapping_add(1);
        (self.hasher.hash(&self.counter.to_le_bytes()) >> 32) as u32
    }
}
