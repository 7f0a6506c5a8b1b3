//! Holding an acknowledgement back, so that it leaves in one burst with the program's reply.
//!
//! That helps only while replies do follow at once. So the first acknowledgement that waits in vain
//! ends it, and the next quick reply starts it again.

use core::time::Duration;

use bareverbs::Instant;

pub(super) struct AckDelay {
    limit: Duration,
    /// Until when a request counts as the reply to the last message.
    reply_due: Option<Instant>,
    replies_are_quick: bool,
    is_holding: bool,
}

/// What a poll sends.
#[derive(PartialEq, Eq)]
pub(super) enum Plan {
    AsUsual,
    ReplyFirst,
    NothingUntil(Instant),
}

impl AckDelay {
    pub(super) const fn new(limit: Duration) -> Self {
        Self { limit, reply_due: None, replies_are_quick: false, is_holding: false }
    }

    /// `has_message` says whether this poll has completed a receive. `may_hold` is whether one
    /// acknowledgement is all that peers are owed.
    #[inline]
    pub(super) fn plan(
        &mut self,
        now: Instant,
        (has_message, has_requests): (bool, bool),
        may_hold: impl FnOnce() -> bool,
    ) -> Plan {
        if self.reply_due.is_none() && has_message && !has_requests && !self.limit.is_zero() {
            self.reply_due = Some(now.after(self.limit));
        }
        let Some(due) = self.reply_due else { return Plan::AsUsual };
        let was_holding = core::mem::take(&mut self.is_holding);
        if has_requests || due <= now {
            (self.reply_due, self.replies_are_quick) = (None, now < due);
            return if was_holding { Plan::ReplyFirst } else { Plan::AsUsual };
        }
        self.is_holding = self.replies_are_quick && may_hold();
        if self.is_holding { Plan::NothingUntil(due) } else { Plan::AsUsual }
    }

    #[inline]
    pub(super) const fn is_holding(&self) -> bool {
        self.is_holding
    }

    /// Stops holding, and says whether it was.
    pub(super) fn release(&mut self) -> bool {
        self.reply_due = None;
        core::mem::take(&mut self.is_holding)
    }
}
