//! What the wire does to frames.

use std::time::Duration;

use bareverbs_shim::sim::{Bottleneck, Faults};

use crate::dice::Dice;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Weather {
    /// Links are busy, but nothing is lost and no QP is cut off. No timer may run out.
    Calm,
    /// So few frames are lost that no request and no connection may fail of it.
    Rough,
    /// So many are that they may. Links flap, and nodes hang.
    Storm,
}

impl Weather {
    /// Sometimes, a slow port for one node. Only in a storm does its queue overflow.
    pub(crate) fn bottleneck(self, dice: &mut Dice) -> Option<Bottleneck> {
        let (megabits, queue_bytes) = match self {
            Self::Calm => return None,
            Self::Rough => (2000, 1 << 26),
            Self::Storm => (dice.of(&[200, 2000]), 1 << 15),
        };
        let port = Bottleneck::new(megabits * 1_000_000, queue_bytes).with_marking(2000, 20_000);
        dice.one_in(4).then_some(port)
    }
}

/// What stays the same for an episode. Some have no corruption or no duplication, since more can be
/// said of unreliable messages then.
pub(crate) struct Climate {
    latency: Duration,
    corrupts: bool,
    duplicates: bool,
}

impl Climate {
    pub(crate) fn draw(dice: &mut Dice) -> Self {
        let latency = Duration::from_micros(dice.of(&[5, 50, 300]));
        Self { latency, corrupts: !dice.one_in(3), duplicates: !dice.one_in(3) }
    }

    pub(crate) fn faults(&self, weather: Weather, dice: &mut Dice) -> Faults {
        let mut up_to = |most: f64| most * dice.of(&[0.0, 0.2, 1.0, 1.0]);
        let calm = Faults::new().with_latency(self.latency).with_busy_links(up_to(0.3));
        let (loss, corruption, disorder) = match weather {
            Weather::Calm => return calm,
            Weather::Rough => (0.01, 0.005, 0.05),
            Weather::Storm => (0.3, 0.1, 0.2),
        };
        let faults = calm
            .with_loss(up_to(loss))
            .with_corruption(if self.corrupts { up_to(corruption) } else { 0.0 })
            .with_duplication(if self.duplicates { up_to(disorder) } else { 0.0 })
            .with_reordering(up_to(disorder));
        if weather == Weather::Rough || dice.one_in(3) {
            return faults;
        }
        let [up, down] = [dice.of(&[20, 200]), dice.of(&[1, 20, 300])].map(Duration::from_millis);
        faults.with_flaps(up, down)
    }
}
