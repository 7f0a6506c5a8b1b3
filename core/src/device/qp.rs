//! Queue pairs, and posting to them.

#![allow(unsafe_code)]

use super::Device;
use crate::error::ensure;
use crate::provider::Part;
use crate::queues::{Poster, QpRecord};
use crate::{
    Batch, Capabilities, Error, Port, Provider, Qkey, Qp, QpAttr, QpConfig, QpMask, QpSizes,
    QpType, Qpn, Refused, Request, Result, Sink, Source, Status,
};

/// A QP with an SRQ has no receive queue.
const fn sizes_for(config: &QpConfig, sizes: QpSizes) -> QpSizes {
    if config.srq().is_some() { sizes.with_recv_depth(0).with_recv_segments(0) } else { sizes }
}

impl<P: Provider + ?Sized> Device<P> {
    /// Creates a QP in the reset state. It is a raw QP if its CQs are raw.
    ///
    /// A special QP needs a [special PD](crate::PdConfig::is_special), and QP 1 needs the
    /// [connection manager's role](Self::claim_cm_role) too: while it receives, the port's listeners
    /// and endpoints do not.
    ///
    /// # Errors
    ///
    /// | Status | Why |
    /// |---|---|
    /// | `NotSupported` | The device lacks the capability for its type. |
    /// | `InvalidParameter` | A size is above the device's limit. |
    /// | `InvalidParameterMix` | Only some of its CQs and SRQ are raw, or its PD or SRQ does not suit its type. |
    /// | `AccessViolation` | It is QP 1, and this client is not the connection manager. |
    /// | `InsufficientResources` | The device has as many QPs as it can, or the CQ has no room for the SRQ's depth. |
    /// | `NoMemory` | The arena has no room. |
    #[inline(always)]
    pub fn create_qp(&mut self, config: &QpConfig) -> Result<Qp> {
        // Inlined, so that this goes where the type is a constant.
        if config.qp_type() != QpType::Rc {
            Part::OtherQps.note_use();
        }
        self.add_qp(config)
    }

    fn add_qp(&mut self, config: &QpConfig) -> Result<Qp> {
        self.ensure_open()?;
        self.check_type(config)?;
        self.cq(config.send_cq())?.ensure_attached()?;
        self.cq(config.recv_cq())?.ensure_attached()?;
        let (is_raw, mix) =
            (self.cq(config.send_cq())?.ledger.is_none(), Status::InvalidParameterMix);
        ensure(
            is_raw == self.cq(config.recv_cq())?.ledger.is_none(),
            mix,
            "only one of the CQs is raw",
        )?;
        if let Some(srq) = config.srq() {
            ensure(is_raw == self.srq(srq)?.is_raw(), mix, "only the SRQ or only the CQs are raw")?;
        }
        let sizes = sizes_for(config, config.sizes());
        self.check_sizes(&sizes)?;
        let reads = u8::try_from(self.limits.reads()).unwrap_or(u8::MAX);
        let reads = if config.qp_type() == QpType::Rc { reads } else { 0 };
        let config = config
            .with_sizes(sizes)
            .with_initiator_depth(config.initiator_depth().min(reads))
            .with_responder_resources(config.responder_resources().min(reads));
        self.queues.reserve_for(&config)?;
        let created = self.queues.qps.insert(self.id, |qp| {
            let mut record = QpRecord::new(self.arena, config, is_raw, self.capabilities)?;
            // This is how core learns which QP took a receive of a safe SRQ.
            let is_found_by_slot = !is_raw && config.srq().is_some();
            let context = if is_found_by_slot { qp.index() as u64 } else { config.context() };
            record.qpn = self.provider.create_qp(qp, &config.with_context(context))?;
            Ok(record)
        });
        match created {
            Ok(_) => self.count_user(&config, 1),
            Err(_) => self.queues.release_for(&config),
        }
        created
    }

    fn check_type(&self, config: &QpConfig) -> Result<()> {
        let qp_type = config.qp_type();
        let needs = match qp_type {
            QpType::Rc => Capabilities::empty(),
            QpType::Uc => Capabilities::UC,
            QpType::Ud => Capabilities::UD,
            QpType::RawEthernet => Capabilities::RAW_ETHERNET,
            QpType::Smi => Capabilities::SMI_QP,
            QpType::Gsi => Capabilities::GSI_QP,
            QpType::Rd => return Err(Error::new(Status::NotSupported, "reliable datagram")),
            QpType::Unknown => return Err(Error::new(Status::InvalidParameter, "qp_type")),
        };
        self.require(needs, "qp_type")?;
        let suits_pd = self.pd(config.pd())?.config.is_special() || !qp_type.is_special();
        ensure(suits_pd, Status::InvalidParameterMix, "a special QP needs a special PD")?;
        let suits_srq = config.srq().is_none() || qp_type.is_connected() || qp_type == QpType::Ud;
        ensure(suits_srq, Status::InvalidParameterMix, "a QP of this type cannot have an SRQ")?;
        let is_allowed = qp_type != QpType::Gsi || self.clients.cm_role == Some(self.id);
        ensure(is_allowed, Status::AccessViolation, "QP 1 needs the connection manager's role")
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
        if let Some(Ok(record)) = config.srq().map(|srq| self.queues.srqs.get_mut(srq)) {
            record.users = record.users.saturating_add_signed(change);
        }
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

    /// What a QP was created with, and its sizes and context word as they are now.
    pub fn qp_config(&self, qp: Qp) -> Result<QpConfig> {
        self.qp(qp).map(|record| record.config)
    }

    /// Sets a QP's [context word](QpConfig::context). Raw completions that are already in a CQ may
    /// carry either.
    pub fn set_qp_context(&mut self, qp: Qp, context: u64) -> Result<()> {
        self.qp(qp)?.ensure_attached()?;
        if self.qp(qp)?.is_raw {
            // SAFETY: core finds nothing by a raw QP's word.
            unsafe { self.provider.set_qp_context(qp, context) }?;
        }
        self.queues
            .qps
            .get_mut(qp)
            .map(|record| record.config = record.config.with_context(context))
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
    /// `NotSupported` if an attribute needs a capability that the device lacks. The error names the
    /// attribute. `BufferOverflow` for sizes that would not hold the QP's requests.
    #[inline(always)]
    pub fn modify_qp(&mut self, qp: Qp, change: &QpAttr) -> Result<()> {
        // Inlined, so that these go where the mask is a constant.
        let mask = change.mask().bits();
        if mask & (QpMask::ALTERNATE_PATH.bits() | QpMask::MIGRATION_STATE.bits()) != 0 {
            Part::Migration.note_use();
        }
        if mask & QpMask::SIZES.bits() != 0 {
            Part::Resizing.note_use();
        }
        self.change_qp(qp, change)
    }

    fn change_qp(&mut self, qp: Qp, change: &QpAttr) -> Result<()> {
        let sizes = sizes_for(&self.qp(qp)?.config, change.sizes());
        self.ensure_open()?;
        self.hasten();
        if !(change.mask().contains(QpMask::SIZES) && Part::Resizing.is_used()) {
            return self.queues.modify(&mut self.provider, qp, change);
        }
        self.check_sizes(&sizes)?;
        self.queues.resize(&mut self.provider, self.arena, qp, &change.with_sizes(sizes))
    }

    /// Takes a datagram or raw Ethernet QP from `Reset` to `Rts` on `port`, with its first P_Key. A
    /// datagram QP then takes what is sent with `qkey`.
    ///
    /// # Errors
    ///
    /// `InvalidParameterMix` for a QP that needs a peer, and those of [`modify_qp`](Self::modify_qp).
    pub fn start_qp(&mut self, qp: Qp, port: Port, qkey: Qkey) -> Result<()> {
        let qp_type = self.qp(qp)?.config.qp_type();
        ensure(!qp_type.is_connected(), Status::InvalidParameterMix, "the QP needs a peer")?;
        self.ensure_open()?;
        self.hasten();
        self.queues.start(&mut self.provider, qp, port, qkey)
    }

    /// Destroys a QP. A safe QP's outstanding requests complete as `Flushed`, on their CQs.
    ///
    /// # Errors
    ///
    /// `Busy` if an endpoint is connecting or connected with it, it is attached to a multicast group,
    /// or it has an event that was not acknowledged.
    pub fn destroy_qp(&mut self, qp: Qp) -> Result<()> {
        let record = self.qp(qp)?;
        record.ensure_attached()?;
        ensure(!record.is_bound, Status::Busy, "an endpoint uses the QP")?;
        ensure(record.unacked_events == 0, Status::Busy, "the QP has an unacknowledged event")?;
        let is_attached = self.queues.attachments.any(|attachment| attachment.qp == qp);
        ensure(!is_attached, Status::Busy, "the QP is attached to a group")?;
        if !record.is_raw {
            // If it will not stop, its completions say so, and destroying it may still work.
            let _ = self.queues.stop(&mut self.provider, qp);
        }
        self.release_qp(qp)
    }

    /// Destroys a QP that is raw, or has been stopped.
    pub(super) fn release_qp(&mut self, qp: Qp) -> Result<()> {
        self.queues.qps.get(qp)?.ensure_attached()?;
        // SAFETY: core holds no more requests for it.
        unsafe { self.provider.destroy_qp(qp) }?;
        let record = self.queues.qps.remove(qp)?;
        self.queues.release_for(&record.config);
        self.count_user(&record.config, -1);
        self.purge_events(|kind| kind.qp() == Some(qp));
        Ok(())
    }

    #[inline]
    pub(super) fn qp(&self, qp: Qp) -> Result<&QpRecord> {
        self.queues.qps.get(self.own(qp)?)
    }

    #[inline]
    pub(super) fn poster(&mut self, qp: Qp, is_recv: bool) -> Result<Poster<'_, P>> {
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
    /// | `InvalidParameterMix` | A token or address handle is from another PD, the QP is raw or has no such operation, or the operation takes no immediate data. |
    /// | `InvalidParameter` | The message is above 2 GiB, a datagram is above the MTU, or an atomic's is not 8 bytes. |
    /// | `NotSupported` | The device lacks the capability for the operation. |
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
    /// A datagram's payload follows a 40-byte [prefix](crate::Grh::from_prefix), so leave room for both.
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
