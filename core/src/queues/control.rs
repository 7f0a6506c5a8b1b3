//! Changing a QP's state, and getting every request back when it stops.

#![allow(unsafe_code)]

use super::Queues;
use crate::attr::transition;
use crate::error::ensure;
use crate::ports::{check_port, gids};
use crate::{LinkLayer, Provider, Qp, QpAttr, QpMask, QpState, Result, Status};

impl Queues {
    /// The QP's attributes, with the state that posting sees.
    pub(crate) fn query<P: Provider + ?Sized>(&self, provider: &P, qp: Qp) -> Result<QpAttr> {
        let record = self.qps.get(qp)?;
        let attr = provider.query_qp(qp)?.with_sizes(record.config.sizes());
        Ok(if record.state == QpState::Error { attr.with_state(QpState::Error) } else { attr })
    }

    pub(crate) fn modify<P: Provider + ?Sized>(
        &mut self,
        provider: &mut P,
        qp: Qp,
        change: &QpAttr,
    ) -> Result<()> {
        let before = self.query(provider, qp)?;
        let record = self.qps.get(qp)?;
        let to = transition::check(&record.config, before.state(), change)?;
        check_against_port(provider, &before, change)?;
        if to == QpState::Error {
            return self.stop(provider, qp);
        }
        if to == QpState::Reset && record.sends.len().max(record.recvs.len()) > 0 {
            self.stop(provider, qp)?;
        }
        // SAFETY: the transition was checked, and a QP that is being reset has no requests left.
        unsafe { provider.modify_qp(qp, change) }?;
        let record = self.qps.get_mut(qp)?;
        record.state = to;
        record.failing &= to != QpState::Reset;
        if change.mask().contains(QpMask::INITIATOR_DEPTH) {
            record.may_fetch = change.initiator_depth() > 0;
        }
        Ok(())
    }

    /// Moves a QP to the error state, and completes every request that the ledgers hold for it. If
    /// the device will not stop, their tokens are withheld.
    pub(crate) fn stop<P: Provider + ?Sized>(&mut self, provider: &mut P, qp: Qp) -> Result<()> {
        let config = self.qps.get(qp)?.config;
        // SAFETY: the QP is ours, and its requests are completed below.
        let stopped = unsafe { provider.stop_qp(qp) };
        for (cq, is_recv) in [(config.send_cq(), false), (config.recv_cq(), true)] {
            // What the device did report is better than a flush. A raw CQ gives an error at once.
            while self.harvest(provider, cq) == Ok(true) {}
            let record = self.qps.get_mut(qp)?;
            let Some(ledger) = &mut self.cqs.get_mut(cq)?.ledger else { continue };
            let queue = if is_recv { &mut record.recvs } else { &mut record.sends };
            while let Some((_, completion)) = ledger.finish(queue) {
                completion.fail(Status::Flushed);
                if stopped.is_err() {
                    completion.withhold();
                }
            }
        }
        let record = self.qps.get_mut(qp)?;
        (record.state, record.failing, self.has_flushed) = (QpState::Error, false, true);
        stopped
    }

    /// Stops a QP that the device has failed. Its completions tell whether that worked.
    #[cold]
    pub(crate) fn stop_if_failing<P: Provider + ?Sized>(&mut self, provider: &mut P, qp: Qp) {
        if self.qps.get(qp).is_ok_and(|record| record.failing) {
            let _ = self.stop(provider, qp);
        }
    }
}

/// Checks the fields whose range depends on the QP's port.
fn check_against_port<P: Provider + ?Sized>(
    provider: &P,
    before: &QpAttr,
    change: &QpAttr,
) -> Result<()> {
    let mask = change.mask();
    let bound = QpMask::PORT | QpMask::PKEY_INDEX | QpMask::PATH | QpMask::PATH_MTU;
    if !mask.intersects(bound) {
        return Ok(());
    }
    let port = if mask.contains(QpMask::PORT) { change.port() } else { before.port() };
    check_port(provider, port)?;
    let attr = provider.query_port(port)?;
    let holds = |field, valid: bool, subject| {
        ensure(valid || !mask.contains(field), Status::InvalidParameter, subject)
    };
    holds(QpMask::PKEY_INDEX, change.pkey_index() < attr.pkey_table_len(), "pkey_index")?;
    holds(QpMask::PATH_MTU, change.path_mtu() <= attr.active_mtu(), "path_mtu")?;
    let path = change.path();
    holds(QpMask::PATH, path.port() == port, "the path starts at another port than the QP's")?;
    holds(
        QpMask::PATH,
        path.is_global() || attr.link_layer() != LinkLayer::Ethernet,
        "a RoCE path must be global",
    )?;
    if mask.contains(QpMask::PATH) && path.is_global() {
        let known = gids(provider, port).any(|gid| gid == path.grh().source());
        ensure(known, Status::InvalidAddress, "the path's source is no GID of the port")?;
    }
    Ok(())
}
