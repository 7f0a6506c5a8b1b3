//! One poll: a burst of frames in, the timers that are due, and a burst of frames out.

use core::time::Duration;

use bareverbs::provider::Notice;
use bareverbs::{EventKind, Instant, Port, PortChanges, Qpn};
use bareverbs_hal::{Ignored, Link};

use super::state::{ANSWERS_FIRST, Engine};
use crate::counters::{Dropped, count};
use crate::rc::{RcQp, Role, Turn};
use crate::schedule::{Schedule, Turns};
use crate::wire::Packet;

/// The most frames read, timers run, and packets sent for each role, in one poll.
const BURST: u32 = 64;
/// The most packets that one QP sends before the next has its turn.
const QUANTUM: u32 = 16;
/// How soon to try again on a link that has no room.
const BUSY_RETRY: Duration = Duration::from_micros(50);

type Notify<'a> = &'a mut dyn FnMut(Notice);

const fn turns(schedule: &mut Schedule, role: Role) -> &mut Turns {
    match role {
        Role::Requester => &mut schedule.requesters,
        Role::Responder => &mut schedule.responders,
    }
}

impl Engine {
    pub(super) fn poll<L: Link>(
        &mut self,
        link: &mut L,
        now: Instant,
        notify: Notify<'_>,
    ) -> Option<Instant> {
        self.env.now = now;
        self.watch_carrier(link, notify);
        let more_frames = self.receive_burst(link, notify);
        // An acknowledgement may be among the unread frames, but a flood must not stop the clock.
        self.run_timers(notify);
        if self.epoch != self.port.interface.epoch() {
            self.epoch = self.port.interface.epoch();
            self.schedule.unpark_all();
        }
        let has_room = self.roles.into_iter().all(|role| self.transmit_burst(role, link, notify));
        // On a link that cannot keep up, the roles take turns to go first.
        let [first, second] = self.roles;
        self.roles = if has_room { ANSWERS_FIRST } else { [second, first] };
        if self.env.cqs.report_overflows(|cq| notify(Notice::Object(EventKind::CqError(cq)))) {
            self.qps.iter_mut().for_each(|qp| qp.check_cqs(&mut self.env.cqs, notify));
        }
        self.env.cqs.report_notified(|cq| notify(Notice::Completion(cq)));
        let soon = now.after(BUSY_RETRY);
        let interface =
            if self.port.is_shut_down { None } else { self.port.interface.transmit(link, now) };
        let interface = interface.map(|due| due.max(soon));
        link.flush();

        let Schedule { responders, requesters, timers, .. } = &self.schedule;
        let has_turns = !responders.is_empty() || !requesters.is_empty();
        if more_frames || has_turns && has_room {
            return Some(now);
        }
        Instant::earliest(Instant::earliest(timers.next(), interface), has_turns.then_some(soon))
    }

    fn watch_carrier(&mut self, link: &mut impl Link, notify: Notify<'_>) {
        let carrier = link.carrier() && !self.port.is_shut_down;
        match (core::mem::replace(&mut self.port.carrier, carrier), carrier) {
            (true, false) => notify(Notice::PortDown(Port::FIRST)),
            (false, true) => {
                notify(Notice::PortChanged(Port::FIRST, PortChanges::STATE));
                self.schedule.unpark_all();
            }
            _ => {}
        }
    }

    /// Says whether more frames may wait.
    fn receive_burst(&mut self, link: &mut impl Link, notify: Notify<'_>) -> bool {
        for _ in 0..BURST {
            if self.port.mad.is_some() {
                break;
            }
            let Some(outcome) = link.receive(|frame| self.receive(frame, notify)) else {
                return false;
            };
            count(&mut self.env.counters.received);
            match outcome {
                Ok(Taken::ByQp) => {}
                // The interface has room for few answers, so they go at once.
                Ok(Taken::ByInterface) => _ = self.port.interface.transmit(link, self.env.now),
                Err(reason) => self.env.counters.dropped.count(reason),
            }
        }
        true
    }

    #[inline]
    fn receive(&mut self, frame: &[u8], notify: Notify<'_>) -> Result<Taken, Dropped> {
        if self.port.is_shut_down {
            return Err(Dropped::ShutDown);
        }
        let packet = match Packet::parse(frame, |envelope| self.port.is_addressed_by(envelope)) {
            Err(Dropped::OtherProtocol) => return self.receive_other(frame),
            parsed => parsed?,
        };
        let bth = &packet.headers.bth;
        if !bth.is_in_default_partition() {
            return Err(Dropped::BadPkey);
        } else if bth.qpn() == Qpn::GSI {
            return self.port.receive_mad(&packet).map(|()| Taken::ByQp);
        }
        let (slot, qp) = self.qps.numbered(bth.qpn()).ok_or(Dropped::UnknownQp)?;
        let (role, outcome) = (RcQp::role_for(&packet), qp.receive(&mut self.env, &packet, notify));
        if qp.has_work(role) {
            turns(&mut self.schedule, role).push(slot);
        }
        if role == Role::Requester {
            self.schedule.watch(slot, qp.deadline());
        }
        outcome.map(|()| Taken::ByQp)
    }

    #[cold]
    fn receive_other(&mut self, frame: &[u8]) -> Result<Taken, Dropped> {
        self.port.interface.receive(frame).map(|()| Taken::ByInterface).map_err(|ignored| {
            match ignored {
                Ignored::Malformed => Dropped::Malformed,
                Ignored::OtherAddress => Dropped::OtherAddress,
                Ignored::NoRoom => Dropped::Unanswered,
                _ => Dropped::OtherProtocol,
            }
        })
    }

    fn run_timers(&mut self, notify: Notify<'_>) {
        for _ in 0..BURST {
            let Some(slot) = self.schedule.timers.pop_due(self.env.now) else { break };
            let Some(qp) = self.qps.at(slot) else { continue };
            qp.on_timer(&mut self.env, &mut self.port, notify);
            self.schedule.watch(slot, qp.deadline());
            self.schedule.requesters.push(slot);
        }
    }

    /// Gives QPs their turns in one role. Says whether the link still has room.
    fn transmit_burst<L: Link>(&mut self, role: Role, link: &mut L, notify: Notify<'_>) -> bool {
        let mut left = BURST;
        while left > 0
            && let Some(slot) = turns(&mut self.schedule, role).pop()
        {
            let (allowed, mut turn) = (left.min(QUANTUM), Some(Turn::Idle));
            let mut unused = allowed;
            if let Some(qp) = self.qps.at(slot).filter(|qp| qp.has_work(role)) {
                turn =
                    qp.transmit(role, (link, &mut self.port), &mut self.env, &mut unused, notify);
                self.schedule.watch(slot, qp.deadline());
            }
            // A turn that sent nothing is work too.
            left = left.saturating_sub(allowed.wrapping_sub(unused).max(1));
            match turn {
                Some(Turn::Idle) => {}
                Some(Turn::Sent) => turns(&mut self.schedule, role).push(slot),
                Some(Turn::LinkBusy) => {
                    turns(&mut self.schedule, role).push(slot);
                    return false;
                }
                None => self.schedule.parked.push(slot),
            }
        }
        true
    }
}

/// Who took a frame.
enum Taken {
    ByQp,
    ByInterface,
}
