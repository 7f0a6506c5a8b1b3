//! A queue pair: its state, posting to it, and how it fails.

use bareverbs::provider::Notice;
use bareverbs::raw::{RecvRequest, SendFlags, SendRequest};
use bareverbs::{
    Arena, Capacity, EventKind, Instant, Mtu, Pkey, Port, Qp, QpAttr, QpConfig, QpMask, QpSizes,
    QpState, QpType, Qpn, Result,
};

use super::Srqs;
use super::context::Role;
use super::context::{Fault, Terms};
use super::pace::Congestion;
use super::requester::{Requester, Signal};
use super::responder::Responder;
use super::work_queue::Shape;
use crate::cq::Cqs;
use crate::port::Route;

pub(crate) struct QueuePair {
    pub(super) terms: Terms,
    pub(super) requester: Requester,
    pub(super) responder: Responder,
    /// A connected QP's, from `Rtr` on.
    pub(super) route: Option<Route>,
    pub(super) alternate: Option<Route>,
    pub(super) news: News,
    pub(super) congestion: Congestion,
    /// Whether it has room for any receive of its own.
    pub(super) has_receives: bool,
    signal_all: bool,
}

/// What a QP has yet to report, or has reported and must not again.
#[derive(Default)]
pub(super) struct News {
    /// A packet has come since `Rtr`.
    pub(super) has_heard: bool,
    pub(super) awaits_drain: bool,
    pub(super) has_migrated: bool,
    /// A wrong request to migrate has come since the alternate path was armed.
    pub(super) has_misfired: bool,
}

impl Shape {
    pub(super) const fn of_sends(sizes: &QpSizes) -> Self {
        Self {
            depth: sizes.send_depth(),
            segments: sizes.send_segments(),
            inline: sizes.max_inline(),
        }
    }

    pub(super) const fn of_receives(sizes: &QpSizes) -> Self {
        Self { depth: sizes.recv_depth(), segments: sizes.recv_segments(), inline: 0 }
    }
}

impl QueuePair {
    /// The arena bytes for the queues of the largest QP.
    pub(crate) const fn bytes(capacity: &Capacity) -> usize {
        let recv =
            Shape { depth: capacity.queue_depth(), segments: capacity.segments(), inline: 0 };
        Requester::bytes(Shape { inline: capacity.inline_bytes(), ..recv })
            .saturating_add(Responder::bytes(recv, capacity.reads()))
    }

    pub(crate) fn new(
        arena: Arena,
        (handle, qpn): (Qp, Qpn),
        config: &QpConfig,
        srqs: &Srqs,
        window: u32,
    ) -> Result<Self> {
        let (sizes, reads) = (config.sizes(), config.responder_resources().into());
        let own = (config.pd(), Shape::of_receives(&sizes));
        let (receive_pd, receives) = config.srq().map_or(Ok(own), |srq| srqs.terms(srq))?;
        Ok(Self {
            terms: Terms {
                handle,
                qpn: if config.qp_type() == QpType::Gsi { Qpn::GSI } else { qpn },
                qp_type: config.qp_type(),
                pd: config.pd(),
                srq: config.srq(),
                send_cq: config.send_cq(),
                recv_cq: config.recv_cq(),
                context: config.context(),
                mtu: Mtu::B256,
                pkey: Pkey::DEFAULT,
                attr: QpAttr::to(QpState::Reset),
            },
            requester: Requester::new(arena, Shape::of_sends(&sizes), window)?,
            responder: Responder::new(arena, receive_pd, receives, reads)?,
            route: None,
            alternate: None,
            news: News::default(),
            congestion: Congestion::default(),
            has_receives: receives.depth > 0,
            signal_all: config.signal_all(),
        })
    }

    #[inline]
    pub(crate) const fn state(&self) -> QpState {
        self.terms.attr.state()
    }

    #[inline]
    pub(crate) const fn qpn(&self) -> Qpn {
        self.terms.qpn
    }

    pub(crate) const fn qp_type(&self) -> QpType {
        self.terms.qp_type
    }

    /// Its port, from `Init` on.
    pub(crate) fn port(&self) -> Option<Port> {
        self.terms.attr.mask().contains(QpMask::PORT).then_some(self.terms.attr.port())
    }

    pub(crate) const fn route(&self) -> Option<&Route> {
        self.route.as_ref()
    }

    /// Its route, if it is connected and nothing answers its packets.
    pub(crate) fn unreliable_route(&mut self) -> Option<&mut Route> {
        self.route.as_mut().filter(|_| self.terms.qp_type == QpType::Uc)
    }

    pub(crate) const fn set_context(&mut self, context: u64) {
        self.terms.context = context;
    }

    pub(crate) fn query(&self) -> QpAttr {
        let mut attr =
            self.terms.attr.with_draining(self.state() == QpState::Sqd && self.requester.is_busy());
        if attr.mask().contains(QpMask::RECV_PSN) {
            attr = attr.with_recv_psn(self.responder.expected);
        }
        if attr.mask().contains(QpMask::SEND_PSN) {
            attr = attr.with_send_psn(self.requester.next_new_psn());
        }
        attr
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
        if matches!(self.state(), QpState::Error | QpState::Sqe) {
            self.requester.flush(&self.terms, cqs);
        }
        Ok(())
    }

    pub(crate) const fn queued_sends(&self) -> usize {
        self.requester.queued()
    }

    #[inline]
    pub(crate) fn post_recv(&mut self, request: &RecvRequest<'_>, cqs: &mut Cqs) -> Result<()> {
        self.responder.receives.post(request, "recv_depth")?;
        if self.state() == QpState::Error {
            self.responder.flush(&self.terms, cqs);
        }
        Ok(())
    }

    #[inline]
    pub(crate) fn deadline(&self) -> Option<Instant> {
        self.congestion.limit(self.requester.deadline)
    }

    #[inline]
    pub(crate) fn has_work(&self, role: Role) -> bool {
        match role {
            Role::Requester => self.requester.has_work(),
            Role::Responder => self.responder.has_work(),
        }
    }

    #[inline]
    pub(crate) fn owes_only_ack(&self) -> bool {
        self.responder.owes_only_ack() && !self.congestion.owes_cnp
    }

    /// Raises the events that its requester's progress, or a verb, has made due.
    #[inline]
    pub(crate) fn report(&mut self, notify: &mut dyn FnMut(Notice)) {
        if core::mem::take(&mut self.news.has_migrated) {
            notify(Notice::Object(EventKind::PathMigrated(self.terms.handle)));
        }
        if self.news.awaits_drain && self.state() == QpState::Sqd && !self.requester.is_busy() {
            self.news.awaits_drain = false;
            notify(Notice::Object(EventKind::SendQueueDrained(self.terms.handle)));
        }
    }

    /// Enters the error state, and flushes both queues.
    pub(super) fn stop(&mut self, cqs: &mut Cqs) {
        self.terms.attr = self.terms.attr.with_state(QpState::Error);
        self.requester.flush(&self.terms, cqs);
        self.responder.flush(&self.terms, cqs);
    }

    #[cold]
    pub(super) fn fail(
        &mut self,
        role: Role,
        fault: &Fault,
        cqs: &mut Cqs,
        notify: &mut dyn FnMut(Notice),
    ) {
        let Fault::Fatal(event) = fault else { return };
        if role == Role::Requester && self.terms.qp_type != QpType::Rc {
            self.terms.attr = self.terms.attr.with_state(QpState::Sqe);
            return self.requester.flush(&self.terms, cqs);
        }
        if self.state() != QpState::Error {
            let last = self.terms.srq.map(|_| EventKind::LastWqeReached as fn(Qp) -> EventKind);
            event
                .iter()
                .chain(&last)
                .for_each(|kind| notify(Notice::Object(kind(self.terms.handle))));
        }
        self.stop(cqs);
    }

    /// Fails the QP if it is running and a CQ of its own has overflowed.
    pub(crate) fn check_cqs(&mut self, cqs: &mut Cqs, notify: &mut dyn FnMut(Notice)) {
        let is_running = !matches!(self.state(), QpState::Reset | QpState::Error);
        if is_running
            && (cqs.has_overflowed(self.terms.send_cq) || cqs.has_overflowed(self.terms.recv_cq))
        {
            self.fail(Role::Responder, &Fault::Fatal(Some(EventKind::QpFatal)), cqs, notify);
        }
    }
}
