//! One poll: a burst of frames in, the timers that are due, and a burst of frames out.

use core::time::Duration;

use bareverbs::provider::Notice;
use bareverbs::{EventKind, Instant, Port};
use bareverbs_hal::Link;

use super::congestion::Ration;
use super::delay::Plan;
use super::receive::{Notify, Taken};
use super::state::{ANSWERS_FIRST, Engine};
use crate::port::Cables;
use crate::schedule::Schedule;
use crate::transport::{Role, Turn};

/// The most frames read on each port, timers run, and packets sent for each role, in one poll.
const BURST: u32 = 64;
/// The most packets that one QP sends before the next has its turn.
const QUANTUM: u32 = 32;
/// How soon to try again on a link that has no room.
const BUSY_RETRY: Duration = Duration::from_micros(50);

impl Engine {
    #[inline]
    pub(super) fn poll<L: Link>(
        &mut self,
        cables: &mut Cables<'_, L>,
        now: Instant,
        notify: Notify<'_>,
    ) -> Option<Instant> {
        self.env.now = now;
        self.loop_back(cables, notify);
        // The peer is waiting for this reply, so it goes before the links are read.
        let is_reply = self.ack_delay.is_holding() && !self.schedule.requesters.is_empty();
        let (mut more_frames, mut have_ways_changed, mut epoch) = (is_reply, false, 0u32);
        for (link, port) in cables.links.iter_mut().zip((1..).map(Port::new)) {
            if !is_reply {
                have_ways_changed |=
                    self.ports.get_mut(port).is_ok_and(|own| own.watch(link, notify));
                more_frames |= self.receive_burst(port, link, notify);
            }
            epoch = epoch.wrapping_add(self.ports.get(port).map_or(0, |own| own.interface.epoch()));
        }
        // An acknowledgement may be among the unread frames, but a flood must not stop the clock.
        self.run_timers(notify);
        if core::mem::replace(&mut self.epoch, epoch) != epoch || have_ways_changed {
            self.schedule.unpark_all();
        }
        let plan = self.plan();
        if plan == Plan::ReplyFirst {
            self.roles = [Role::Requester, Role::Responder];
        }
        let held_until = if let Plan::NothingUntil(due) = plan { Some(due) } else { None };
        let has_room = held_until.is_some()
            || self.roles.into_iter().all(|role| {
                self.schedule.turns(role).is_empty() || self.transmit_burst(role, cables, notify)
            });
        // On a link that cannot keep up, the roles take turns to go first.
        let [first, second] = self.roles;
        self.roles = if has_room { ANSWERS_FIRST } else { [second, first] };
        self.report_queues(notify);

        let (soon, mut epoch) = (|| now.after(BUSY_RETRY), 0u32);
        let mut deadline = Instant::earliest(self.schedule.timers.next(), held_until);
        for (port, link) in self.ports.iter_mut().zip(cables.links.iter_mut()) {
            let due = if port.is_shut_down { None } else { port.interface.transmit(link, now) };
            deadline = Instant::earliest(deadline, due.map(|due| due.max(soon())));
            epoch = epoch.wrapping_add(port.interface.epoch());
            link.flush();
        }
        if self.review_routes(epoch) {
            return Some(now);
        }
        let Schedule { responders, requesters, parked, .. } = &self.schedule;
        let has_turns = !responders.is_empty() && held_until.is_none() || !requesters.is_empty();
        // A neighbour may just have been given up on.
        let may_unpark = epoch != self.epoch && !parked.is_empty();
        if more_frames || has_turns && has_room || may_unpark || cables.loopback.is_full() {
            return Some(now);
        }
        Instant::earliest(deadline, has_turns.then(soon))
    }

    #[inline]
    fn plan(&mut self) -> Plan {
        let Self { ack_delay, schedule, qps, env, .. } = self;
        let news = (env.cqs.take_has_received(), !schedule.requesters.is_empty());
        ack_delay.plan(env.now, news, || {
            schedule
                .responders
                .only()
                .and_then(|slot| qps.at(slot))
                .is_some_and(|qp| qp.owes_only_ack())
        })
    }

    /// Sends the acknowledgement that is held back, if one is, before its QP can change.
    pub(super) fn release_ack<L: Link>(&mut self, cables: &mut Cables<'_, L>) {
        if self.ack_delay.release() {
            // Nothing else waits, and an acknowledgement raises no event.
            self.transmit_burst(Role::Responder, cables, &mut |_| {});
            cables.links.iter_mut().for_each(Link::flush);
        }
    }

    #[inline]
    fn report_queues(&mut self, notify: Notify<'_>) {
        if self.env.cqs.report_overflows(|cq| notify(Notice::Object(EventKind::CqError(cq)))) {
            self.qps.iter_mut().for_each(|qp| qp.check_cqs(&mut self.env.cqs, notify));
        }
        self.env.cqs.report_notified(|cq| notify(Notice::Completion(cq)));
        self.env.srqs.report_low(|srq| notify(Notice::Object(EventKind::SrqLimitReached(srq))));
    }

    /// Says whether more frames may wait.
    fn receive_burst(&mut self, port: Port, link: &mut impl Link, notify: Notify<'_>) -> bool {
        for _ in 0..BURST {
            if self.management.inbox.is_some() {
                break;
            }
            let Some(taken) = link.receive(|frame| self.receive(port, frame, notify)) else {
                return false;
            };
            // The interface has room for few answers, so they go at once.
            if taken == Some(Taken::ByInterface)
                && let Ok(own) = self.ports.get_mut(port)
            {
                own.interface.transmit(link, self.env.now);
            }
        }
        true
    }

    /// Takes in the frame that a port has sent to itself, and says whether there was one.
    #[inline]
    fn loop_back<L>(&mut self, cables: &mut Cables<'_, L>, notify: Notify<'_>) -> bool {
        let is_due = cables.loopback.is_full() && self.management.inbox.is_none();
        if is_due {
            self.receive_own(cables, notify);
        }
        is_due
    }

    #[inline(never)]
    fn receive_own<L>(&mut self, cables: &mut Cables<'_, L>, notify: Notify<'_>) {
        if let Some((port, frame)) = cables.loopback.take() {
            self.receive(port, frame, notify);
        }
    }

    #[inline]
    fn run_timers(&mut self, notify: Notify<'_>) {
        for _ in 0..BURST {
            let Some(slot) = self.schedule.timers.pop_due(self.env.now) else { break };
            let Some(qp) = self.qps.at(slot) else { continue };
            qp.on_timer(&mut self.env, &mut self.ports, notify);
            self.schedule.watch(slot, qp.deadline());
            self.schedule.requesters.push(slot);
            if qp.has_work(Role::Responder) {
                // It may have been held to its rate, or parked on the path that it has just left.
                self.schedule.responders.push(slot);
            }
        }
    }

    /// Gives QPs their turns in one role. Says whether the links still have room.
    #[inline(never)]
    fn transmit_burst<L: Link>(
        &mut self,
        role: Role,
        cables: &mut Cables<'_, L>,
        notify: Notify<'_>,
    ) -> bool {
        let mut left = BURST;
        while left > 0
            && let Some(slot) = self.schedule.turns(role).pop()
        {
            let (turn, sent) = self.take_turn((slot, role), left.min(QUANTUM), cables, notify);
            // A turn that sent nothing is work too.
            left = left.saturating_sub(sent.max(1));
            let has_made_room = self.loop_back(cables, notify);
            match turn {
                Some(Turn::Idle) => {}
                Some(Turn::LinkBusy) if !has_made_room => {
                    self.schedule.turns(role).push(slot);
                    return false;
                }
                Some(_) => self.schedule.turns(role).push(slot),
                None => self.schedule.parked.push(slot),
            }
        }
        true
    }

    /// Lets one half of a QP send up to `allowed` packets. Says how that ended, and how many went.
    #[inline(always)]
    fn take_turn<L: Link>(
        &mut self,
        (slot, role): (usize, Role),
        mut allowed: u32,
        cables: &mut Cables<'_, L>,
        notify: Notify<'_>,
    ) -> (Option<Turn>, u32) {
        let Self { qps, ports, env, schedule, cnps, .. } = self;
        let (mut turn, mut meter) = (Some(Turn::Idle), None);
        let Some(qp) = qps.at(slot) else { return (turn, 0) };
        if qp.is_congested() {
            match cnps.begin_turn((qp, role), (cables, ports), env) {
                Ration::Unlimited => {}
                Ration::Packets(most, start) => (allowed, meter) = (allowed.min(most), Some(start)),
                Ration::Nothing(turn) => {
                    schedule.watch(slot, qp.deadline());
                    qp.report(notify);
                    return (Some(turn), 0);
                }
            }
        }
        let mut unused = allowed;
        if qp.has_work(role) {
            turn = qp.transmit(role, (cables, ports), env, &mut unused, notify);
            if let Some(meter) = meter {
                meter.charge(qp, role, ports, env);
            }
            schedule.watch(slot, qp.deadline());
        }
        qp.report(notify);
        (turn, allowed.wrapping_sub(unused))
    }
}
