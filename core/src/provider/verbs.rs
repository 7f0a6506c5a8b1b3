//! The verbs that a driver carries out.

#![allow(unsafe_code)]

use core::net::IpAddr;

use super::{Connector, DataPath, LaneBox, MadService, Tenancy};
use crate::error::unsupported;
use crate::event::Notice;
use crate::mad::MAD_LEN;
use crate::mad::perf::{CounterMask, ExtendedCounters, PortCounters};
use crate::mapping::Location;
use crate::request::Keys;
use crate::{
    AddressVector, Ah, Cq, DeviceAttr, DeviceChange, Gid, Guid, Instant, Lid, MadAddress, Mr, Mw,
    Pd, Pkey, Port, PortAttr, PortChange, Qp, QpAttr, QpConfig, QpState, Qpn, RegionAttr, Result,
    Rkey, Srq, SrqAttr, WindowAttr, WindowType,
};

/// What [`Device::provider_data`](crate::Device::provider_data) is asked about.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum Object {
    /// The device itself.
    Device,
    /// A protection domain.
    Pd(Pd),
    /// A completion queue.
    Cq(Cq),
    /// A queue pair.
    Qp(Qp),
    /// A shared receive queue.
    Srq(Srq),
    /// An address handle.
    Ah(Ah),
}

/// Words that a provider keeps for an object, such as the addresses of its ring and its doorbell.
/// The provider's documentation says what each means. Those that it does not use are 0.
pub type ProviderData = [u64; 8];

/// An RDMA adapter, as a [`Device`](crate::Device) drives it. A method that fails changes nothing.
///
/// # Safety
///
/// Beyond the duties of [`DataPath`], an implementation must:
///
/// - touch only registered memory, and let a peer do only what the region's access or a window
///   bound to it allows;
/// - let no request invalidate the key of a region;
/// - never start a request of a QP in `Sqe`, then or later;
/// - keep the promises of [`reregister`](Self::reregister), [`deregister`](Self::deregister),
///   [`stop_qp`](Self::stop_qp) and [`destroy_srq`](Self::destroy_srq) whenever they succeed;
/// - free, unmap and reuse nothing that a [`LanePath`](super::LanePath) can reach until it is
///   attached again, even if the device fails or the provider is dropped;
/// - offer nothing through `&self` or its safe methods that breaks any of this, whatever handles they
///   are given, and keep to it after a panic in code that it calls, such as a link's.
pub unsafe trait Provider: DataPath {
    /// The device's identity and limits. The limits do not change.
    fn query_device(&self) -> Result<DeviceAttr>;

    /// A port's state and limits.
    fn query_port(&self, port: Port) -> Result<PortAttr>;

    /// An entry of a port's GID table: [`Gid::ZERO`] if it is empty.
    fn query_gid(&self, port: Port, index: u32) -> Result<Gid>;

    /// An entry of a port's P_Key table.
    fn query_pkey(&self, port: Port, index: u16) -> Result<Pkey>;

    /// Does a bounded amount of work and reports what happened. Gives the time at which it next
    /// needs a call even if nothing arrives: `now` or earlier if work is left.
    fn poll(&mut self, now: Instant, notify: &mut dyn FnMut(Notice)) -> Option<Instant>;

    /// The caller is about to sleep, so a completion on any CQ that is not armed must raise an
    /// interrupt too, though no notice. Gives `true` if one may have come before that took effect.
    /// The default suits a provider that completes requests only inside its own methods.
    fn prepare_sleep(&mut self) -> bool {
        false
    }

    /// Applies the fields of `change` that its mask names.
    fn modify_device(&mut self, change: &DeviceChange) -> Result<()> {
        let _ = change;
        unsupported("modify_device")
    }

    /// Changes a port.
    fn modify_port(&mut self, port: Port, change: &PortChange) -> Result<()> {
        let _ = (port, change);
        unsupported("modify_port")
    }

    /// A port's GUID. By default it is the low half of the port's first GID.
    fn port_guid(&self, port: Port) -> Result<Guid> {
        self.query_gid(port, 0).map(Gid::guid)
    }

    /// Sets an entry of a port's P_Key table, also for the QPs that have it.
    fn set_pkey(&mut self, port: Port, index: u16, pkey: Pkey) -> Result<()> {
        let _ = (port, index, pkey);
        unsupported("setting a P_Key")
    }

    /// A port's errors, and its traffic. The local agent fills in which port they are of, and the
    /// narrow counts of words and packets.
    fn port_counters(&self, port: Port) -> Result<(PortCounters, ExtendedCounters)> {
        let _ = port;
        unsupported("port counters")
    }

    /// Has some of a port's counters start again from 0, in both widths.
    fn reset_port_counters(&mut self, port: Port, which: CounterMask) -> Result<()> {
        let _ = (port, which);
        unsupported("resetting port counters")
    }

    /// What a caller needs to drive an object directly.
    fn provider_data(&self, object: Object) -> Result<ProviderData> {
        let _ = object;
        unsupported("provider_data")
    }

    /// All of a port's changes have been read. A provider whose notifications fire once asks for
    /// the next one here.
    fn arm_port(&mut self, port: Port) {
        let _ = port;
    }

    /// A number that a peer cannot predict.
    fn random(&mut self) -> u32;

    /// Creates a protection domain.
    fn create_pd(&mut self, pd: Pd) -> Result<()>;

    /// Destroys a protection domain.
    ///
    /// # Safety
    ///
    /// Nothing is left in it.
    unsafe fn destroy_pd(&mut self, pd: Pd) -> Result<()>;

    /// Registers the bytes at `location`, with the PD, address, length and access of `attr`.
    ///
    /// # Safety
    ///
    /// Until it is deregistered, the memory stays valid for that access, and nothing conflicts with
    /// what it lets peers do.
    unsafe fn register(
        &mut self,
        mr: Mr,
        location: Location<'_>,
        attr: &RegionAttr,
    ) -> Result<Keys>;

    /// Registers a region anew, with new keys. `location` is the region itself if its memory stays.
    /// Once this has succeeded, nothing reaches the memory through the old keys or a window. If it
    /// fails, the region is as it was.
    ///
    /// If `attr` has the region's present keys and not zeros, it may keep them instead.
    ///
    /// # Errors
    ///
    /// `Busy` while a window is bound to it. `Timeout`, and no other, says that the device may reach
    /// `location` all the same: memory that the region did not have is then kept for good.
    ///
    /// # Safety
    ///
    /// As for [`register`](Self::register), and no request uses the region.
    unsafe fn reregister(
        &mut self,
        mr: Mr,
        location: Location<'_>,
        attr: &RegionAttr,
    ) -> Result<Keys>;

    /// Ends a registration. Once this has succeeded, nothing reaches the memory through it or a
    /// window.
    ///
    /// # Errors
    ///
    /// `Busy` while a window is bound to it.
    ///
    /// # Safety
    ///
    /// Nothing relies on the region's keys any more: they may be given out again.
    unsafe fn deregister(&mut self, mr: Mr) -> Result<()>;

    /// Creates a completion queue with room for at least `depth` entries.
    fn create_cq(&mut self, cq: Cq, depth: u32) -> Result<()>;

    /// Gives a completion queue room for at least `depth` entries, and keeps those that it has.
    ///
    /// # Errors
    ///
    /// `BufferOverflow` if it has more.
    ///
    /// # Safety
    ///
    /// Whoever relies on its not overflowing has no more than `depth` requests for it.
    unsafe fn resize_cq(&mut self, cq: Cq, depth: u32) -> Result<()> {
        let _ = (cq, depth);
        unsupported("resizing a CQ")
    }

    /// Destroys a completion queue.
    ///
    /// # Safety
    ///
    /// No QP uses it.
    unsafe fn destroy_cq(&mut self, cq: Cq) -> Result<()>;

    /// Creates a QP in the reset state, with at least the sizes asked for, and gives its number.
    fn create_qp(&mut self, qp: Qp, config: &QpConfig) -> Result<Qpn>;

    /// Applies the fields of `change` that its mask names.
    ///
    /// # Errors
    ///
    /// `BufferOverflow` if the queues hold requests that new sizes would not.
    ///
    /// # Safety
    ///
    /// The transition table allows the change. A reset discards requests without completing them.
    unsafe fn modify_qp(&mut self, qp: Qp, change: &QpAttr) -> Result<()>;

    /// A QP's attributes, with its state as it is now.
    fn query_qp(&self, qp: Qp) -> Result<QpAttr>;

    /// Moves a QP to the error state. Once this has succeeded, the device touches the memory of
    /// none of its requests. Their flush completions may come late, or never.
    ///
    /// # Safety
    ///
    /// The caller is the QP's owner: its requests are abandoned.
    unsafe fn stop_qp(&mut self, qp: Qp) -> Result<()> {
        // SAFETY: every state may move to `Error`.
        unsafe { self.modify_qp(qp, &QpAttr::to(QpState::Error)) }
    }

    /// Destroys a QP.
    ///
    /// # Safety
    ///
    /// Its requests are discarded without completing.
    unsafe fn destroy_qp(&mut self, qp: Qp) -> Result<()>;

    /// Sets the word that a QP's completions carry from now on.
    ///
    /// # Safety
    ///
    /// The caller is the QP's owner, who may find its requests by that word.
    unsafe fn set_qp_context(&mut self, qp: Qp, context: u64) -> Result<()> {
        let _ = (qp, context);
        unsupported("set_qp_context")
    }

    /// Moves the rings of `cq` and of `qps`, which are all of its QPs, into a data path of their own.
    /// That can send with `ahs`, which stay usable here too.
    ///
    /// Until [`attach_lane`](Self::attach_lane), the only methods that are called with these handles
    /// are [`query_qp`](Self::query_qp), [`fail_qp`](Self::fail_qp),
    /// [`provider_data`](Self::provider_data) and the two for multicast. [`poll`](Self::poll) still
    /// reports their events. The address handles are neither changed nor destroyed.
    ///
    /// # Errors
    ///
    /// `Pending` if it should be asked again after a poll.
    ///
    /// # Safety
    ///
    /// Each QP has only this CQ and no SRQ, is no special one, and has no staged request. The caller
    /// keeps to the above.
    unsafe fn detach_lane(&mut self, cq: Cq, qps: &[Qp], ahs: &[Ah]) -> Result<LaneBox> {
        let _ = (cq, qps, ahs);
        unsupported("lanes")
    }

    /// Takes a lane's rings back, also if the device has failed or gone. Each QP that has failed
    /// meanwhile gets [`stop_qp`](Self::stop_qp) next.
    ///
    /// # Safety
    ///
    /// `lane` is what this provider's [`detach_lane`](Self::detach_lane) gave for `cq`, and has no
    /// staged request.
    unsafe fn attach_lane(&mut self, cq: Cq, lane: LaneBox) {
        let _ = (cq, lane);
    }

    /// Moves a QP that is in a lane from any state to the error state, and touches none of its rings:
    /// another core may be posting. The device flushes its requests to the lane.
    fn fail_qp(&mut self, qp: Qp) -> Result<()> {
        let _ = qp;
        unsupported("lanes")
    }

    /// Has a datagram QP receive a multicast group, to which it is not attached.
    fn attach_multicast(&mut self, qp: Qp, group: Gid, lid: Lid) -> Result<()> {
        let _ = (qp, group, lid);
        unsupported("multicast")
    }

    /// Undoes [`attach_multicast`](Self::attach_multicast).
    fn detach_multicast(&mut self, qp: Qp, group: Gid, lid: Lid) -> Result<()> {
        let _ = (qp, group, lid);
        unsupported("multicast")
    }

    /// Creates an address handle.
    fn create_ah(&mut self, ah: Ah, pd: Pd, path: &AddressVector) -> Result<()> {
        let _ = (ah, pd, path);
        unsupported("address handles")
    }

    /// Gives an address handle another path. Requests that are already posted may take either.
    fn modify_ah(&mut self, ah: Ah, path: &AddressVector) -> Result<()> {
        let _ = (ah, path);
        unsupported("address handles")
    }

    /// Destroys an address handle. Requests that are posted with it may still go, or may fail.
    fn destroy_ah(&mut self, ah: Ah) -> Result<()> {
        let _ = ah;
        unsupported("address handles")
    }

    /// Creates a shared receive queue with at least the sizes asked for, and with its limit set.
    fn create_srq(&mut self, srq: Srq, pd: Pd, attr: &SrqAttr) -> Result<()> {
        let _ = (srq, pd, attr);
        unsupported("SRQs")
    }

    /// Gives a shared receive queue room for at least `depth` receives, and keeps those that it has.
    ///
    /// # Errors
    ///
    /// `BufferOverflow` if it has more.
    fn resize_srq(&mut self, srq: Srq, depth: u32) -> Result<()> {
        let _ = (srq, depth);
        unsupported("resizing an SRQ")
    }

    /// Sets a shared receive queue's [limit](SrqAttr::limit).
    fn arm_srq(&mut self, srq: Srq, limit: u32) -> Result<()> {
        let _ = (srq, limit);
        unsupported("SRQs")
    }

    /// A shared receive queue's attributes, with its limit as it is now.
    fn query_srq(&self, srq: Srq) -> Result<SrqAttr> {
        let _ = srq;
        unsupported("SRQs")
    }

    /// Destroys a shared receive queue. Once this has succeeded, the device touches the memory of
    /// none of its requests.
    ///
    /// # Safety
    ///
    /// No QP uses it. Its requests are discarded without completing.
    unsafe fn destroy_srq(&mut self, srq: Srq) -> Result<()> {
        let _ = srq;
        unsupported("SRQs")
    }

    /// Creates a memory window that is bound to nothing, and gives its first key.
    fn create_window(&mut self, mw: Mw, pd: Pd, window_type: WindowType) -> Result<Rkey> {
        let _ = (mw, pd, window_type);
        unsupported("memory windows")
    }

    /// A memory window, as the binds and invalidations so far have left it.
    fn query_window(&self, mw: Mw) -> Result<WindowAttr> {
        let _ = mw;
        unsupported("memory windows")
    }

    /// A key for a window's next bind, whose [tag](Rkey::next_tag) core replaces. Most devices fix
    /// the rest of it when the window is created. One that does not draws it afresh, so that a peer
    /// cannot guess it from an earlier key.
    fn next_window_key(&mut self, mw: Mw) -> Result<Rkey> {
        self.query_window(mw).map(|attr| attr.rkey())
    }

    /// Destroys a memory window, bound or not. A bind that is posted for it fails.
    fn destroy_window(&mut self, mw: Mw) -> Result<()> {
        let _ = mw;
        unsupported("memory windows")
    }

    /// The address to reach `peer` from, if the provider knows of subnets and routes. Otherwise
    /// connections start from the first address of the peer's family.
    fn source_for(&self, peer: IpAddr) -> Option<Gid> {
        let _ = peer;
        None
    }

    /// What the device's own connection manager and agents must ask, if other devices have the same
    /// address. Whether there is one never changes.
    #[inline]
    fn tenancy(&mut self) -> Option<&mut dyn Tenancy> {
        None
    }

    /// The provider's own connection manager. Without one, the device runs its own over
    /// [`send_mad`](Self::send_mad) and [`recv_mad`](Self::recv_mad). The answer never changes.
    #[inline]
    fn connector(&mut self) -> Option<&mut dyn Connector> {
        None
    }

    /// The provider's own agents. Without them, the device runs its own over
    /// [`send_mad`](Self::send_mad) and [`recv_mad`](Self::recv_mad). The answer never changes.
    #[inline]
    fn mad_service(&mut self) -> Option<&mut dyn MadService> {
        None
    }

    /// Sends a management datagram from QP 1, or an SMP from QP 0 of an InfiniBand port. Like any
    /// datagram it may be lost.
    ///
    /// # Errors
    ///
    /// `Pending` if it should be offered again shortly, and `HostUnreachable` if the peer's link
    /// address cannot be found.
    fn send_mad(&mut self, to: &MadAddress, mad: &[u8; MAD_LEN]) -> Result<()> {
        let _ = (to, mad);
        unsupported("management datagrams")
    }

    /// Takes the oldest management datagram that QP 1 received, and gives the way back to its sender.
    fn recv_mad(&mut self, mad: &mut [u8; MAD_LEN]) -> Option<MadAddress> {
        let _ = mad;
        None
    }
}

/// A provider with things of its own for programs to reach through
/// [`Device::view`](crate::Device::view), such as counters or its link.
///
/// # Safety
///
/// Nothing that safe code does with the view may break the duties of [`Provider`]. In particular it
/// must not lend the provider mutably, since that could be swapped for another.
pub unsafe trait View: Provider {
    /// What programs get.
    type View<'a>
    where
        Self: 'a;

    /// Lends the view.
    fn view(&mut self) -> Self::View<'_>;
}

/// A number to make an id from: unpredictable, but for the byte that leads back to this tenant.
pub(crate) fn random_id<P: Provider + ?Sized>(provider: &mut P) -> u32 {
    let [top, a, b, c] = provider.random().to_be_bytes();
    u32::from_be_bytes([provider.tenancy().map_or(top, |tenancy| tenancy.number()), a, b, c])
}
