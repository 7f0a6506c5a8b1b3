//! What a QP keeps for congestion control.

use bareverbs::provider::Part;
use bareverbs::{AddressVector, Instant};

use super::rate::Rate;
use crate::wire::ecn_capable;

#[derive(Default)]
pub(super) struct Congestion {
    pub(super) is_controlled: bool,
    pub(super) owes_cnp: bool,
    /// Until when marks get no answer.
    pub(super) next_cnp: Instant,
    pub(super) pace: Option<Pace>,
}

/// Each half of the QP keeps to the rate by itself, so that neither can starve the other.
pub(super) struct Pace {
    pub(super) rate: Rate,
    /// When each may send next.
    pub(super) next: [Instant; 2],
    /// Whether each is waiting for that.
    pub(super) is_held: [bool; 2],
}

impl Congestion {
    pub(super) fn reset(&mut self) {
        *self = Self { is_controlled: self.is_controlled, ..Self::default() };
    }

    /// `path`, as the QP's packets take it.
    pub(super) fn adapt(&self, path: AddressVector) -> AddressVector {
        if !(self.is_controlled && Part::Congestion.is_used()) {
            return path;
        }
        path.with_grh(path.grh().with_traffic_class(ecn_capable(path.grh().traffic_class())))
    }

    /// The earlier of `deadline` and the time when a half that is held may go on.
    #[inline]
    pub(super) fn limit(&self, deadline: Option<Instant>) -> Option<Instant> {
        match &self.pace {
            Some(pace) if Part::Congestion.is_used() => pace.limit(deadline),
            _ => deadline,
        }
    }

    /// Ends the waits that are over. Both halves must then get a turn.
    pub(super) fn on_timer(&mut self, now: Instant) {
        if let Some(pace) = self.pace.as_mut().filter(|_| Part::Congestion.is_used()) {
            pace.is_held.iter_mut().zip(pace.next).for_each(|(held, next)| *held &= next > now);
        }
    }
}

impl Pace {
    #[cold]
    fn limit(&self, deadline: Option<Instant>) -> Option<Instant> {
        let waits = self.next.into_iter().zip(self.is_held).filter(|&(_, is_held)| is_held);
        waits.map(|(next, _)| next).chain(deadline).min()
    }
}
