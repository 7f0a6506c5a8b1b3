//! What core keeps for each CQ, QP and address handle.

#![allow(unsafe_code)]

use core::task::Waker;

use super::ledger::{Ledger, List};
use crate::buffer::Spill;
use crate::error::ensure;
use crate::{
    AckTimeout, AddressVector, Arena, Capabilities, CompletionHandler, Cq, Error, Instant, Pd,
    Port, Provider, QpConfig, QpSizes, QpState, QpType, Qpn, Result, Status,
};

const CQ_IN_LANE: Error = Error::new(Status::Busy, "the CQ is in a lane");

pub(crate) struct AhRecord {
    pub(crate) pd: Pd,
    pub(crate) path: AddressVector,
    /// How many lanes can send with it.
    pub(crate) lanes: u32,
}

impl AhRecord {
    pub(crate) const fn ensure_unshared(&self) -> Result<()> {
        ensure(self.lanes == 0, Status::Busy, "a lane uses the address handle")
    }
}

pub(crate) struct CqRecord {
    /// A raw CQ has none, and a lane takes it along.
    pub(crate) ledger: Option<Ledger>,
    pub(super) is_detached: bool,
    pub(crate) depth: u32,
    /// How many queues of QPs complete here.
    pub(crate) users: u32,
    pub(crate) context: u64,
    pub(crate) handler: Option<CompletionHandler>,
    /// The program has armed it, so its handler is due when it notifies.
    pub(crate) is_armed: bool,
    pub(crate) waiter: Option<Waker>,
    pub(crate) unacked_events: u32,
}

impl CqRecord {
    pub(crate) fn new(arena: Arena, depth: u32, raw: bool) -> Result<Self> {
        let ledger = if raw { None } else { Some(Ledger::new(arena, depth)?) };
        Ok(Self {
            ledger,
            is_detached: false,
            depth,
            users: 0,
            context: 0,
            handler: None,
            is_armed: false,
            waiter: None,
            unacked_events: 0,
        })
    }

    pub(crate) fn resize<P: Provider + ?Sized>(
        &mut self,
        provider: &mut P,
        arena: Arena,
        cq: Cq,
        depth: u32,
    ) -> Result<()> {
        self.ensure_attached()?;
        self.ledger.iter_mut().try_for_each(|ledger| ledger.prepare_depth(arena, depth))?;
        // SAFETY: a safe CQ's requests and reservations fit, as has just been checked.
        unsafe { provider.resize_cq(cq, depth) }?;
        self.ledger.iter_mut().for_each(|ledger| ledger.set_depth(depth));
        self.depth = depth;
        Ok(())
    }

    /// Whether the ledger has a completion that was not taken.
    pub(crate) fn has_ready(&self) -> bool {
        self.ledger.as_ref().is_some_and(|ledger| ledger.ready() > 0)
    }

    #[inline]
    pub(super) fn ledger(&mut self) -> Result<&mut Ledger> {
        match &mut self.ledger {
            Some(ledger) => Ok(ledger),
            None if self.is_detached => Err(CQ_IN_LANE),
            None => Err(Error::new(Status::InvalidParameterMix, "the CQ is a raw one")),
        }
    }

    #[inline]
    pub(crate) const fn ensure_attached(&self) -> Result<()> {
        if self.is_detached { Err(CQ_IN_LANE) } else { Ok(()) }
    }

    #[inline]
    pub(crate) fn ensure_raw(&self) -> Result<()> {
        ensure(self.ledger.is_none(), Status::InvalidParameterMix, "the CQ is not a raw one")?;
        self.ensure_attached()
    }
}

/// The event that ends a failed QP's use of its SRQ. Core raises it when it stops the QP, so it
/// comes once from a device that sends several or none.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum LastWqe {
    NotYet,
    Due,
    Reported,
}

pub(crate) struct QpRecord {
    pub(crate) config: QpConfig,
    pub(crate) qpn: Qpn,
    pub(crate) is_raw: bool,
    pub(super) is_detached: bool,
    /// The state as last set or seen. The device may have failed the QP since.
    pub(crate) state: QpState,
    /// The device has failed the QP, but has not yet confirmed that it has stopped.
    pub(crate) failing: bool,
    /// The device has said that the QP is done with its SRQ.
    pub(crate) is_suspect: bool,
    /// Whether an endpoint is in charge of the QP's state.
    pub(crate) is_bound: bool,
    pub(crate) unacked_events: u32,
    pub(crate) last_wqe: LastWqe,
    /// The device's, so that posting needs no more than this record.
    pub(super) capabilities: Capabilities,
    pub(super) may_fetch: bool,
    /// From `Init` on: its port, that port's MTU, and the length of its P_Key table.
    pub(super) port: Port,
    pub(super) max_datagram: u32,
    pub(super) pkeys: u16,
    pub(super) ack_timeout: AckTimeout,
    pub(super) time_wait_end: Instant,
    pub(super) sends: List,
    pub(super) recvs: List,
    pub(super) spill: Option<Spill>,
}

pub(super) const fn spill_slots(sizes: &QpSizes) -> usize {
    Spill::slots(sizes.send_depth(), sizes.send_segments())
        .saturating_add(Spill::slots(sizes.recv_depth(), sizes.recv_segments()))
}

impl QpRecord {
    pub(crate) fn new(
        arena: Arena,
        config: QpConfig,
        is_raw: bool,
        capabilities: Capabilities,
    ) -> Result<Self> {
        let mut record = Self {
            config,
            qpn: Qpn::new(0),
            is_raw,
            is_detached: false,
            state: QpState::Reset,
            failing: false,
            is_suspect: false,
            is_bound: false,
            unacked_events: 0,
            last_wqe: LastWqe::NotYet,
            capabilities,
            may_fetch: false,
            port: Port::FIRST,
            max_datagram: 0,
            pkeys: 0,
            ack_timeout: AckTimeout::DEFAULT,
            time_wait_end: Instant::ZERO,
            sends: List::default(),
            recvs: List::default(),
            spill: None,
        };
        record.spill = record.spill_for(arena, &config.sizes())?;
        Ok(record)
    }

    /// A copy for a lane's table.
    pub(super) fn without_requests(&self) -> Self {
        Self { sends: List::default(), recvs: List::default(), spill: self.spill.clone(), ..*self }
    }

    #[inline]
    pub(crate) const fn ensure_attached(&self) -> Result<()> {
        ensure(!self.is_detached, Status::Busy, "the QP is in a lane")
    }

    pub(super) fn spill_for(&self, arena: Arena, sizes: &QpSizes) -> Result<Option<Spill>> {
        Spill::new(arena, if self.is_raw { 0 } else { spill_slots(sizes) })
    }

    #[inline]
    pub(super) const fn queue(&mut self, is_recv: bool) -> &mut List {
        if is_recv { &mut self.recvs } else { &mut self.sends }
    }

    /// Its port, if it receives datagrams.
    #[inline]
    pub(super) fn datagram_port(&self) -> Option<Port> {
        self.config.qp_type().is_datagram().then_some(self.port)
    }

    /// Any failure is the end of an RC QP. Only the device knows whether it is another's.
    #[inline]
    pub(super) fn note_status(&mut self, status: Status) {
        self.failing |= status != Status::Success && self.config.qp_type() == QpType::Rc;
    }

    /// Notes that it takes no more receives from its SRQ, and says whether that is news.
    pub(super) fn reach_last_wqe(&mut self) -> bool {
        let is_news = self.config.srq().is_some() && self.last_wqe == LastWqe::NotYet;
        if is_news {
            self.last_wqe = LastWqe::Due;
        }
        is_news
    }
}
