//! What the provider is made of, and opening it.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::ptr::NonNull;
use std::sync::Arc;
use std::{fmt, io};

use bareverbs::{Capabilities, Capacity, DeviceAttr, Port, Result};

use super::capabilities::is_soft_roce;
use super::connections::Connections;
use super::context::Context;
use super::errno::created;
use super::ffi::*;
use super::limits;
use super::objects::{Slots, SrqRecord, WindowRecord};
use super::paths::Paths;
use super::presence::{self, Presence};
use super::umad::{self, Service};
use super::wakeup::{Pace, Source, Wakeup};

/// A device of Linux's, driven through libibverbs. From [`open`](super::open).
///
/// The first word of [`provider_data`](bareverbs::Device::provider_data) is the address of the
/// object's `ibv_context`, `ibv_pd`, `ibv_cq`, `ibv_qp`, `ibv_srq` or `ibv_ah`.
pub struct RdmaCore {
    pub(super) attr: DeviceAttr,
    pub(super) paths: Paths,
    pub(super) pds: Slots<NonNull<ibv_pd>>,
    pub(super) regions: Slots<NonNull<ibv_mr>>,
    pub(super) srqs: Slots<SrqRecord>,
    pub(super) mws: Slots<WindowRecord>,
    pub(super) events: Wakeup,
    pub(super) pace: Pace,
    pub(super) presence: Presence,
    pub(super) node_watcher: Option<OwnedFd>,
    /// There are none without librdmacm.
    pub(super) connections: Option<Connections>,
    /// There are none without libibumad and the kernel's `ib_umad`.
    pub(super) agents: Option<Service>,
    pub(super) channel: Channel,
    /// Last, since it must outlive the rest.
    pub(super) context: Arc<Context>,
}

// SAFETY: rdma-core's objects belong to no thread. They, and every share in one, are reached only
// through this value.
unsafe impl Send for RdmaCore {}

impl RdmaCore {
    pub(super) fn open(name: &str, capacity: &Capacity) -> io::Result<Self> {
        let context = Arc::new(Context::open(name)?);
        let attr = limits::device_attr(&context, capacity)?;
        let (events, channel) = (Wakeup::new()?, Channel::new(&context)?);
        events.watch(context.async_fd(), Source::Async)?;
        events.watch(&channel, Source::Completions)?;
        let node_watcher = presence::watch_node(&context)
            .and_then(|watcher| events.watch(&watcher, Source::DeviceNode).map(|()| watcher))
            .inspect_err(|error| log::warn!("{name} may be unplugged unnoticed: {error}"));
        let connections = Connections::open(Arc::clone(&context), attr.port_count())
            .and_then(|opened| events.watch(&opened, Source::Connections).map(|()| opened))
            .inspect_err(|error| log::warn!("{name} cannot listen or connect: {error}"));
        let agents = umad::issm_path(name, Port::FIRST)
            .and_then(|_| Service::new(name))
            .and_then(|opened| events.watch(&opened, Source::Mads).map(|()| opened))
            .inspect_err(|error| log::info!("{name} has no agents: {error}"));
        let mut capabilities = attr.capabilities();
        capabilities.set(Capabilities::CONNECTIONS, connections.is_ok());
        capabilities.set(Capabilities::MANAGEMENT, agents.is_ok());
        Ok(Self {
            attr: attr.with_capabilities(capabilities),
            paths: Paths::new(Arc::clone(&context), is_soft_roce(&attr), events.alarm()),
            pds: Slots::new(),
            regions: Slots::new(),
            srqs: Slots::new(),
            mws: Slots::new(),
            events,
            pace: Pace::default(),
            presence: Presence::Present,
            node_watcher: node_watcher.ok(),
            connections: connections.ok(),
            agents: agents.ok(),
            channel,
            context,
        })
    }
}

impl fmt::Debug for RdmaCore {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("RdmaCore").field("name", &self.context.name).finish_non_exhaustive()
    }
}

/// The completion channel that all CQs share.
pub(super) struct Channel {
    verbs: &'static Verbs,
    raw: NonNull<ibv_comp_channel>,
}

impl Channel {
    fn new(context: &Context) -> Result<Self> {
        let verbs = context.verbs;
        // SAFETY: the context is open.
        let raw = unsafe { (verbs.ibv_create_comp_channel)(context.as_ptr()) };
        Ok(Self { verbs, raw: created(raw, "completion channel")? })
    }

    pub(super) const fn as_ptr(&self) -> *mut ibv_comp_channel {
        self.raw.as_ptr()
    }
}

impl AsFd for Channel {
    fn as_fd(&self) -> BorrowedFd<'_> {
        // SAFETY: the channel keeps it open.
        unsafe { BorrowedFd::borrow_raw((*self.as_ptr()).fd) }
    }
}

impl Drop for Channel {
    fn drop(&mut self) {
        // SAFETY: its context is still open. It refuses if a CQ is left, and then only leaks.
        unsafe { (self.verbs.ibv_destroy_comp_channel)(self.as_ptr()) };
    }
}
