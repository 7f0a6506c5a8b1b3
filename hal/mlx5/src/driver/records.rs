//! What the driver keeps of each QP, CQ, SRQ and region.

use bareverbs::{QpAttr, QpMask, QpState, Result, SrqAttr};
use bareverbs_hal::Mapped;

use crate::card::{Card, Number, Pages};
use crate::queues::{Alarm, QpContext, Shape, Vector};

pub(super) struct QpRecord {
    pub(super) context: QpContext,
    pub(super) shape: Shape,
    pub(super) pages: Pages,
    /// As the program has set them.
    pub(super) attr: QpAttr,
    pub(super) deferred: Option<Deferred>,
    /// The card has taken the last receive that it will from the QP's SRQ, or has not begun to.
    pub(super) is_done_with_srq: bool,
}

/// The transitions from `Init` on that the card has yet to make.
pub(super) struct Deferred {
    pub(super) path: Vector,
    pub(super) to_rtr: QpMask,
    pub(super) to_rts: QpMask,
}

impl QpRecord {
    pub(super) fn catch_up(&mut self, card: &mut Card) -> Result<()> {
        let Some(Deferred { path, to_rtr, to_rts }) = self.deferred.take() else { return Ok(()) };
        let ready = self.attr.with_state(QpState::Rtr);
        self.context.modify(card, QpState::Init, (&ready, to_rtr), Some(&path))?;
        if self.attr.state() == QpState::Rts {
            self.context.modify(card, QpState::Rtr, (&self.attr, to_rts), None)?;
        }
        Ok(())
    }

    pub(super) fn fail(&mut self, card: &mut Card) -> Result<()> {
        self.context.fail(card)?;
        self.is_done_with_srq |= self.deferred.take().is_some();
        self.attr = self.attr.with_state(QpState::Error);
        Ok(())
    }
}

pub(super) struct CqRecord {
    pub(super) alarm: Alarm,
    pub(super) pages: Pages,
    pub(super) entries: u32,
    /// The program has armed it, so its next event is a notice and not only an interrupt.
    pub(super) wants_notice: bool,
    pub(super) has_overflowed: bool,
}

pub(super) struct SrqRecord {
    pub(super) attr: SrqAttr,
    pub(super) pages: Pages,
}

pub(super) struct Region {
    pub(super) key: Number,
    pub(super) mapped: Mapped,
    pub(super) is_exposed: bool,
}
