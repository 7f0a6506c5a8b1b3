//! How long the requester waits for an answer before it sends again.
//!
//! An ACK timeout is set for the worst case, and is often thousands of round trips. Only the timer
//! notices that a burst's last packet, a NAK or a packet that was sent again is lost. So a QP that has
//! met loss or congestion waits for a few round trips instead, and twice as long each time that it
//! waits in vain. Those early retries are free: only a whole ACK timeout costs one of its retries.

use bareverbs::{AckTimeout, Instant};

use super::state::Requester;
use crate::transport::context::Terms;

/// Times here are `AckTimeout` codes, so adding 1 doubles them. This is 262 µs.
const SHORTEST: u8 = 6;
/// Until a round trip has been timed, the wait is a 64th of the ACK timeout.
const GUESS: u8 = 6;
/// The wait is at least four round trips.
const MARGIN: u8 = 2;
/// One round trip shortens it to a quarter at most, since it may have been that of an earlier try.
const STEP: u8 = 2;

/// `code`, within its limits. With `AckTimeout::NEVER` it is that too.
fn bounded(code: u8, terms: &Terms) -> AckTimeout {
    AckTimeout::new(code.max(SHORTEST).min(terms.attr.ack_timeout().get()))
}

const fn guess(terms: &Terms) -> u8 {
    terms.attr.ack_timeout().get().saturating_sub(GUESS)
}

impl Requester {
    /// Waits for whole ACK timeouts, as on a path of which nothing is known.
    pub(in crate::transport) const fn be_patient(&mut self, terms: &Terms) {
        (self.patience, self.is_timing) = (terms.attr.ack_timeout(), false);
    }

    pub(super) fn is_patient(&self, terms: &Terms) -> bool {
        self.patience == terms.attr.ack_timeout()
    }

    /// Stops waiting for whole ACK timeouts, also for the packets that are on their way. It does nothing
    /// until a try has been answered, or a peer that only sends CNPs would never be given up on.
    pub(in crate::transport) fn expect_loss(&mut self, terms: &Terms, now: Instant) {
        if self.is_patient(terms) && !self.is_timing && !self.awaits_rnr {
            self.patience = bounded(guess(terms), terms);
            self.deadline = self.deadline.min(self.patience.deadline(now));
        }
    }

    pub(super) fn back_off(&mut self, terms: &Terms) {
        self.patience = bounded(self.patience.get().saturating_add(1), terms);
    }

    /// Takes the first answer since going back as a round trip. The timer started when that began.
    #[cold]
    pub(super) fn time_round_trip(&mut self, terms: &Terms, now: Instant) {
        self.is_timing = false;
        if let (Some(running), Some(fresh)) = (self.deadline, self.patience.deadline(now)) {
            let timed = AckTimeout::at_least(fresh.since(running)).get().saturating_add(MARGIN);
            let least = self.patience.get().saturating_sub(STEP).min(guess(terms));
            self.patience = bounded(timed.max(least), terms);
        }
    }
}
