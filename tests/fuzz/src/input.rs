//! An input, read as a series of choices.

use std::collections::BTreeSet;
use std::time::Duration;

/// The places that a run has reached. A target that reached none would pass and prove nothing.
pub type Milestones = BTreeSet<&'static str>;

/// Once it is used up, every choice is the first.
pub(crate) struct Input<'a> {
    rest: &'a [u8],
    milestones: Milestones,
}

impl<'a> Input<'a> {
    pub(crate) const fn new(bytes: &'a [u8]) -> Self {
        Self { rest: bytes, milestones: Milestones::new() }
    }

    pub(crate) const fn is_empty(&self) -> bool {
        self.rest.is_empty()
    }

    pub(crate) fn byte(&mut self) -> u8 {
        self.rest.split_off_first().copied().unwrap_or(0)
    }

    pub(crate) fn array<const N: usize>(&mut self) -> [u8; N] {
        std::array::from_fn(|_| self.byte())
    }

    /// Up to `most` bytes.
    pub(crate) fn bytes(&mut self, most: usize) -> &'a [u8] {
        let len = self.below(most + 1).min(self.rest.len());
        self.rest.split_off(..len).unwrap_or_default()
    }

    /// A number below `limit`, which is at most 65,536; 0 if there is none.
    pub(crate) fn below(&mut self, limit: usize) -> usize {
        let high = if limit > 256 { self.byte() } else { 0 };
        usize::from(u16::from_be_bytes([high, self.byte()])) % limit.max(1)
    }

    pub(crate) fn one_in(&mut self, chances: usize) -> bool {
        self.below(chances) == chances - 1
    }

    pub(crate) fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }

    /// From a microsecond to about 2^`doublings` of them.
    pub(crate) fn span(&mut self, doublings: usize) -> Duration {
        Duration::from_micros(1 << self.below(doublings + 1))
    }

    pub(crate) fn reach(&mut self, milestone: &'static str) {
        self.milestones.insert(milestone);
    }

    pub(crate) fn reach_if(&mut self, is_reached: bool, milestone: &'static str) {
        self.milestones.extend(is_reached.then_some(milestone));
    }

    pub(crate) fn into_milestones(self) -> Milestones {
        self.milestones
    }
}
