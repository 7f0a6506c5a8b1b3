//! Queue pairs.
//!
//! The card needs a peer's MAC address to leave `Init`, and finding that takes polls. So a QP can be
//! further on than the card knows: its requests wait in its ring until the card has caught up.

#![allow(unsafe_code)]

use core::time::Duration;

use bareverbs::{Cq, Error, Qp, QpAttr, QpConfig, QpMask, QpState, QpType, Qpn, Result, Status};

use super::records::{Deferred, QpRecord};
use super::state::{Driver, State};
use crate::card::{Card, CardEvent, Kind, QpEvent};
use crate::queues::{Control, QpContext, QpRings, Rings, Service, Shape};

/// How long the card may take to report the requests of a QP that it has stopped.
const FLUSH_LIMIT: Duration = Duration::from_secs(5);
/// How long it may take to say that such a QP is done with its SRQ.
const LAST_WQE_LIMIT: Duration = Duration::from_millis(100);

/// Stopping a QP lets core give its room in the CQs to others, so its reports must be in by then.
fn await_flush(card: &mut Card, is_flushed: impl Fn() -> bool) -> Result<()> {
    let late = Error::new(Status::Timeout, "the card did not flush the QP");
    card.wait(FLUSH_LIMIT, |_| is_flushed())?.then_some(()).ok_or(late)
}

/// Shows the card the sends that were held back or staged, since it flushes no others.
fn show_all(card: &Card, rings: &mut Rings, qp: Qp) -> Result<()> {
    let queue = &mut rings.qps.get_mut(qp.index())?.send;
    queue.is_held = false;
    queue.signal_newest();
    queue.ring(card.bus.doorbell());
    Ok(())
}

impl State {
    pub(super) fn query_qp(&self, card: &mut Card, rings: &Rings, qp: Qp) -> Result<QpAttr> {
        let QpRecord { context, attr, deferred, .. } = self.qps.get(qp.index())?;
        if card.ensure_alive().is_err() {
            return Ok(attr.with_state(QpState::Error));
        } else if matches!(attr.state(), QpState::Reset | QpState::Error) {
            return Ok(*attr);
        }
        let (state, [send, recv]) = context.query(card)?;
        if state == QpState::Sqe {
            // Whoever sees this state may take the sends back, and with them their room in the CQ.
            await_flush(card, || rings.are_sends_flushed(qp))?;
        }
        Ok(match state {
            QpState::Init if deferred.is_some() => *attr,
            QpState::Rtr if context.service != Service::Ud => attr.with_recv_psn(recv),
            QpState::Rts if context.service != Service::Ud => {
                attr.with_recv_psn(recv).with_send_psn(send)
            }
            _ => attr.with_state(state),
        })
    }
}

impl Driver<'_> {
    pub(super) fn create_qp(self, qp: Qp, config: &QpConfig) -> Result<Qpn> {
        let Self { card, rings, state } = self;
        let service = match config.qp_type() {
            QpType::Rc => Service::Rc,
            QpType::Uc => Service::Uc,
            QpType::Ud => Service::Ud,
            _ => return Err(Error::new(Status::NotSupported, "qp_type")),
        };
        let (send_cq, recv_cq, srq) = (config.send_cq(), config.recv_cq(), config.srq());
        let cq = |cq: Cq| state.cqs.get(cq.index()).map(|record| record.alarm.number);
        let parents = [*state.pds.get(config.pd().index())?, cq(send_cq)?, cq(recv_cq)?];
        let shared =
            srq.map(|srq| rings.srqs.get(srq.index()).map(|srq| srq.number)).transpose()?;
        let shape = Shape::new(service, config.sizes(), srq.is_some(), &card.caps)?;
        let ((context, (mut send, recv)), pages) =
            card.with_pages(shape.dma_bytes(), |card, span| {
                let queues = shape.queues(state.arena, span, card.uar)?;
                Ok((
                    QpContext::create(card, service, parents, (&shape, span), shared, qp.index())?,
                    queues,
                ))
            })?;

        let (number, attr) = (context.number, QpAttr::to(QpState::Reset));
        send.set_number(number);
        rings.qps.put(
            qp.index(),
            QpRings {
                number,
                context: config.context(),
                send,
                recv,
                srq,
                send_cq,
                recv_cq,
                flags: if config.signal_all() { Control::SIGNALED } else { 0 },
                is_datagram: service.is_datagram(),
                has_atomics: card.caps.has_atomics,
            },
        );
        state.qps.put(
            qp.index(),
            QpRecord { context, shape, pages, attr, deferred: None, is_done_with_srq: true },
        );
        state.qp_numbers.insert(number, qp);
        Ok(Qpn::new(number.0))
    }

    pub(super) fn modify_qp(mut self, qp: Qp, change: &QpAttr) -> Result<()> {
        let (record, mask) = (self.state.qps.get_mut(qp.index())?, change.mask());
        let mut attr = record.attr;
        attr.apply(change);
        match (attr.state(), &mut record.deferred) {
            (QpState::Error, _) => return self.stop_qp(qp),
            (QpState::Reset, _) => return self.reset_qp(qp),
            (_, Some(deferred)) => deferred.to_rts |= mask,
            _ if mask.contains(QpMask::PATH) => {
                let ends = u64::from(record.context.number)
                    .wrapping_mul(attr.destination_qpn().get().into());
                let flow = ((ends ^ ends >> 20 ^ ends >> 40) & 0xf_ffff) as u32;
                let mut path = self.state.port.vector(&attr.path(), flow)?;
                if self.state.port.settle(&mut path) {
                    record.context.modify(self.card, QpState::Init, (&attr, mask), Some(&path))?;
                } else {
                    record.deferred =
                        Some(Deferred { path, to_rtr: mask, to_rts: QpMask::empty() });
                    self.rings.qps.get_mut(qp.index())?.send.is_held = true;
                }
            }
            _ => {
                let may_have_failed =
                    record.attr.state() == QpState::Rts && record.context.service != Service::Rc;
                let from = if may_have_failed {
                    record.context.query(self.card)?.0
                } else {
                    record.attr.state()
                };
                if from == QpState::Sqe {
                    show_all(self.card, self.rings, qp)?;
                    await_flush(self.card, || self.rings.are_sends_flushed(qp))?;
                }
                record.context.modify(self.card, from, (&attr, mask), None)?;
            }
        }
        record.is_done_with_srq &= attr.state() != QpState::Rtr;
        record.attr = attr;
        Ok(())
    }

    pub(super) fn stop_qp(self, qp: Qp) -> Result<()> {
        let Self { card, rings, state } = self;
        let record = state.qps.get_mut(qp.index())?;
        record.fail(card)?;
        show_all(card, rings, qp)?;
        if rings.qps.get(qp.index())?.srq.is_some() && !record.is_done_with_srq {
            let last = CardEvent::Qp(record.context.number, QpEvent::LastWqe);
            card.wait(LAST_WQE_LIMIT, |_| state.events.pending().any(|event| event == last))?;
            record.is_done_with_srq = true;
        }
        await_flush(card, || rings.are_sends_flushed(qp) && rings.are_receives_flushed(qp))
    }

    fn reset_qp(&mut self, qp: Qp) -> Result<()> {
        let record = self.state.qps.get_mut(qp.index())?;
        if record.attr.state() != QpState::Reset {
            record.context.reset(self.card)?;
        }
        (record.attr, record.deferred) = (QpAttr::to(QpState::Reset), None);
        record.is_done_with_srq = true;
        let number = record.context.number;
        self.state.events.forget(|event| matches!(event, CardEvent::Qp(of, _) if of == number));
        self.rings.clear(qp)
    }

    pub(super) fn destroy_qp(mut self, qp: Qp) -> Result<()> {
        self.reset_qp(qp)?;
        let number = self.state.qps.get(qp.index())?.context.number;
        // Core would go on using a QP that has been reset behind its back.
        self.card.destroy(Kind::QP, number).inspect_err(|&error| _ = self.card.fail(error))?;
        self.state.qp_numbers.remove(number);
        self.rings.qps.take(qp.index())?;
        // SAFETY: the card has destroyed it, and its rings are gone.
        unsafe { self.card.release(self.state.qps.take(qp.index())?.pages) };
        Ok(())
    }
}
