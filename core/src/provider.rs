//! What a driver implements, and the tools to build one with. Programs need none of it but the name
//! [`Provider`].
//!
//! A [`Device`](crate::Device) checks handles, counts children, applies the QP transition table and
//! validates attributes and requests before it calls its provider. It also chooses each object's
//! handle, whose `index` is below the limit in [`Provider::query_device`], so a provider keeps its
//! objects in plain arrays.

#![allow(unsafe_code)]

use core::ptr::NonNull;

pub use crate::buffer::racy::{read_shared, write_shared};
pub use crate::cm::{ConnectionRequest, Connector, Progress};
pub use crate::event::Notice;
use crate::request::{Keys, PostError, RecvRequest, SendFlags, SendRequest};
pub use crate::storage::{Block, Timers};
use crate::{
    Access, Arm, Cq, DeviceAttr, DeviceChange, Error, Gid, Instant, MadAddress, Mr, Pd, Pkey, Port,
    PortAttr, PortChange, Qp, QpAttr, QpConfig, QpState, Qpn, Result, Status, WorkCompletion,
};

/// The bytes in a management datagram.
pub const MAD_LEN: usize = 256;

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
}

/// Words that a provider keeps for an object, such as the addresses of its ring and its doorbell.
/// The provider's documentation says what each means. Those that it does not use are 0.
pub type ProviderData = [u64; 8];

/// Posting and polling: the part of a [`Provider`] that touches only a CQ and its QPs.
///
/// # Safety
///
/// Safe code gets its buffers back on the strength of completions, so an implementation must:
///
/// - touch a request's memory only as its operation says, and not at all once the request, or a
///   later one of the same queue, has completed;
/// - complete each queue's requests in order, with their own `wr_id`, and give every failed request
///   a completion, signalled or not;
/// - keep nothing of a request that it refuses.
pub unsafe trait DataPath {
    /// Adds requests to the send queue, and rings the doorbell once. A QP in the error state takes
    /// them and flushes them.
    ///
    /// # Errors
    ///
    /// `NoMoreEntries` if the queue is full.
    ///
    /// # Safety
    ///
    /// Each request fits the QP's state and sizes. Until it completes or the QP has stopped, its
    /// memory stays registered, and nothing else makes an access that conflicts with it.
    unsafe fn post_send(&mut self, qp: Qp, requests: &[SendRequest<'_>]) -> Result<(), PostError>;

    /// Adds one request of a batch, which need not start before [`ring`](Self::ring). Whatever its
    /// flags say, it must complete, but the completion of a later request may stand in for its own.
    ///
    /// # Errors
    ///
    /// As for [`post_send`](Self::post_send).
    ///
    /// # Safety
    ///
    /// As for [`post_send`](Self::post_send).
    unsafe fn stage_send(&mut self, qp: Qp, request: &SendRequest<'_>) -> Result<()> {
        let signaled = request.with_flags(request.flags() | SendFlags::SIGNALED);
        // SAFETY: the caller's duties are the same.
        unsafe { self.post_send(qp, &[signaled]) }.map_err(|refused| refused.error())
    }

    /// Ends a batch: signals the last staged request and rings the doorbell.
    fn ring(&mut self, qp: Qp) {
        let _ = qp;
    }

    /// Adds requests to the receive queue.
    ///
    /// # Errors
    ///
    /// As for [`post_send`](Self::post_send).
    ///
    /// # Safety
    ///
    /// As for [`post_send`](Self::post_send).
    unsafe fn post_recv(&mut self, qp: Qp, requests: &[RecvRequest<'_>]) -> Result<(), PostError>;

    /// Moves the oldest completions to the start of `into`, and says how many.
    ///
    /// # Errors
    ///
    /// `BufferOverflow` if the CQ has overflowed and its remaining completions have been taken.
    fn poll_cq(&mut self, cq: Cq, into: &mut [WorkCompletion]) -> Result<usize>;

    /// Asks for one [`Notice::Completion`] when the CQ gets what `arm` names. Arming an armed CQ
    /// leaves it armed for whichever comes first.
    fn arm_cq(&mut self, cq: Cq, arm: Arm) -> Result<()> {
        let _ = (cq, arm);
        Err(Error::new(Status::NotSupported, "arming a CQ"))
    }
}

/// An RDMA adapter, as a [`Device`](crate::Device) drives it. A method that fails changes nothing.
///
/// # Safety
///
/// Beyond the duties of [`DataPath`], an implementation must:
///
/// - touch only registered memory, and let a peer do only what the region's access allows;
/// - keep the promises of [`reregister`](Self::reregister), [`deregister`](Self::deregister) and
///   [`stop_qp`](Self::stop_qp) whenever they succeed;
/// - offer nothing through `&self` that breaks any of this.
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
        Err(Error::new(Status::NotSupported, "modify_device"))
    }

    /// Changes a port.
    fn modify_port(&mut self, port: Port, change: &PortChange) -> Result<()> {
        let _ = (port, change);
        Err(Error::new(Status::NotSupported, "modify_port"))
    }

    /// What a caller needs to drive an object directly.
    fn provider_data(&self, object: Object) -> Result<ProviderData> {
        let _ = object;
        Err(Error::new(Status::NotSupported, "provider_data"))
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

    /// Registers `memory`. Requests and peers name its bytes by their addresses.
    ///
    /// # Safety
    ///
    /// Until it is deregistered, `memory` stays valid for `access`, and nothing conflicts with what
    /// `access` lets peers do.
    unsafe fn register(
        &mut self,
        mr: Mr,
        pd: Pd,
        memory: NonNull<[u8]>,
        access: Access,
    ) -> Result<Keys>;

    /// Changes a region's access and gives it new keys. Once this has succeeded, nothing reaches
    /// the memory through the old ones.
    ///
    /// # Safety
    ///
    /// As for [`register`](Self::register), and no request uses the region.
    unsafe fn reregister(&mut self, mr: Mr, access: Access) -> Result<Keys>;

    /// Ends a registration. Once this has succeeded, nothing reaches the memory through it.
    ///
    /// # Safety
    ///
    /// Nothing relies on the region's keys any more: they may be given out again.
    unsafe fn deregister(&mut self, mr: Mr) -> Result<()>;

    /// Creates a completion queue with room for at least `depth` entries.
    fn create_cq(&mut self, cq: Cq, depth: u32) -> Result<()>;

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

    /// The provider's own connection manager. Without one, the device runs its own over
    /// [`send_mad`](Self::send_mad) and [`recv_mad`](Self::recv_mad). The answer never changes.
    #[inline]
    fn connector(&mut self) -> Option<&mut dyn Connector> {
        None
    }

    /// Sends a management datagram from QP 1. Like any datagram it may be lost.
    ///
    /// # Errors
    ///
    /// `Pending` if it should be offered again shortly, and `HostUnreachable` if the peer's link
    /// address cannot be found.
    fn send_mad(&mut self, to: &MadAddress, mad: &[u8; MAD_LEN]) -> Result<()> {
        let _ = (to, mad);
        Err(Error::new(Status::NotSupported, "management datagrams"))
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
