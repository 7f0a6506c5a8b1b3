//! Fuzz targets for everything that bareverbs parses. `docs/testing.md` says how to run them.
//!
//! A target reads its input as a list of steps, and panics if an invariant breaks. Most steps damage a
//! sound message on its way, so any bytes make a useful input and no corpus is kept.

mod guarded;
mod input;
mod meddler;
mod mend;
mod mutate;
mod pool;
mod targets;

use bareverbs_hal::Random;
use bareverbs_tests::wire::{packet, support};

use crate::input::Input;
pub use crate::input::Milestones;

/// A function that any bytes must pass.
#[derive(Debug)]
pub struct Target {
    /// Its name on the command line.
    pub name: &'static str,
    /// The places that good inputs reach, between them.
    pub milestones: &'static [&'static str],
    run: fn(&mut Input<'_>),
}

impl Target {
    /// The target with this name.
    pub fn named(name: &str) -> Option<&'static Self> {
        targets::ALL.into_iter().find(|target| target.name == name)
    }

    /// Runs one input, and says how far it got.
    ///
    /// # Panics
    ///
    /// If it has found a bug.
    pub fn run(&self, bytes: &[u8]) -> Milestones {
        let mut input = Input::new(bytes);
        (self.run)(&mut input);
        input.into_milestones()
    }
}

/// An input for any target, which is the same for the same `number`.
pub fn seed(number: u32) -> Vec<u8> {
    let mut random = Random::new(u128::from(number).to_le_bytes());
    let words = 16 + random.next_u32() % 128;
    (0..words).flat_map(|_| random.next_u32().to_le_bytes()).collect()
}
