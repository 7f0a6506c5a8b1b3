//! Changing a QP's state, and getting every request back when it stops.

#![allow(unsafe_code)]

use super::record::LastWqe;
use super::{QpRecord, Queues};
use crate::attr::transition::{self, refuse};
use crate::error::ensure;
use crate::ports::{check_path, check_port};
use crate::provider::{DataPath, Part};
use crate::{
    AckTimeout, Arena, Capabilities, Mtu, Port, PortAttr, Provider, Psn, Qkey, Qp, QpAttr, QpMask,
    QpState, QpType, Result, Status,
};

impl Queues {
    /// The QP's attributes, with the state that posting sees.
    pub(crate) fn query<P: Provider + ?Sized>(&self, provider: &P, qp: Qp) -> Result<QpAttr> {
        let record = self.qps.get(qp)?;
        let attr = provider.query_qp(qp)?.with_sizes(record.config.sizes());
        let attr = attr.with_time_wait(self.now < record.time_wait_end);
        Ok(if record.state == QpState::Error { attr.with_state(QpState::Error) } else { attr })
    }

    /// Applies a change that leaves the sizes alone.
    pub(crate) fn modify<P: Provider + ?Sized>(
        &mut self,
        provider: &mut P,
        qp: Qp,
        change: &QpAttr,
    ) -> Result<()> {
        let before = self.query(provider, qp)?;
        let record = self.qps.get(qp)?;
        let to = transition::check(&record.config, before.state(), change)?;
        if to != QpState::Error {
            record.ensure_attached()?;
        }
        check_against_device(record, &before, to, change)?;
        let port = check_against_port(provider, record, &before, change)?;
        let has_requests = record.sends.len().max(record.recvs.len()) > 0
            || record.config.srq().is_some() && before.state() != QpState::Reset;
        if to == QpState::Error {
            return self.stop(provider, qp);
        } else if to == QpState::Reset && has_requests {
            self.stop(provider, qp)?;
        } else if before.state() == QpState::Sqe {
            self.flush(provider, qp, false, false)?;
        }
        // SAFETY: the transition was checked, and a QP that is being reset has no requests left.
        unsafe { provider.modify_qp(qp, change) }?;
        self.enter(qp, to)?.note(change, port);
        Ok(())
    }

    /// Takes a QP that needs no peer from `Reset` to `Rts`.
    pub(crate) fn start<P: Provider + ?Sized>(
        &mut self,
        provider: &mut P,
        qp: Qp,
        port: Port,
        qkey: Qkey,
    ) -> Result<()> {
        let (qp_type, psn) = (self.qps.get(qp)?.config.qp_type(), Psn::new(provider.random()));
        [QpAttr::init(port).with_qkey(qkey), QpAttr::to(QpState::Rtr), QpAttr::ready_to_send(psn)]
            .into_iter()
            .try_for_each(|change| self.modify(provider, qp, &change.only_for(qp_type)))
    }

    /// Applies a change with new sizes, which are within the device's limits.
    pub(crate) fn resize<P: Provider + ?Sized>(
        &mut self,
        provider: &mut P,
        arena: Arena,
        qp: Qp,
        change: &QpAttr,
    ) -> Result<()> {
        let (record, sizes) = (self.qps.get(qp)?, change.sizes());
        record.ensure_attached()?;
        let fits =
            record.sends.len() <= sizes.send_depth() && record.recvs.len() <= sizes.recv_depth();
        ensure(fits, Status::BufferOverflow, "more requests than that are outstanding")?;
        let spill = record.spill_for(arena, &sizes)?;
        self.modify(provider, qp, change)?;
        let record = self.qps.get_mut(qp)?;
        (record.config, record.spill) = (record.config.with_sizes(sizes), spill);
        Ok(())
    }

    /// Moves a QP to the error state, and completes every request that the ledgers hold for it. If
    /// the device will not stop, their tokens are withheld. A QP in a lane is only failed.
    pub(crate) fn stop<P: Provider + ?Sized>(&mut self, provider: &mut P, qp: Qp) -> Result<()> {
        let stopped = if self.qps.get(qp)?.is_detached {
            self.fail_in_lane(provider, qp)
        } else {
            // SAFETY: the QP is ours, and its requests are completed below.
            unsafe { provider.stop_qp(qp) }
        };
        self.abandon(provider, qp, stopped.is_err()).and(stopped)
    }

    /// Completes every request that the ledgers hold for a QP that is in the error state.
    pub(super) fn abandon<D: DataPath + ?Sized>(
        &mut self,
        device: &mut D,
        qp: Qp,
        withhold: bool,
    ) -> Result<()> {
        for is_recv in [false, true] {
            self.flush(device, qp, is_recv, withhold)?;
        }
        let record = self.enter(qp, QpState::Error)?;
        record.failing = false;
        self.has_last_wqes |= record.reach_last_wqe();
        Ok(())
    }

    /// Completes the requests of a queue that the device no longer works on, or that are lost to it.
    fn flush<D: DataPath + ?Sized>(
        &mut self,
        device: &mut D,
        qp: Qp,
        is_recv: bool,
        withhold: bool,
    ) -> Result<()> {
        let config = &self.qps.get(qp)?.config;
        let cq = if is_recv { config.recv_cq() } else { config.send_cq() };
        // What the device did report is better than a flush. A CQ with no ledger gives an error at once.
        while self.harvest(device, cq) == Ok(true) {}
        let queue = self.qps.get_mut(qp)?.queue(is_recv);
        let Some(ledger) = &mut self.cqs.get_mut(cq)?.ledger else { return Ok(()) };
        while let Some((_, completion)) = ledger.finish(queue) {
            completion.fail(Status::Flushed);
            if withhold {
                completion.withhold();
            }
        }
        self.has_flushed = true;
        Ok(())
    }

    /// Records a QP's new state, and starts its time-wait if that ends a connection.
    fn enter(&mut self, qp: Qp, state: QpState) -> Result<&mut QpRecord> {
        use QpState::{Error, Init, Reset};
        let record = self.qps.get_mut(qp)?;
        let was_connected =
            record.config.qp_type().is_connected() && !matches!(record.state, Reset | Init | Error);
        if was_connected && matches!(state, Reset | Error) {
            let wait =
                |from| record.ack_timeout.deadline(from).or(AckTimeout::DEFAULT.deadline(from));
            record.time_wait_end = wait(self.now).and_then(wait).unwrap_or(self.now);
        }
        if state == Reset {
            (record.failing, record.last_wqe) = (false, LastWqe::NotYet);
        }
        record.state = state;
        Ok(record)
    }

    /// Stops the QPs that the device has hinted at, if they have indeed failed.
    #[cold]
    pub(crate) fn examine_suspects<P: Provider + ?Sized>(&mut self, provider: &mut P) {
        let mut slot = 0;
        while let Some(qp) = self.qps.next_from(&mut slot, |_| true) {
            if let Ok(record) = self.qps.get_mut(qp)
                && core::mem::take(&mut record.is_suspect)
                && record.state != QpState::Error
                && has_failed(provider, qp)
            {
                let _ = self.stop(provider, qp);
            }
        }
    }

    /// Stops a QP that has had a failure, unless only its send queue has failed. Its completions
    /// tell whether that worked.
    #[cold]
    pub(crate) fn stop_if_failing<P: Provider + ?Sized>(&mut self, provider: &mut P, qp: Qp) {
        let Ok(record) = self.qps.get(qp) else { return };
        let may_have_failed =
            record.config.qp_type() != QpType::Rc && record.state != QpState::Error;
        if record.failing || may_have_failed && has_failed(provider, qp) {
            let _ = self.stop(provider, qp);
        }
    }
}

fn has_failed<P: Provider + ?Sized>(provider: &P, qp: Qp) -> bool {
    provider.query_qp(qp).is_ok_and(|attr| attr.state() == QpState::Error)
}

impl QpRecord {
    /// Keeps what posting needs of a change that has been made.
    fn note(&mut self, change: &QpAttr, port: Option<(Port, PortAttr)>) {
        if change.mask().contains(QpMask::INITIATOR_DEPTH) {
            self.may_fetch = change.initiator_depth() > 0;
        }
        if change.mask().contains(QpMask::ACK_TIMEOUT) {
            self.ack_timeout = change.ack_timeout();
        }
        if let Some((port, attr)) = port {
            (self.port, self.pkeys) = (port, attr.pkey_table_len());
            self.max_datagram = attr.active_mtu().unwrap_or(Mtu::B256).bytes();
        }
    }
}

/// Checks the fields that need a capability, or a queue that has drained.
fn check_against_device(
    record: &QpRecord,
    before: &QpAttr,
    to: QpState,
    change: &QpAttr,
) -> Result<()> {
    let (mask, stays_drained) =
        (change.mask(), before.state() == QpState::Sqd && to == QpState::Sqd);
    let moves = stays_drained && mask.contains(QpMask::PORT) && change.port() != before.port();
    let lacks = |capability| !record.capabilities.contains(capability);
    let unsupported = [
        (QpMask::ALTERNATE_PATH | QpMask::MIGRATION_STATE, lacks(Capabilities::PATH_MIGRATION)),
        (QpMask::SIZES, lacks(Capabilities::RESIZE_QUEUES)),
        (QpMask::PORT, moves && lacks(Capabilities::CHANGE_PORT)),
    ];
    let unsupported: QpMask =
        unsupported.into_iter().filter_map(|(fields, is_so)| is_so.then_some(fields)).collect();
    refuse(unsupported & mask, Status::NotSupported)?;
    ensure(to != QpState::Sqd || !lacks(Capabilities::DRAIN), Status::NotSupported, "draining")?;
    let is_early = stays_drained && before.is_draining();
    ensure(!is_early, Status::InvalidState, "the send queue is still draining")?;
    let keeps_path =
        moves && record.config.qp_type().is_connected() && !mask.contains(QpMask::PATH);
    ensure(!keeps_path, Status::InvalidParameterMix, "another port needs another path")
}

/// Checks the fields whose range depends on a port, and gives the QP's own if any does on that.
fn check_against_port<P: Provider + ?Sized>(
    provider: &P,
    record: &QpRecord,
    before: &QpAttr,
    change: &QpAttr,
) -> Result<Option<(Port, PortAttr)>> {
    let mask = change.mask();
    let holds = |field, valid: bool, subject| {
        ensure(valid || !mask.contains(field), Status::InvalidParameter, subject)
    };
    if mask.contains(QpMask::ALTERNATE_PATH) && Part::Migration.is_used() {
        let attr = check_path(provider, &change.alternate_path())?;
        let is_known = change.alternate_pkey_index() < attr.pkey_table_len();
        holds(QpMask::ALTERNATE_PATH, is_known, "alternate_pkey_index")?;
        let mtu =
            if mask.contains(QpMask::PATH_MTU) { change.path_mtu() } else { before.path_mtu() };
        holds(
            QpMask::ALTERNATE_PATH,
            mtu <= attr.active_mtu(),
            "the alternate port's MTU is too low",
        )?;
    }
    if !mask.intersects(QpMask::PORT | QpMask::PKEY_INDEX | QpMask::PATH | QpMask::PATH_MTU) {
        return Ok(None);
    }
    let port = if mask.contains(QpMask::PORT) { change.port() } else { before.port() };
    check_port(provider, port)?;
    let attr = provider.query_port(port)?;
    holds(QpMask::PKEY_INDEX, change.pkey_index() < attr.pkey_table_len(), "pkey_index")?;
    holds(QpMask::PATH_MTU, change.path_mtu() <= attr.active_mtu(), "path_mtu")?;
    if record.state == QpState::Sqd {
        holds(QpMask::PORT, before.path_mtu() <= attr.active_mtu(), "the port's MTU is too low")?;
    }
    if mask.contains(QpMask::PATH) {
        let subject = "the path starts at another port than the QP's";
        holds(QpMask::PATH, change.path().port() == port, subject)?;
        check_path(provider, &change.path())?;
    }
    Ok(Some((port, attr)))
}
