//! One poll: the card's health, its events and the port's own traffic.

use core::time::Duration;

use bareverbs::provider::Notice;
use bareverbs::{Arm, EventKind, Instant, Port, PortEvents, Result};

use super::state::Driver;
use crate::card::{CardEvent, Number, QpEvent};
use crate::diagnostics::count;
use crate::port::BROKEN;

/// The most events read in one poll.
const BURST: usize = 64;
/// How soon to try again if the Ethernet queue has no room.
const BUSY_RETRY: Duration = Duration::from_micros(50);

type Notify<'a> = &'a mut dyn FnMut(Notice);

impl Driver<'_> {
    pub(super) fn poll(mut self, now: Instant, notify: Notify<'_>) -> Option<Instant> {
        let deadline = self.run(now, notify).ok();
        if deadline.is_none() && !core::mem::replace(&mut self.state.has_reported_failure, true) {
            notify(Notice::PortChanged(Port::FIRST, PortEvents::FATAL));
        }
        deadline
    }

    fn run(&mut self, now: Instant, notify: Notify<'_>) -> Result<Instant> {
        let next_check = self.card.watch(now)?;
        let mut has_more = self.card.serve_page_requests() | self.read_events(notify)?;
        if !self.state.changes.is_empty() {
            notify(Notice::PortChanged(Port::FIRST, core::mem::take(&mut self.state.changes)));
        }
        self.state.port.receive(self.card, now);
        if self.has_news_of_neighbours() {
            self.release_held(notify);
        }
        let due =
            self.state.port.transmit(self.card, now).map(|due| due.max(now.after(BUSY_RETRY)));
        has_more |= self.state.next_review <= now && self.review_addresses(now);
        has_more |= self.state.port.check(self.card)? || self.has_news_of_neighbours();
        self.card.ensure_alive()?;
        Ok(if has_more { now } else { due.map_or(next_check, |due| due.min(next_check)) })
    }

    /// Says whether more may wait.
    fn read_events(&mut self, notify: Notify<'_>) -> Result<bool> {
        for _ in 0..BURST {
            let Some(event) = self.state.events.take(&*self.card.bus) else { return Ok(false) };
            let is_known = match event {
                CardEvent::Fatal => return Err(self.card.fail(BROKEN)),
                CardEvent::CqError(cq) if self.state.port.has_cq(cq) => {
                    return Err(self.card.fail(BROKEN));
                }
                CardEvent::Qp(qp, QpEvent::Fatal) if self.state.port.has_qp(qp) => {
                    return Err(self.card.fail(BROKEN));
                }
                CardEvent::Completion(cq) if self.state.port.note_completion(cq) => true,
                CardEvent::Forgotten => true,
                CardEvent::Port { went_down } => {
                    self.state.port.refresh(self.card);
                    let changed = Notice::PortChanged(Port::FIRST, PortEvents::STATE);
                    notify(if went_down { Notice::PortDown(Port::FIRST) } else { changed });
                    true
                }
                _ => self.note(event, notify).is_some(),
            };
            if !is_known {
                count(&mut self.card.counters.stray_reports);
            }
        }
        Ok(true)
    }

    /// Passes on an event about one of the program's objects, if that is still there.
    fn note(&mut self, event: CardEvent, notify: Notify<'_>) -> Option<()> {
        let state = &mut *self.state;
        let kind = match event {
            CardEvent::Completion(number) => {
                let cq = state.cq_numbers.get(number)?;
                let record = state.cqs.get_mut(cq.index()).ok()?;
                record.alarm.note_event();
                if core::mem::take(&mut record.wants_notice) {
                    notify(Notice::Completion(cq));
                }
                return Some(());
            }
            CardEvent::CqError(number) => {
                let cq = state.cq_numbers.get(number)?;
                state.cqs.get_mut(cq.index()).ok()?.has_overflowed = true;
                self.rings
                    .cqs
                    .get_mut(cq.index())
                    .into_iter()
                    .for_each(|ring| ring.has_overflowed = true);
                EventKind::CqError(cq)
            }
            CardEvent::Qp(number, event) => self.note_of_qp(number, event)?,
            CardEvent::SrqError(number) => EventKind::SrqError(state.srq_numbers.get(number)?),
            CardEvent::SrqLimit(number) => {
                let srq = state.srq_numbers.get(number)?;
                let attr = &mut state.srqs.get_mut(srq.index()).ok()?.attr;
                *attr = attr.with_limit(0);
                EventKind::SrqLimitReached(srq)
            }
            _ => return None,
        };
        notify(Notice::Object(kind));
        Some(())
    }

    fn note_of_qp(&mut self, number: Number, event: QpEvent) -> Option<EventKind> {
        let qp = self.state.qp_numbers.get(number)?;
        Some(match event {
            QpEvent::Established => EventKind::CommEstablished(qp),
            QpEvent::Fatal => EventKind::QpFatal(qp),
            QpEvent::InvalidRequest => EventKind::QpRequestError(qp),
            QpEvent::AccessError => EventKind::QpAccessError(qp),
            QpEvent::LastWqe => {
                self.state.qps.get_mut(qp.index()).ok()?.is_done_with_srq = true;
                EventKind::LastWqeReached(qp)
            }
        })
    }

    /// Arms every CQ that no lane has, and both event queues. Says whether something came before that.
    pub(super) fn prepare_sleep(self) -> bool {
        let Self { card, rings, state } = self;
        if card.ensure_alive().is_err() {
            return !state.has_reported_failure;
        }
        let mut has_missed = state.port.arm(card) || rings.has_held || !state.changes.is_empty();
        for slot in state.cq_numbers.handles().map(|cq| cq.index()) {
            if let (Ok(record), Ok(ring)) = (state.cqs.get_mut(slot), rings.cqs.get_mut(slot))
                && !record.alarm.is_armed()
            {
                has_missed |= record.alarm.arm(ring, card.bus.doorbell(), Arm::Next);
            }
        }
        state.events.arm(&*card.bus);
        card.arm_page_requests();
        has_missed || state.events.pending().next().is_some()
    }
}
