//! Losing frames on purpose.

use std::io;

use super::refusal::invalid;
use crate::sim::dice::Dice;

/// Decides which of the frames that arrive are lost.
pub(super) struct Loss {
    probability: f64,
    dice: Dice,
    pub(super) lost: u64,
}

impl Loss {
    pub(super) const NONE: Self = Self { probability: 0.0, dice: Dice(0), lost: 0 };

    pub(super) fn new(probability: f64, seed: u64) -> io::Result<Self> {
        Ok(Self { probability: check_loss(probability)?, dice: Dice(seed), lost: 0 })
    }

    /// `frame`, or the empty one that tells an adapter to ask again.
    #[inline]
    pub(super) fn sift<'a>(&mut self, frame: &'a [u8]) -> &'a [u8] {
        if !frame.is_empty() && self.dice.chance(self.probability) {
            self.lost += 1;
            return &[];
        }
        frame
    }
}

pub(crate) fn check_loss(probability: f64) -> io::Result<f64> {
    if (0.0..=1.0).contains(&probability) {
        return Ok(probability);
    }
    Err(invalid(format!("{probability} is not a probability of loss: give 0 to 1, such as 0.01")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_seed_decides_which_frames_are_lost() {
        let fates = |seed| {
            let mut loss = Loss::new(0.25, seed).unwrap();
            (Vec::from_iter((0..4000).map(|_| loss.sift(&[1]).is_empty())), loss.lost)
        };
        assert_eq!(fates(1), fates(1));
        assert_ne!(fates(1).0, fates(2).0);
        assert!((900..1100).contains(&fates(1).1));
    }
}
