//! An RC queue pair: its state, and the way into its two halves.

use bareverbs::provider::Notice;
use bareverbs::raw::{RecvRequest, SendFlags, SendRequest};
use bareverbs::{
    Arena, Capacity, Error, EventKind, Instant, Mtu, Qp, QpAttr, QpConfig, QpMask, QpState, Qpn,
    Result, Status,
};
use bareverbs_hal::{Link, MacAddr};

use super::context::{Env, Fault, Terms, Turn};
use super::requester::{Requester, Signal};
use super::responder::Responder;
use super::work_queue::Shape;
use crate::counters::Dropped;
use crate::cq::Cqs;
use crate::port::{EthernetPort, Route};
use crate::wire::{Kind, Packet};

/// One half of a QP.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Role {
    Requester,
    Responder,
}

pub(crate) struct RcQp {
    terms: Terms,
    requester: Requester,
    responder: Responder,
    /// From `Rtr` on.
    route: Option<Route>,
    signal_all: bool,
    /// Whether a packet has come since `Rtr`.
    has_heard: bool,
}

impl RcQp {
    /// The arena bytes for the queues of the largest QP.
    pub(crate) const fn bytes(capacity: &Capacity) -> usize {
        let recv =
            Shape { depth: capacity.queue_depth(), segments: capacity.segments(), inline: 0 };
        Requester::bytes(Shape { inline: capacity.inline_bytes(), ..recv })
            .saturating_add(Responder::bytes(recv, capacity.reads()))
    }

    pub(crate) fn new(
        arena: Arena,
        handle: Qp,
        qpn: Qpn,
        config: &QpConfig,
        window: u32,
    ) -> Result<Self> {
        let sizes = config.sizes();
        let send = Shape {
            depth: sizes.send_depth(),
            segments: sizes.send_segments(),
            inline: sizes.max_inline(),
        };
        let recv = Shape { depth: sizes.recv_depth(), segments: sizes.recv_segments(), inline: 0 };
        Ok(Self {
            terms: Terms {
                handle,
                qpn,
                pd: config.pd(),
                send_cq: config.send_cq(),
                recv_cq: config.recv_cq(),
                context: config.context(),
                mtu: Mtu::B256,
                attr: QpAttr::to(QpState::Reset),
            },
            requester: Requester::new(arena, send, window)?,
            responder: Responder::new(arena, recv, config.responder_resources().into())?,
            route: None,
            signal_all: config.signal_all(),
            has_heard: false,
        })
    }

    #[inline]
    const fn state(&self) -> QpState {
        self.terms.attr.state()
    }

    pub(crate) fn query(&self) -> QpAttr {
        let mut attr =
            self.terms.attr.with_draining(self.state() == QpState::Sqd && self.requester.is_busy());
        if attr.mask().contains(QpMask::RECV_PSN) {
            attr = attr.with_recv_psn(self.responder.expected());
        }
        if attr.mask().contains(QpMask::SEND_PSN) {
            attr = attr.with_send_psn(self.requester.next_new_psn());
        }
        attr
    }

    pub(crate) fn modify(
        &mut self,
        change: &QpAttr,
        own_mac: MacAddr,
        cqs: &mut Cqs,
    ) -> Result<()> {
        let mask = change.mask();
        if mask.intersects(QpMask::ALTERNATE_PATH | QpMask::MIGRATION_STATE) {
            return Err(Error::new(Status::NotSupported, "path migration"));
        } else if mask.contains(QpMask::NOTIFY_DRAINED) && change.notify_drained() {
            return Err(Error::new(Status::NotSupported, "notify_drained"));
        }
        let mut attr = self.terms.attr;
        attr.apply(change);
        if mask.contains(QpMask::PATH) {
            self.route = Some(Route::new(
                own_mac,
                &attr.path().grh(),
                self.terms.qpn,
                attr.destination_qpn(),
            )?);
        }
        (self.terms.attr, self.terms.mtu) = (attr, attr.path_mtu().unwrap_or(Mtu::B256));
        if mask.contains(QpMask::RECV_PSN) {
            self.responder.start(attr.recv_psn());
        }
        if mask.contains(QpMask::SEND_PSN) {
            self.requester.restart(&self.terms);
        }
        match attr.state() {
            QpState::Error => self.stop(cqs),
            // Waiting for the way may have started the timer for a request that is now held back.
            QpState::Sqd if !self.requester.is_busy() => self.requester.deadline = None,
            QpState::Reset => {
                (self.terms.attr, self.route, self.has_heard) =
                    (QpAttr::to(QpState::Reset), None, false);
                self.requester.restart(&self.terms);
                self.responder.reset();
            }
            _ => {}
        }
        Ok(())
    }

    /// Enters the error state, and flushes both queues.
    fn stop(&mut self, cqs: &mut Cqs) {
        self.terms.attr = self.terms.attr.with_state(QpState::Error);
        self.requester.flush(&self.terms, cqs);
        self.responder.flush(&self.terms, cqs);
    }

    #[cold]
    fn fail(
        &mut self,
        event: Option<fn(Qp) -> EventKind>,
        cqs: &mut Cqs,
        notify: &mut dyn FnMut(Notice),
    ) {
        if let Some(event) = event.filter(|_| self.state() != QpState::Error) {
            notify(Notice::Object(event(self.terms.handle)));
        }
        self.stop(cqs);
    }

    /// Fails the QP if it is running and a CQ of its own has overflowed.
    pub(crate) fn check_cqs(&mut self, cqs: &mut Cqs, notify: &mut dyn FnMut(Notice)) {
        let is_running = !matches!(self.state(), QpState::Reset | QpState::Error);
        if is_running
            && (cqs.has_overflowed(self.terms.send_cq) || cqs.has_overflowed(self.terms.recv_cq))
        {
            self.fail(Some(EventKind::QpFatal), cqs, notify);
        }
    }

    #[inline]
    pub(crate) fn post_send(
        &mut self,
        request: &SendRequest<'_>,
        staged: bool,
        cqs: &mut Cqs,
    ) -> Result<()> {
        let signal = match self.signal_all || request.flags().contains(SendFlags::SIGNALED) {
            _ if staged => Signal::Lazily,
            true => Signal::Always,
            false => Signal::Never,
        };
        self.requester.post(&self.terms, request, signal)?;
        if self.state() == QpState::Error {
            self.stop(cqs);
        }
        Ok(())
    }

    #[inline]
    pub(crate) fn post_recv(&mut self, request: &RecvRequest<'_>, cqs: &mut Cqs) -> Result<()> {
        self.responder.post(request)?;
        if self.state() == QpState::Error {
            self.stop(cqs);
        }
        Ok(())
    }

    #[inline]
    pub(crate) const fn deadline(&self) -> Option<Instant> {
        self.requester.deadline
    }

    #[inline]
    pub(crate) fn has_work(&self, role: Role) -> bool {
        match role {
            Role::Requester => self.requester.has_work(),
            Role::Responder => self.responder.has_work(),
        }
    }

    /// The half of a QP that `packet` is for.
    #[inline]
    pub(crate) const fn role_for(packet: &Packet<'_>) -> Role {
        match packet.kind {
            Kind::ReadResponse | Kind::Ack | Kind::AtomicAck => Role::Requester,
            _ => Role::Responder,
        }
    }

    #[inline]
    pub(crate) fn receive(
        &mut self,
        env: &mut Env,
        packet: &Packet<'_>,
        notify: &mut dyn FnMut(Notice),
    ) -> Result<(), Dropped> {
        let (role, state) = (Self::role_for(packet), self.state());
        let is_ready = matches!(state, QpState::Rts | QpState::Sqd)
            || state == QpState::Rtr && role == Role::Responder;
        if !packet.headers.bth.opcode.is_rc() {
            return Err(Dropped::BadOpcode);
        } else if self.route.as_ref().filter(|_| is_ready).ok_or(Dropped::WrongState)?.peer()
            != packet.envelope.ip.source()
        {
            return Err(Dropped::WrongPeer);
        }
        if state == QpState::Rtr && !core::mem::replace(&mut self.has_heard, true) {
            notify(Notice::Object(EventKind::CommEstablished(self.terms.handle)));
        }
        let outcome = match role {
            Role::Requester => self.requester.receive(&self.terms, env, packet),
            Role::Responder => self.responder.receive(&self.terms, env, packet),
        };
        outcome.map_err(|fault| match fault {
            Fault::Drop(reason) => reason,
            Fault::Fatal(event) => {
                self.fail(event, &mut env.cqs, notify);
                Dropped::Violation
            }
        })
    }

    /// Sends up to `budget` packets for one half, and says how the last attempt ended. `None` means
    /// that there is no way to the peer for now.
    #[inline]
    pub(crate) fn transmit<L: Link>(
        &mut self,
        role: Role,
        (link, port): (&mut L, &mut EthernetPort),
        env: &mut Env,
        budget: &mut u32,
        notify: &mut dyn FnMut(Notice),
    ) -> Option<Turn> {
        let Some(mut wire) = self.route.as_mut().and_then(|route| port.wire(link, route)) else {
            // Waiting for the way counts as waiting for the peer, so it cannot last for ever.
            if role == Role::Requester && (self.state() == QpState::Rts || self.requester.is_busy())
            {
                self.requester.start_timer(&self.terms, env.now);
            }
            return None;
        };
        while *budget > 0 {
            let turn = match role {
                Role::Requester => self.requester.transmit(&self.terms, env, &mut wire),
                Role::Responder => self.responder.transmit(&self.terms, env, &mut wire),
            };
            match turn {
                Ok(Turn::Sent) => *budget = budget.wrapping_sub(1),
                Ok(turn) => return Some(turn),
                Err(fault) => {
                    self.on_fault(fault, &mut env.cqs, notify);
                    // The peer may be owed a NAK now.
                    break;
                }
            }
        }
        Some(Turn::Sent)
    }

    /// Acts on the requester's deadline, if it has come.
    pub(crate) fn on_timer(
        &mut self,
        env: &mut Env,
        port: &mut EthernetPort,
        notify: &mut dyn FnMut(Notice),
    ) {
        if self.deadline().is_none_or(|deadline| deadline > env.now) {
            return;
        }
        match (self.requester.on_timer(&self.terms, env), &self.route) {
            (Ok(true), Some(route)) if port.carrier => port.interface.doubt(route.peer()),
            (Ok(_), _) => {}
            (Err(fault), _) => self.on_fault(fault, &mut env.cqs, notify),
        }
    }

    fn on_fault(&mut self, fault: Fault, cqs: &mut Cqs, notify: &mut dyn FnMut(Notice)) {
        if let Fault::Fatal(event) = fault {
            self.fail(event, cqs, notify);
        }
    }
}
