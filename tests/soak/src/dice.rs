//! Seeded choices.

use std::ops::{Deref, DerefMut};
use std::sync::LazyLock;

use fastrand::Rng;

/// Every payload is a stretch of this, so the model keeps no copy of one.
static NOISE: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let mut bytes = vec![0; 1 << 18];
    Rng::with_seed(0).fill(&mut bytes);
    bytes
});

pub(crate) struct Dice(Rng);

impl Dice {
    pub(crate) const fn new(seed: u64) -> Self {
        Self(Rng::with_seed(seed))
    }

    pub(crate) fn one_in(&mut self, odds: u32) -> bool {
        self.u32(..odds) == 0
    }

    pub(crate) fn of<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.usize(..choices.len())]
    }

    pub(crate) fn noise(&mut self, len: usize) -> &'static [u8] {
        &NOISE[self.usize(..=NOISE.len() - len)..][..len]
    }
}

impl Deref for Dice {
    type Target = Rng;

    fn deref(&self) -> &Rng {
        &self.0
    }
}

impl DerefMut for Dice {
    fn deref_mut(&mut self) -> &mut Rng {
        &mut self.0
    }
}
