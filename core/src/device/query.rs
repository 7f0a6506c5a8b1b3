//! Asking about a device and its ports, and changing them.

use super::Device;
use crate::error::ensure;
use crate::provider::{Object, ProviderData, View};
use crate::{
    Capabilities, DeviceAddress, DeviceAttr, DeviceChange, DeviceMask, Gid, Pkey, Port, PortAttr,
    PortChange, PortMask, Provider, Psn, Result, Status, ports,
};

impl<P: Provider + ?Sized> Device<P> {
    /// The device's identity, and its limits as lowered by the [`Capacity`](crate::Capacity) that
    /// it was opened with.
    pub fn query_device(&self) -> Result<DeviceAttr> {
        let limits = &self.limits;
        let attr = self.provider.query_device()?;
        Ok(attr
            .with_max_srqs(limits.srqs())
            .with_max_srq_depth(attr.max_srq_depth().min(limits.queue_depth()))
            .with_max_srq_segments(attr.max_srq_segments().min(limits.segments()))
            .with_max_address_handles(limits.address_handles())
            .with_max_windows(limits.windows())
            .with_max_multicast_attachments(limits.attachments())
            .with_max_multicast_groups(attr.max_multicast_groups().min(limits.attachments()))
            .with_max_qps_per_group(attr.max_qps_per_group().min(limits.attachments()))
            .with_max_pds(limits.pds())
            .with_max_regions(limits.regions())
            .with_max_cqs(limits.cqs())
            .with_max_cq_depth(limits.cq_depth())
            .with_max_qps(limits.qps())
            .with_max_queue_depth(limits.queue_depth())
            .with_max_segments(limits.segments())
            .with_max_inline(limits.inline_bytes())
            .with_max_initiator_depth(limits.reads())
            .with_max_responder_resources(limits.reads()))
    }

    /// A port's state and limits.
    ///
    /// # Errors
    ///
    /// `InvalidParameter` if there is no such port.
    pub fn query_port(&self, port: Port) -> Result<PortAttr> {
        ports::check_port(&self.provider, port)?;
        self.provider.query_port(port)
    }

    /// An entry of a port's GID table, or [`Gid::ZERO`] if it is empty.
    ///
    /// # Errors
    ///
    /// `InvalidParameter` if there is no such port or entry.
    pub fn query_gid(&self, port: Port, index: u32) -> Result<Gid> {
        ensure(index < self.query_port(port)?.gid_table_len(), Status::InvalidParameter, "index")?;
        self.provider.query_gid(port, index)
    }

    /// An entry of a port's P_Key table.
    ///
    /// # Errors
    ///
    /// `InvalidParameter` if there is no such port or entry.
    pub fn query_pkey(&self, port: Port, index: u16) -> Result<Pkey> {
        ensure(index < self.query_port(port)?.pkey_table_len(), Status::InvalidParameter, "index")?;
        self.provider.query_pkey(port, index)
    }

    /// A first PSN that cannot be guessed, for a QP that is connected by hand.
    pub fn random_psn(&mut self) -> Psn {
        Psn::new(self.provider.random())
    }

    /// What this kind of provider offers beyond verbs, such as counters or its link.
    pub fn view(&mut self) -> P::View<'_>
    where
        P: View,
    {
        self.provider.view()
    }

    /// Every GID that a port has.
    pub fn addresses(&self) -> impl Iterator<Item = DeviceAddress> {
        let device = self.provider.query_device().unwrap_or(DeviceAttr::ZERO).node_guid();
        ports::addresses(&self.provider).map(move |(port, gid)| {
            let pkey = self.provider.query_pkey(port, 0).unwrap_or(Pkey::DEFAULT);
            DeviceAddress::ZERO.with_gid(gid).with_node_guid(device).with_port(port).with_pkey(pkey)
        })
    }

    /// Changes the device, for all of its clients.
    ///
    /// # Errors
    ///
    /// `NotSupported` without [`Capabilities::MODIFY_DEVICE`], and `InvalidParameter` for unknown
    /// bits in the mask.
    pub fn modify_device(&mut self, change: &DeviceChange) -> Result<()> {
        self.ensure_open()?;
        ensure(DeviceMask::all().contains(change.mask()), Status::InvalidParameter, "mask")?;
        self.provider.modify_device(change)
    }

    /// Changes a port, for all of the device's clients.
    ///
    /// # Errors
    ///
    /// `NotSupported` without [`Capabilities::MODIFY_PORT`] or the capability that a field needs,
    /// `InvalidParameter` if there is no such port or the mask has unknown bits, and
    /// `InvalidParameterMix` if a capability bit is both set and cleared.
    pub fn modify_port(&mut self, port: Port, change: &PortChange) -> Result<()> {
        self.ensure_open()?;
        ports::check_port(&self.provider, port)?;
        ensure(PortMask::all().contains(change.mask()), Status::InvalidParameter, "mask")?;
        let clashes = change.set_capabilities().intersects(change.clear_capabilities());
        ensure(!clashes, Status::InvalidParameterMix, "a capability is both set and cleared")?;
        for (field, needs, subject) in [
            (PortMask::SHUT_DOWN, Capabilities::SHUTDOWN_PORT, "is_shut_down"),
            (PortMask::INIT_TYPE, Capabilities::INIT_TYPE, "init_type"),
        ] {
            if change.mask().contains(field) {
                self.require(needs, subject)?;
            }
        }
        self.hasten();
        self.provider.modify_port(port, change)
    }

    /// What the provider keeps for an object, for a caller that drives it directly.
    ///
    /// # Errors
    ///
    /// `NotSupported` without [`Capabilities::PROVIDER_DATA`].
    pub fn provider_data(&self, object: Object) -> Result<ProviderData> {
        match object {
            Object::Device => {}
            Object::Pd(pd) => _ = self.pds.get(self.own(pd)?)?,
            Object::Cq(cq) => _ = self.cq(cq)?,
            Object::Qp(qp) => _ = self.qp(qp)?,
            Object::Srq(srq) => _ = self.srq(srq)?,
            Object::Ah(ah) => _ = self.query_ah(ah)?,
        }
        self.provider.provider_data(object)
    }

    pub(super) fn require(&self, capability: Capabilities, subject: &'static str) -> Result<()> {
        ensure(self.capabilities.contains(capability), Status::NotSupported, subject)
    }
}
