//! Moving a CQ's requests out to a lane, and back.
//!
//! The device keeps a record of each object that is away, so that handles, events and connections
//! work as before. The ledger and the lists of requests go, and with them all that could post or poll.

#![allow(unsafe_code)]

use core::mem;

use super::tether::{Far, Loose};
use super::{AhRecord, CqRecord, Parts, QpRecord, Queues};
use crate::error::ensure;
use crate::handle::Handle;
use crate::provider::LanePath;
use crate::storage::Block;
use crate::{Ah, Arena, Capacity, Cq, Error, Provider, Qp, QpState, Result, Status};

/// The slots of a table that has room for all of `handles`.
fn slots<H: Handle>(handles: &[H]) -> u32 {
    handles.iter().map(|handle| handle.key().index.saturating_add(1)).max().unwrap_or(0)
}

impl QpRecord {
    fn check_for_lane(&self) -> Result<()> {
        let (config, mix) = (&self.config, Status::InvalidParameterMix);
        ensure(config.send_cq() == config.recv_cq(), mix, "a QP of the CQ has another CQ too")?;
        ensure(config.srq().is_none(), mix, "a QP of the CQ has an SRQ")?;
        ensure(!config.qp_type().is_special(), mix, "a QP of the CQ is a special one")?;
        let is_early = matches!(self.state, QpState::Reset | QpState::Init | QpState::Rtr);
        ensure(!(self.is_bound && is_early), Status::Busy, "an endpoint is connecting a QP")
    }
}

impl Queues {
    /// Hands a CQ and its QPs to a new lane, which may also use `ahs`.
    pub(crate) fn detach<P: Provider + ?Sized>(
        &mut self,
        provider: &mut P,
        arena: Arena,
        cq: Cq,
        ahs: &[Ah],
    ) -> Result<Far<Parts>> {
        self.cqs.get(cq)?.ensure_attached()?;
        let vacancy = self.lanes.ends.iter().position(Option::is_none);
        let vacancy = vacancy.ok_or(Error::new(Status::InsufficientResources, "max_lanes"))?;
        let qps = self.members(arena, cq)?;
        let (mut queues, tether) = (self.copy(arena, cq, &qps, ahs)?, Loose::new(arena, cq, &qps)?);
        // A batch can be forgotten.
        qps.iter().for_each(|&qp| provider.ring(qp));
        // SAFETY: `members` checked the QPs, and the marks below keep the other verbs from them.
        let path = unsafe { provider.detach_lane(cq, &qps, ahs) }?;
        self.trade(&mut queues, cq, true);
        let (near, far) = tether.tie(Parts { queues, path });
        if let Some(end) = self.lanes.ends.get_mut(vacancy) {
            *end = Some(near);
        }
        self.lanes.count = self.lanes.count.saturating_add(1);
        Ok(far)
    }

    /// The QPs of `cq`, if all of them can go to a lane.
    fn members(&self, arena: Arena, cq: Cq) -> Result<Block<Qp>> {
        let members = || {
            let uses =
                move |it: &QpRecord| [it.config.send_cq(), it.config.recv_cq()].contains(&cq);
            self.qps.iter().filter(move |(_, record)| uses(record))
        };
        members().try_for_each(|(_, record)| record.check_for_lane())?;
        let mut handles = members().map(|(qp, _)| qp);
        arena.block(members().count(), |_| handles.next().unwrap_or(Qp::NONE))
    }

    /// Tables with a copy of each of these objects' records, but none of their requests.
    fn copy(&self, arena: Arena, cq: Cq, qps: &[Qp], ahs: &[Ah]) -> Result<Self> {
        let capacity = Capacity::new().with_cqs(slots(&[cq])).with_qps(slots(qps));
        ahs.iter().try_for_each(|&ah| self.ahs.get(ah).map(drop))?;
        let mut lane = Self::new(arena, &capacity.with_address_handles(slots(ahs)))?;
        lane.cqs.place(cq, CqRecord::new(arena, self.cqs.get(cq)?.depth, true)?);
        for &qp in qps {
            lane.qps.place(qp, self.qps.get(qp)?.without_requests());
        }
        for &ah in ahs {
            let is_new = lane.ahs.get(ah).is_err();
            ensure(is_new, Status::InvalidParameter, "an address handle is listed twice")?;
            lane.ahs.place(ah, AhRecord { lanes: 0, ..*self.ahs.get(ah)? });
        }
        Ok(lane)
    }

    /// Exchanges the requests with a lane's tables, and marks its objects as away or back.
    fn trade(&mut self, lane: &mut Self, cq: Cq, is_detached: bool) {
        if let (Ok(ours), Ok(theirs)) = (self.cqs.get_mut(cq), lane.cqs.get_mut(cq)) {
            mem::swap(&mut ours.ledger, &mut theirs.ledger);
            ours.is_detached = is_detached;
        }
        let mut slot = 0;
        while let Some(qp) = lane.qps.next_from(&mut slot, |_| true) {
            if let (Ok(ours), Ok(theirs)) = (self.qps.get_mut(qp), lane.qps.get_mut(qp)) {
                mem::swap(&mut ours.sends, &mut theirs.sends);
                mem::swap(&mut ours.recvs, &mut theirs.recvs);
                ours.is_detached = is_detached;
            }
        }
        for (ah, _) in lane.ahs.iter() {
            if let Ok(ours) = self.ahs.get_mut(ah) {
                ours.lanes = ours.lanes.saturating_add_signed(if is_detached { 1 } else { -1 });
            }
        }
    }

    /// Takes back a lane that has been let go of, if there is one, and gives its CQ.
    pub(crate) fn reclaim<P: Provider + ?Sized>(&mut self, provider: &mut P) -> Option<Cq> {
        let (cq, Parts { mut queues, mut path }) = self.lanes.ends.iter_mut().find_map(|end| {
            let parts = end.as_mut()?.take_back()?;
            Some((end.take()?.cq(), parts))
        })?;
        self.lanes.count = self.lanes.count.saturating_sub(1);
        queues.qps.iter().for_each(|(qp, _)| path.get().ring(qp));
        // SAFETY: this provider gave the path for this CQ.
        unsafe { provider.attach_lane(cq, path) };
        self.trade(&mut queues, cq, false);
        for (qp, theirs) in queues.qps.iter() {
            let Ok(ours) = self.qps.get_mut(qp) else { continue };
            // Either side may have seen a failure, and neither is sure to have finished with it.
            ours.failing |= theirs.failing || [ours.state, theirs.state].contains(&QpState::Error);
            self.stop_if_failing(provider, qp);
        }
        self.has_flushed = true;
        Some(cq)
    }

    /// Fails a QP that is in a lane. The lane gets its requests back.
    pub(super) fn fail_in_lane<P: Provider + ?Sized>(
        &self,
        provider: &mut P,
        qp: Qp,
    ) -> Result<()> {
        let cq = self.qps.get(qp)?.config.send_cq();
        let failed = provider.fail_qp(qp);
        if let Some(end) = self.lanes.ends.iter().flatten().find(|end| end.cq() == cq) {
            end.report_failure(qp);
            if failed.is_err() {
                end.recall();
            }
        }
        failed
    }

    /// In a lane's tables: flushes a QP, if the device is known to have finished with it.
    #[cold]
    pub(crate) fn flush_if_stopped(&mut self, path: &mut dyn LanePath, qp: Qp) {
        if self.qps.get(qp).is_ok_and(|it| it.state != QpState::Error) && path.has_stopped(qp) {
            let _ = self.abandon(path, qp, false);
        }
    }
}
