//! Running a device: polls, deadlines, and what a provider reports in them.

use super::Device;
use super::due::Calls;
use super::roster::Clients;
use crate::cm::Manager;
use crate::event::Notice;
use crate::mad::MAD_LEN;
use crate::provider::Part;
use crate::queues::{LastWqe, Queues};
use crate::{EventKind, Instant, PortEvents, Provider, Qp};

/// The most management datagrams taken in one poll.
const MAD_BURST: usize = 16;

/// What a poll's notices leave to be done once the provider is no longer borrowed.
#[derive(Default)]
struct Damage {
    some_qps: bool,
    suspects: bool,
    every_qp: bool,
    is_removed: bool,
}

impl<P: Provider + ?Sized> Device<P> {
    /// Does a bounded amount of work for every client: takes frames in, runs timers, sends frames
    /// out, and then calls handlers and wakes tasks. `now` must never go back. Gives the new
    /// [`deadline`](Self::deadline).
    pub fn poll(&mut self, now: Instant) -> Option<Instant> {
        self.reclaim_lanes();
        let is_stopped = self.is_removed || self.clients.is_empty();
        self.deadline = if is_stopped { None } else { self.run(now) };
        if self.queues.has_last_wqes && Part::Srqs.is_used() {
            self.report_last_wqes();
        }
        self.make_calls();
        self.deadline
    }

    /// When [`poll`](Self::poll) next has work even if no frame arrives; `None` for never. Verbs
    /// that leave work for it bring this forward.
    #[inline]
    pub fn deadline(&self) -> Option<Instant> {
        if self.queues.has_flushed || self.queues.has_last_wqes {
            Some(Instant::ZERO)
        } else {
            self.deadline
        }
    }

    /// Makes sure that whatever happens next raises the device's interrupt or makes its descriptor
    /// readable, and gives the time to sleep until. Call it last thing before sleeping.
    ///
    /// A time that has passed means that something may have been missed: poll, and look again.
    pub fn prepare_sleep(&mut self) -> Option<Instant> {
        if !self.is_removed && self.provider.prepare_sleep() {
            self.hasten();
        }
        self.deadline()
    }

    /// Notes that a verb has left work for [`poll`](Self::poll).
    #[inline]
    pub(super) fn hasten(&mut self) {
        self.deadline = Some(Instant::ZERO);
    }

    #[inline]
    fn run(&mut self, now: Instant) -> Option<Instant> {
        let Self { provider, queues, clients, calls, cm, agents, .. } = self;
        queues.now = now;
        let mut damage = Damage::default();
        let deadline = provider.poll(now, &mut |notice| match notice {
            Notice::Completion(cq) => calls.cqs.insert(cq.index()),
            Notice::Removed => damage.is_removed = true,
            Notice::ConnectionRequest(_) => cm.has_news = true,
            Notice::Mad(_) => agents.note_news(),
            Notice::Object(EventKind::LastWqeReached(qp)) => {
                damage.note_last_wqe(qp, queues);
            }
            _ => {
                damage.note(notice, queues);
                deliver(notice, clients, calls);
            }
        });
        if damage.suspects {
            self.queues.examine_suspects(&mut self.provider);
        }
        if damage.is_removed {
            self.remove();
            return None;
        } else if damage.every_qp {
            self.stop_qps(|_, _| true);
            self.queues.lanes.recall(|_| true);
        } else if damage.some_qps {
            self.stop_qps(|_, record| record.failing);
        }
        // Whatever a datagram brings about may leave work for the provider.
        let deadline = if self.take_mads(now) { Some(now) } else { deadline };
        let deadline = Instant::earliest(deadline, self.agents.poll(&mut self.provider, now));
        let (cm, mut context) = self.cm();
        Instant::earliest(deadline, cm.poll(&mut context, now))
    }

    /// Gives a burst of management datagrams to their agents, of which the connection manager is one.
    /// Says whether there were any.
    #[inline]
    fn take_mads(&mut self, now: Instant) -> bool {
        let mut has_taken = false;
        for _ in 0..MAD_BURST {
            let mut mad = [0; MAD_LEN];
            let Some(from) = self.provider.recv_mad(&mut mad) else { break };
            if Manager::takes(&mad) {
                let (cm, mut context) = self.cm();
                cm.receive(&mut context, &from, &mad, now);
            } else {
                self.agents.receive(&mut self.provider, &from, &mad, now);
            }
            has_taken = true;
        }
        has_taken
    }

    #[cold]
    fn report_last_wqes(&mut self) {
        self.queues.has_last_wqes = false;
        let mut slot = 0;
        while let Some(qp) = self.queues.qps.next_from(&mut slot, |_| true) {
            if let Ok(record) = self.queues.qps.get_mut(qp)
                && record.last_wqe == LastWqe::Due
            {
                record.last_wqe = LastWqe::Reported;
                let notice = Notice::Object(EventKind::LastWqeReached(qp));
                deliver(notice, &mut self.clients, &mut self.calls);
            }
        }
    }
}

impl Damage {
    /// The device's word may be about an earlier failure of a QP that has been reset since, so it is
    /// only a reason to look.
    fn note_last_wqe(&mut self, qp: Qp, queues: &mut Queues) {
        if let Ok(record) = queues.qps.get_mut(qp) {
            (record.is_suspect, self.suspects) = (true, true);
        }
    }

    fn note(&mut self, notice: Notice, queues: &mut Queues) {
        match notice {
            Notice::PortChanged(_, changes) => self.every_qp |= changes.contains(PortEvents::FATAL),
            Notice::Object(EventKind::CqError(cq)) if Part::Lanes.is_used() => {
                queues.lanes.report_overflow(cq);
            }
            Notice::Object(kind) if kind.fails_qp() => {
                if let Some(record) = kind.qp().and_then(|qp| queues.qps.get_mut(qp).ok()) {
                    (record.failing, self.some_qps) = (true, true);
                }
            }
            _ => {}
        }
    }
}

/// Gives an object's event to its client, and any other to every client that is open.
#[cold]
pub(super) fn deliver(notice: Notice, clients: &mut Clients, calls: &mut Calls) {
    let recipient = match notice {
        Notice::Object(kind @ EventKind::CommEstablished(_)) => clients.cm_role.or(kind.owner()),
        Notice::Object(kind) => kind.owner(),
        _ => None,
    };
    for client in clients.iter_mut() {
        if recipient.map_or(!client.is_closed, |id| id == client.id) {
            client.events.record(notice);
            (client.has_news, calls.for_clients) = (true, true);
        }
    }
}
