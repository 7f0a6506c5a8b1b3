//! What a device is made of, and how one is opened.

use core::fmt;

use super::due::Calls;
use super::roster::Clients;
use crate::agents::Agents;
use crate::buffer::Region;
use crate::cm::{Context, Manager};
use crate::error::ensure;
use crate::event::MAX_PORTS;
use crate::handle::DeviceId;
use crate::queues::Queues;
use crate::request::MAX_SEGMENTS;
use crate::storage::{Counted, Table};
use crate::{
    Arena, Capabilities, Capacity, DeviceAttr, Instant, Mr, Mw, Pd, PdConfig, Provider, RegionAttr,
    Result, Rkey, Status,
};

/// An open RDMA device: every verb is one of its methods.
///
/// Nothing happens in the background. Call [`poll`](Self::poll) when a frame may have arrived and
/// when [`deadline`](Self::deadline) has come.
///
/// A `&mut Device<P>` or `Box<Device<P>>` coerces to one of `Device<dyn Provider>`, so write code
/// for every provider over `P: Provider + ?Sized`. A verb that fails changes nothing, and any verb
/// that takes a handle may fail with `InvalidHandle`.
pub struct Device<P: Provider + ?Sized = dyn Provider> {
    /// The id of the client whose verbs these are.
    pub(super) id: DeviceId,
    pub(super) arena: Arena,
    /// The caller's capacity, lowered to what the provider can do.
    pub(super) limits: Capacity,
    pub(super) capabilities: Capabilities,
    pub(super) pds: Table<Pd, PdRecord>,
    pub(super) regions: Table<Mr, RegionRecord>,
    pub(super) windows: Table<Mw, WindowRecord>,
    pub(super) queues: Queues,
    pub(super) cm: Manager,
    pub(super) agents: Agents,
    pub(super) clients: Clients,
    pub(super) calls: Calls,
    pub(super) deadline: Option<Instant>,
    pub(super) is_removed: bool,
    pub(super) provider: P,
}

pub(super) struct PdRecord {
    pub(super) config: PdConfig,
    /// Its regions, windows, QPs, SRQs and address handles.
    pub(super) children: u32,
    pub(super) address_handles: u32,
}

pub(super) struct WindowRecord {
    pub(super) pd: Pd,
    /// The key of the last bind that was posted.
    pub(super) rkey: Rkey,
}

pub(super) struct RegionRecord {
    pub(super) attr: RegionAttr,
    /// The device's share in the memory, kept until the provider has let go of it. A raw region
    /// has none.
    pub(super) region: Option<Counted<Region>>,
}

impl Capacity {
    /// The arena bytes with which a [`Device`] can have all of this at once, every queue at its
    /// largest. The provider needs its own on top; its crate has a function for the sum.
    pub const fn device_bytes(&self) -> usize {
        // Each allocated buffer is rounded up as a block of one byte would be, at worst.
        let per_region = Counted::<Region>::BYTES.saturating_add(Arena::bytes_for::<u8>(1));
        Arena::OVERHEAD
            .saturating_add(Table::<Pd, PdRecord>::bytes(self.pds()))
            .saturating_add(Table::<Mr, RegionRecord>::bytes(self.regions()))
            .saturating_add(per_region.saturating_mul(self.regions() as usize))
            .saturating_add(Table::<Mw, WindowRecord>::bytes(self.windows()))
            .saturating_add(Queues::bytes(self))
            .saturating_add(Manager::bytes(self))
            .saturating_add(Agents::bytes(self))
            .saturating_add(Clients::bytes(self))
            .saturating_add(Calls::bytes(self))
            .saturating_add(self.buffer_bytes() as usize)
    }

    fn within(self, attr: &DeviceAttr) -> Self {
        let reads = attr.max_initiator_depth().min(attr.max_responder_resources());
        let has_lanes = attr.capabilities().contains(Capabilities::LANES);
        self.with_lanes(if has_lanes { self.lanes() } else { 0 })
            .with_pds(self.pds().min(attr.max_pds()))
            .with_regions(self.regions().min(attr.max_regions()))
            .with_cqs(self.cqs().min(attr.max_cqs()))
            .with_cq_depth(self.cq_depth().min(attr.max_cq_depth()))
            .with_qps(self.qps().min(attr.max_qps()))
            .with_queue_depth(self.queue_depth().min(attr.max_queue_depth()))
            .with_segments(self.segments().min(attr.max_segments()))
            .with_inline_bytes(self.inline_bytes().min(attr.max_inline()))
            .with_srqs(self.srqs().min(attr.max_srqs()))
            .with_address_handles(self.address_handles().min(attr.max_address_handles()))
            .with_windows(self.windows().min(attr.max_windows()))
            .with_attachments(self.attachments().min(attr.max_multicast_attachments()))
            .with_reads(self.reads().min(reads))
    }
}

impl<P: Provider> Device<P> {
    /// Opens `provider`, with room for `capacity` or as much of it as the provider has.
    ///
    /// # Errors
    ///
    /// `NoMemory` if the arena cannot hold the tables, `InvalidParameter` for a capacity past its
    /// stated limits, and `NotSupported` for a device with more than 32 ports.
    pub fn new(provider: P, capacity: &Capacity, arena: Arena) -> Result<Self> {
        ensure(capacity.segments() as usize <= MAX_SEGMENTS, Status::InvalidParameter, "segments")?;
        ensure(capacity.reads() <= u8::MAX.into(), Status::InvalidParameter, "reads")?;
        let attr = provider.query_device()?;
        ensure(usize::from(attr.port_count()) <= MAX_PORTS, Status::NotSupported, "port_count")?;
        let limits = capacity.within(&attr);
        let clients = Clients::new(arena, &limits)?;
        Ok(Self {
            id: clients.current().id,
            capabilities: attr.capabilities(),
            arena,
            limits,
            pds: Table::new(arena, limits.pds())?,
            regions: Table::new(arena, limits.regions())?,
            windows: Table::new(arena, limits.windows())?,
            queues: Queues::new(arena, &limits)?,
            cm: Manager::new(arena, &limits, &attr)?,
            agents: Agents::new(arena, &limits)?,
            clients,
            calls: Calls::new(arena, &limits)?,
            deadline: Some(Instant::ZERO),
            is_removed: false,
            provider,
        })
    }
}

impl<P: Provider + ?Sized> Device<P> {
    pub(super) fn cm(&mut self) -> (&mut Manager, Context<'_, P>) {
        (
            &mut self.cm,
            Context { id: self.id, queues: &mut self.queues, provider: &mut self.provider },
        )
    }
}

impl<P: Provider + ?Sized> fmt::Debug for Device<P> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = self.provider.query_device().map(|attr| attr.name()).unwrap_or_default();
        out.debug_struct("Device").field("name", &name).finish_non_exhaustive()
    }
}
