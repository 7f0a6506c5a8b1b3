//! What a device is made of; opening, querying and running it.

use core::fmt;

use crate::buffer::Region;
use crate::cm::{Context, Manager};
use crate::error::ensure;
use crate::event::{EventQueue, MAX_PORTS, Notice, Waiter};
use crate::handle::DeviceId;
use crate::provider::View;
use crate::queues::Queues;
use crate::request::MAX_SEGMENTS;
use crate::storage::{Counted, Table};
use crate::{
    Arena, Capacity, DeviceAttr, Gid, Instant, Mr, Pd, Pkey, Port, PortAttr, PortChanges, Provider,
    Psn, Result, Status, ports,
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
    pub(super) id: DeviceId,
    pub(super) arena: Arena,
    /// The caller's capacity, lowered to what the provider can do.
    pub(super) limits: Capacity,
    pub(super) pds: Table<Pd, PdRecord>,
    pub(super) regions: Table<Mr, RegionRecord>,
    pub(super) queues: Queues,
    pub(super) cm: Manager,
    pub(super) events: EventQueue,
    pub(crate) waiter: Waiter,
    pub(super) deadline: Option<Instant>,
    pub(super) closed: bool,
    pub(super) provider: P,
}

pub(super) struct PdRecord {
    /// Its regions and QPs.
    pub(super) children: u32,
}

pub(super) struct RegionRecord {
    pub(super) pd: Pd,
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
            .saturating_add(Queues::bytes(self))
            .saturating_add(Manager::bytes(self))
            .saturating_add(self.buffer_bytes() as usize)
    }

    fn within(self, attr: &DeviceAttr) -> Self {
        let reads = attr.max_initiator_depth().min(attr.max_responder_resources());
        self.with_pds(self.pds().min(attr.max_pds()))
            .with_regions(self.regions().min(attr.max_regions()))
            .with_cqs(self.cqs().min(attr.max_cqs()))
            .with_cq_depth(self.cq_depth().min(attr.max_cq_depth()))
            .with_qps(self.qps().min(attr.max_qps()))
            .with_queue_depth(self.queue_depth().min(attr.max_queue_depth()))
            .with_segments(self.segments().min(attr.max_segments()))
            .with_inline_bytes(self.inline_bytes().min(attr.max_inline()))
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
        Ok(Self {
            id: DeviceId::unique()?,
            arena,
            limits,
            pds: Table::new(arena, limits.pds())?,
            regions: Table::new(arena, limits.regions())?,
            queues: Queues {
                cqs: Table::new(arena, limits.cqs())?,
                qps: Table::new(arena, limits.qps())?,
            },
            cm: Manager::new(arena, &limits, &attr)?,
            events: EventQueue::default(),
            waiter: Waiter::default(),
            deadline: Some(Instant::ZERO),
            closed: false,
            provider,
        })
    }
}

impl<P: Provider + ?Sized> Device<P> {
    /// Does a bounded amount of work: takes frames in, runs timers and sends frames out. `now` must
    /// never go back. Gives the new [`deadline`](Self::deadline).
    pub fn poll(&mut self, now: Instant) -> Option<Instant> {
        let Self { provider, queues, events, waiter, .. } = self;
        let (mut some_failed, mut all_failed) = (false, false);
        let deadline = provider.poll(now, &mut |notice| {
            match notice {
                Notice::PortChanged(_, changes) => {
                    all_failed |= changes.contains(PortChanges::FATAL)
                }
                Notice::Object(kind) if kind.fails_qp() => {
                    if let Some(record) = kind.qp().and_then(|qp| queues.qps.get_mut(qp).ok()) {
                        (record.failing, some_failed) = (true, true);
                    }
                }
                _ => {}
            }
            events.record(notice);
            waiter.wake();
        });
        if all_failed {
            self.stop_every_qp();
        } else if some_failed {
            for index in 0..queues.qps.capacity() {
                if let Some(qp) = queues.qps.handle_at(index) {
                    queues.stop_if_failing(provider, qp);
                }
            }
        }
        let (cm, mut context) = self.cm();
        self.deadline = Instant::earliest(deadline, cm.poll(&mut context, now));
        self.deadline
    }

    /// When [`poll`](Self::poll) next has work even if no frame arrives; `None` for never. Verbs
    /// that leave work for it bring this forward, so read it last thing before sleeping.
    #[inline]
    pub fn deadline(&self) -> Option<Instant> {
        self.deadline
    }

    /// The device's identity, and its limits as lowered by the [`Capacity`] that it was opened with.
    pub fn query_device(&self) -> Result<DeviceAttr> {
        let limits = &self.limits;
        Ok(self
            .provider
            .query_device()?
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

    /// Notes that a verb has left work for [`poll`](Self::poll).
    #[inline]
    pub(super) fn hasten(&mut self) {
        self.deadline = Some(Instant::ZERO);
    }

    pub(super) fn ensure_open(&self) -> Result<()> {
        ensure(!self.closed, Status::DeviceRemoved, "the device is closed")
    }

    pub(super) fn cm(&mut self) -> (&mut Manager, Context<'_, P>) {
        (
            &mut self.cm,
            Context { id: self.id, queues: &mut self.queues, provider: &mut self.provider },
        )
    }

    /// The completions of a QP that will not stop say so.
    pub(super) fn stop_every_qp(&mut self) {
        for index in 0..self.queues.qps.capacity() {
            if let Some(qp) = self.queues.qps.handle_at(index) {
                let _ = self.queues.stop(&mut self.provider, qp);
            }
        }
    }
}

impl<P: Provider + ?Sized> fmt::Debug for Device<P> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = self.provider.query_device().map(|attr| attr.name()).unwrap_or_default();
        out.debug_struct("Device").field("name", &name).finish_non_exhaustive()
    }
}
