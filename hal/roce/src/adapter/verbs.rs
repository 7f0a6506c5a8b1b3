//! The adapter as a provider.

#![allow(unsafe_code)]

use core::ptr::NonNull;

use bareverbs::provider::{DataPath, MAD_LEN, Notice, View};
use bareverbs::raw::{Keys, PostError, RecvRequest, SendRequest};
use bareverbs::{
    Access, Arm, Capabilities, Cq, DeviceAttr, DeviceChange, DeviceMask, Gid, Instant, MadAddress,
    Mr, Pd, Pkey, Port, PortAttr, PortChange, Provider, Qp, QpAttr, QpConfig, Qpn, Result, Text,
    WorkCompletion,
};
use bareverbs_hal::Link;

use super::state::{Adapter, AdapterView, Engine};
use crate::memory::ATOMICITY;
use crate::rc::RcQp;

/// An acknowledgement goes out in the poll that brings its request, so this is a guess at how often
/// programs poll: 4.096 µs × 2¹², or 17 ms.
const ACK_DELAY: u8 = 12;

#[inline]
fn post_each<R>(requests: &[R], mut post: impl FnMut(&R) -> Result<()>) -> Result<(), PostError> {
    requests.iter().enumerate().try_for_each(|(index, request)| {
        post(request).map_err(|error| PostError::new(index, error))
    })
}

// SAFETY: a request's memory is touched only while the request is in its queue, and it leaves the
// queue before it completes. Queues complete in order, and flush every request on a failure.
unsafe impl<L: Link> DataPath for Adapter<L> {
    #[inline]
    unsafe fn post_send(&mut self, qp: Qp, requests: &[SendRequest<'_>]) -> Result<(), PostError> {
        self.ring(qp);
        let Engine { qps, env, .. } = &mut self.engine;
        post_each(requests, |request| qps.get_mut(qp)?.post_send(request, false, &mut env.cqs))
    }

    #[inline]
    unsafe fn stage_send(&mut self, qp: Qp, request: &SendRequest<'_>) -> Result<()> {
        self.engine.qps.get_mut(qp)?.post_send(request, true, &mut self.engine.env.cqs)
    }

    #[inline]
    fn ring(&mut self, qp: Qp) {
        self.engine.schedule.requesters.push(qp.index());
    }

    #[inline]
    unsafe fn post_recv(&mut self, qp: Qp, requests: &[RecvRequest<'_>]) -> Result<(), PostError> {
        let Engine { qps, env, .. } = &mut self.engine;
        post_each(requests, |request| qps.get_mut(qp)?.post_recv(request, &mut env.cqs))
    }

    #[inline]
    fn poll_cq(&mut self, cq: Cq, into: &mut [WorkCompletion]) -> Result<usize> {
        self.engine.env.cqs.poll(cq, into)
    }

    fn arm_cq(&mut self, cq: Cq, arm: Arm) -> Result<()> {
        self.engine.env.cqs.arm(cq, arm)
    }
}

// SAFETY: all memory is reached through `Regions`, which checks key, PD, access and bounds for every
// packet. Nothing runs between calls, so what has been revoked or stopped is so at once.
unsafe impl<L: Link> Provider for Adapter<L> {
    fn query_device(&self) -> Result<DeviceAttr> {
        let (capacity, guid) = (&self.config.capacity, self.engine.port.guid());
        let capabilities = Capabilities::BAD_PKEY_COUNTER
            | Capabilities::BAD_QKEY_COUNTER
            | Capabilities::CURRENT_QP_STATE
            | Capabilities::PORT_ACTIVE_EVENT
            | Capabilities::SYSTEM_IMAGE_GUID
            | Capabilities::RNR_NAK
            | Capabilities::SHUTDOWN_PORT
            | Capabilities::NOTIFY_AFTER_N
            | Capabilities::MODIFY_DEVICE
            | Capabilities::MODIFY_PORT
            | Capabilities::CONNECTIONS;
        Ok(DeviceAttr::ZERO
            .with_name(self.config.name.unwrap_or_default())
            .with_firmware_version(Text::new(env!("CARGO_PKG_VERSION")).unwrap_or_default())
            .with_node_guid(guid)
            .with_system_image_guid(self.system_image_guid)
            .with_description(self.description)
            .with_capabilities(capabilities)
            .with_page_sizes(u64::MAX << 12)
            .with_max_region_size(isize::MAX.unsigned_abs() as u64)
            .with_max_pds(capacity.pds())
            .with_max_regions(capacity.regions())
            .with_max_cqs(capacity.cqs())
            .with_max_cq_depth(capacity.cq_depth())
            .with_max_qps(capacity.qps())
            .with_max_queue_depth(capacity.queue_depth())
            .with_max_segments(capacity.segments())
            .with_max_inline(capacity.inline_bytes())
            .with_max_initiator_depth(capacity.reads())
            .with_max_responder_resources(capacity.reads())
            .with_max_total_responder_resources(capacity.reads().saturating_mul(capacity.qps()))
            .with_max_pkeys(1)
            .with_atomicity(ATOMICITY)
            .with_ack_delay(ACK_DELAY)
            .with_port_count(1))
    }

    fn query_port(&self, _: Port) -> Result<PortAttr> {
        Ok(self.engine.port.attr(&self.engine.env.counters))
    }

    fn query_gid(&self, _: Port, index: u32) -> Result<Gid> {
        Ok(self.engine.port.gid(index))
    }

    fn query_pkey(&self, _: Port, _: u16) -> Result<Pkey> {
        Ok(Pkey::DEFAULT)
    }

    fn poll(&mut self, now: Instant, notify: &mut dyn FnMut(Notice)) -> Option<Instant> {
        self.engine.poll(&mut self.link, now, notify)
    }

    // A receive that is posted to a failed raw QP completes with no poll.
    fn prepare_sleep(&mut self) -> bool {
        self.engine.env.cqs.has_notified()
    }

    fn modify_device(&mut self, change: &DeviceChange) -> Result<()> {
        if change.mask().contains(DeviceMask::SYSTEM_IMAGE_GUID) {
            self.system_image_guid = change.system_image_guid();
        }
        if change.mask().contains(DeviceMask::DESCRIPTION) {
            self.description = change.description();
        }
        Ok(())
    }

    fn modify_port(&mut self, _: Port, change: &PortChange) -> Result<()> {
        self.engine.port.modify(change, &self.engine.env.counters);
        Ok(())
    }

    fn random(&mut self) -> u32 {
        self.random.next()
    }

    // A PD is only a name, which regions and QPs carry and each access compares.
    fn create_pd(&mut self, _: Pd) -> Result<()> {
        Ok(())
    }

    unsafe fn destroy_pd(&mut self, _: Pd) -> Result<()> {
        Ok(())
    }

    unsafe fn register(
        &mut self,
        mr: Mr,
        pd: Pd,
        memory: NonNull<[u8]>,
        access: Access,
    ) -> Result<Keys> {
        // SAFETY: the caller's duties are the same.
        unsafe { self.engine.env.regions.register(mr, pd, memory, access, &mut self.random) }
    }

    unsafe fn reregister(&mut self, mr: Mr, access: Access) -> Result<Keys> {
        // SAFETY: the caller's duties are the same.
        unsafe { self.engine.env.regions.reregister(mr, access, &mut self.random) }
    }

    unsafe fn deregister(&mut self, mr: Mr) -> Result<()> {
        self.engine.env.regions.deregister(mr)
    }

    fn create_cq(&mut self, cq: Cq, depth: u32) -> Result<()> {
        self.engine.env.cqs.create(self.arena, cq, depth)
    }

    unsafe fn destroy_cq(&mut self, cq: Cq) -> Result<()> {
        self.engine.env.cqs.destroy(cq)
    }

    fn create_qp(&mut self, qp: Qp, config: &QpConfig) -> Result<Qpn> {
        self.engine.qps.insert(qp, |qpn| RcQp::new(self.arena, qp, qpn, config, self.config.window))
    }

    unsafe fn modify_qp(&mut self, qp: Qp, change: &QpAttr) -> Result<()> {
        let Engine { qps, port, env, schedule, .. } = &mut self.engine;
        let record = qps.get_mut(qp)?;
        record.modify(change, port.interface.mac(), &mut env.cqs)?;
        schedule.watch(qp.index(), record.deadline());
        // Requests that a drain held back may go now.
        schedule.requesters.push(qp.index());
        Ok(())
    }

    fn query_qp(&self, qp: Qp) -> Result<QpAttr> {
        self.engine.qps.get(qp).map(RcQp::query)
    }

    unsafe fn destroy_qp(&mut self, qp: Qp) -> Result<()> {
        self.engine.schedule.watch(qp.index(), None);
        self.engine.qps.remove(qp)
    }

    fn send_mad(&mut self, to: &MadAddress, mad: &[u8; MAD_LEN]) -> Result<()> {
        self.engine.port.send_mad(&mut self.link, &mut self.engine.env.counters, to, mad)
    }

    #[inline]
    fn recv_mad(&mut self, mad: &mut [u8; MAD_LEN]) -> Option<MadAddress> {
        let from;
        (from, *mad) = self.engine.port.mad.take()?;
        Some(from)
    }
}

// SAFETY: the view lends only counters and the link, and nothing that a link does is trusted.
unsafe impl<L: Link> View for Adapter<L> {
    type View<'a>
        = AdapterView<'a, L>
    where
        Self: 'a;

    fn view(&mut self) -> AdapterView<'_, L> {
        AdapterView(self)
    }
}
