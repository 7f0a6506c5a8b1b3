//! Queue pairs, and posting to them.

#![allow(unsafe_code)]

use super::Device;
use crate::error::ensure;
use crate::queues::{Poster, QpRecord};
use crate::{
    Batch, Provider, Qp, QpAttr, QpConfig, QpSizes, QpType, Qpn, Refused, Request, Result, Sink,
    Source, Status,
};

impl<P: Provider + ?Sized> Device<P> {
    /// Creates a QP in the reset state. It is a raw QP if its CQs are raw.
    ///
    /// # Errors
    ///
    /// `InvalidParameter` for a size above the device's limit, `InvalidParameterMix` if only one CQ
    /// is raw, `NotSupported` for a type other than RC, `InsufficientResources` if the device has
    /// as many QPs as it can, and `NoMemory` if the arena has no room.
    pub fn create_qp(&mut self, config: &QpConfig) -> Result<Qp> {
        self.ensure_open()?;
        ensure(config.qp_type() != QpType::Unknown, Status::InvalidParameter, "qp_type")?;
        ensure(config.qp_type() == QpType::Rc, Status::NotSupported, "qp_type")?;
        ensure(config.srq().is_none(), Status::InvalidHandle, "srq")?;
        self.pds.get(self.own(config.pd())?)?;
        let is_raw = |cq| self.cq(cq).map(|record| record.ledger.is_none());
        let raw = is_raw(config.send_cq())?;
        ensure(
            raw == is_raw(config.recv_cq())?,
            Status::InvalidParameterMix,
            "only one of the CQs is raw",
        )?;
        self.check_sizes(&config.sizes())?;
        let reads = u8::try_from(self.limits.reads()).unwrap_or(u8::MAX);
        let config = config
            .with_initiator_depth(config.initiator_depth().min(reads))
            .with_responder_resources(config.responder_resources().min(reads));
        let qp = self.queues.qps.insert(self.id, |qp| {
            let mut record = QpRecord::new(self.arena, config, raw)?;
            record.qpn = self.provider.create_qp(qp, &config)?;
            Ok(record)
        })?;
        self.count_user(&config, 1);
        Ok(qp)
    }

    fn check_sizes(&self, sizes: &QpSizes) -> Result<()> {
        let limits = &self.limits;
        [
            (sizes.send_depth(), limits.queue_depth(), "send_depth"),
            (sizes.recv_depth(), limits.queue_depth(), "recv_depth"),
            (sizes.send_segments(), limits.segments(), "send_segments"),
            (sizes.recv_segments(), limits.segments(), "recv_segments"),
            (sizes.max_inline(), limits.inline_bytes(), "max_inline"),
        ]
        .into_iter()
        .try_for_each(|(size, limit, name)| ensure(size <= limit, Status::InvalidParameter, name))
    }

    fn count_user(&mut self, config: &QpConfig, change: i32) {
        self.count_child(config.pd(), change);
        for cq in [config.send_cq(), config.recv_cq()] {
            if let Ok(record) = self.queues.cqs.get_mut(cq) {
                record.users = record.users.saturating_add_signed(change);
            }
        }
    }

    /// A QP's number, which its peer needs.
    pub fn qpn(&self, qp: Qp) -> Result<Qpn> {
        let is_cm = self.clients.cm_role == Some(self.id);
        if is_cm { self.queues.qps.get(qp) } else { self.qp(qp) }.map(|record| record.qpn)
    }

    /// What a QP was created with.
    pub fn qp_config(&self, qp: Qp) -> Result<QpConfig> {
        self.qp(qp).map(|record| record.config)
    }

    /// A QP's attributes, with its state as it is now.
    pub fn query_qp(&self, qp: Qp) -> Result<QpAttr> {
        self.queues.query(&self.provider, self.own(qp)?)
    }

    /// Changes a QP's state or attributes. A move to `Error` or `Reset` completes all of a safe
    /// QP's requests at once, as `Flushed`.
    ///
    /// # Errors
    ///
    /// `InvalidState` if there is no such transition, `InvalidParameterMix` if it lacks a required
    /// attribute or has one that it does not take, and `InvalidParameter` for a value out of range.
    /// The error names the attribute.
    pub fn modify_qp(&mut self, qp: Qp, change: &QpAttr) -> Result<()> {
        self.own(qp)?;
        self.ensure_open()?;
        self.hasten();
        self.queues.modify(&mut self.provider, qp, change)
    }

    /// Destroys a QP. A safe QP's outstanding requests complete as `Flushed`, on their CQs.
    ///
    /// # Errors
    ///
    /// `Busy` if an endpoint is connecting or connected with it, or it has an event that was not
    /// acknowledged.
    pub fn destroy_qp(&mut self, qp: Qp) -> Result<()> {
        let record = self.qp(qp)?;
        ensure(!record.is_bound, Status::Busy, "an endpoint uses the QP")?;
        ensure(record.unacked_events == 0, Status::Busy, "the QP has an unacknowledged event")?;
        if !record.is_raw {
            // If it will not stop, its completions say so, and destroying it may still work.
            let _ = self.queues.stop(&mut self.provider, qp);
        }
        self.release_qp(qp)
    }

    /// Destroys a QP that is raw, or has been stopped.
    pub(super) fn release_qp(&mut self, qp: Qp) -> Result<()> {
        // SAFETY: core holds no more requests for it.
        unsafe { self.provider.destroy_qp(qp) }?;
        let record = self.queues.qps.remove(qp)?;
        self.count_user(&record.config, -1);
        self.purge_events(|kind| kind.qp() == Some(qp));
        Ok(())
    }

    #[inline]
    pub(super) fn qp(&self, qp: Qp) -> Result<&QpRecord> {
        self.queues.qps.get(self.own(qp)?)
    }

    #[inline]
    fn poster(&mut self, qp: Qp, is_recv: bool) -> Result<Poster<'_, P>> {
        self.own(qp)?;
        self.queues.poster(&mut self.provider, qp, is_recv)
    }

    /// Posts a request to a QP's send queue. Its tokens come back in its completion.
    ///
    /// # Errors
    ///
    /// The tokens come back in the refusal.
    ///
    /// | Status | Why |
    /// |---|---|
    /// | `NoMoreEntries` | The queue or its CQ is full. Take completions and try again. |
    /// | `DataOverrun` | There are more segments than the QP was created for. |
    /// | `BufferOverflow` | There are more inline bytes than the QP was created for. |
    /// | `InvalidState` | The QP is not yet ready to send. One that has failed takes the request, and flushes it. |
    /// | `InvalidParameterMix` | A token is from another PD, the QP is raw, or a read or atomic has immediate data. |
    /// | `InvalidParameter` | The message is above 2 GiB, or an atomic's is not 8 bytes. |
    #[inline]
    pub fn post_send<S: Source>(&mut self, qp: Qp, request: Request<S>) -> Result<(), Refused<S>> {
        self.hasten();
        match self.poster(qp, false) {
            Ok(mut poster) => poster.send(request, false),
            Err(error) => Err(error.giving_back(request.into_segments())),
        }
    }

    /// Starts a batch of requests for a QP's send queue, which share one doorbell.
    ///
    /// # Errors
    ///
    /// `InvalidParameterMix` if the QP is raw.
    #[inline]
    pub fn batch(&mut self, qp: Qp) -> Result<Batch<'_, P>> {
        self.hasten();
        Ok(self.poster(qp, false)?.into_batch())
    }

    /// Posts a receive for the peer's next send, or write with immediate data. Its tokens come back
    /// in its completion, which carries `context`. The QP can be in any state but `Reset`.
    ///
    /// # Errors
    ///
    /// As for [`post_send`](Self::post_send).
    #[inline]
    pub fn post_recv<S: Sink>(&mut self, qp: Qp, into: S, context: u64) -> Result<(), Refused<S>> {
        match self.poster(qp, true) {
            Ok(mut poster) => poster.recv(into, context),
            Err(error) => Err(error.giving_back(into)),
        }
    }
}
