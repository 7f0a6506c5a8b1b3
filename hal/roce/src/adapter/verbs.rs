//! The adapter as a provider.

#![allow(unsafe_code)]

use core::net::IpAddr;

use bareverbs::mad::MAD_LEN;
use bareverbs::mad::perf::{CounterMask, ExtendedCounters, PortCounters};
use bareverbs::provider::{Location, Notice, Object, ProviderData, Tenancy};
use bareverbs::raw::Keys;
use bareverbs::{
    AddressVector, Ah, Cq, DeviceAttr, DeviceChange, DeviceMask, Error, Gid, Guid, Instant, Lid,
    MadAddress, Mr, Mw, Pd, Pkey, Port, PortAttr, PortChange, PortEvents, Provider, Qp, QpAttr,
    QpConfig, QpMask, QpType, Qpn, RegionAttr, Result, Rkey, Srq, SrqAttr, Status, WindowAttr,
    WindowType,
};
use bareverbs_hal::Link;

use super::state::{Adapter, Engine};
use crate::port::{Cables, EthernetPort, Route};
use crate::transport::QueuePair;

// SAFETY: all memory is reached through `Memory`, which checks key, PD, access and bounds for every
// packet. Nothing runs between calls, so what has been revoked or stopped is so at once.
unsafe impl<L: Link, const PORTS: usize> Provider for Adapter<L, PORTS> {
    fn query_device(&self) -> Result<DeviceAttr> {
        Ok(self.attr())
    }

    fn query_port(&self, port: Port) -> Result<PortAttr> {
        self.engine.ports.get(port).map(EthernetPort::attr)
    }

    fn query_gid(&self, port: Port, index: u32) -> Result<Gid> {
        self.engine.ports.get(port).map(|port| port.gid(index))
    }

    fn query_pkey(&self, port: Port, index: u16) -> Result<Pkey> {
        Ok(self.engine.ports.pkey(port, index))
    }

    fn poll(&mut self, now: Instant, notify: &mut dyn FnMut(Notice)) -> Option<Instant> {
        let mut cables = Cables { links: &mut self.links, loopback: &mut self.loopback };
        self.engine.poll(&mut cables, now, notify)
    }

    // A receive that is posted to a failed raw QP completes with no poll, and the view changes ports.
    fn prepare_sleep(&mut self) -> bool {
        let Engine { env, ports, .. } = &self.engine;
        self.links.iter_mut().any(Link::prepare_sleep)
            || env.cqs.has_notified()
            || ports.iter().any(|port| !port.changes.is_empty())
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

    fn modify_port(&mut self, port: Port, change: &PortChange) -> Result<()> {
        self.engine.ports.get_mut(port).map(|port| port.modify(change))
    }

    fn port_guid(&self, port: Port) -> Result<Guid> {
        self.engine.ports.get(port).map(EthernetPort::guid)
    }

    fn set_pkey(&mut self, port: Port, index: u16, pkey: Pkey) -> Result<()> {
        self.engine.set_pkey(port, index, pkey)
    }

    fn port_counters(&self, port: Port) -> Result<(PortCounters, ExtendedCounters)> {
        self.engine.ports.get(port).map(|port| port.tally.read())
    }

    fn reset_port_counters(&mut self, port: Port, which: CounterMask) -> Result<()> {
        self.engine.ports.get_mut(port).map(|port| port.tally.reset(which))
    }

    fn provider_data(&self, object: Object) -> Result<ProviderData> {
        self.engine.data_of(object)
    }

    fn random(&mut self) -> u32 {
        self.random.next_u32()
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
        location: Location<'_>,
        attr: &RegionAttr,
    ) -> Result<Keys> {
        // SAFETY: the caller's duties are the same.
        unsafe { self.engine.env.memory.register(self.arena, mr, location, attr, &mut self.random) }
    }

    unsafe fn reregister(
        &mut self,
        mr: Mr,
        location: Location<'_>,
        attr: &RegionAttr,
    ) -> Result<Keys> {
        // SAFETY: the caller's duties are the same.
        unsafe { self.register(mr, location, attr) }
    }

    unsafe fn deregister(&mut self, mr: Mr) -> Result<()> {
        self.engine.env.memory.deregister(mr)
    }

    fn create_cq(&mut self, cq: Cq, depth: u32) -> Result<()> {
        self.engine.env.cqs.create(self.arena, cq, depth)
    }

    unsafe fn resize_cq(&mut self, cq: Cq, depth: u32) -> Result<()> {
        self.engine.env.cqs.resize(self.arena, cq, depth)
    }

    unsafe fn destroy_cq(&mut self, cq: Cq) -> Result<()> {
        self.engine.env.cqs.destroy(cq)
    }

    fn create_qp(&mut self, qp: Qp, config: &QpConfig) -> Result<Qpn> {
        let (Engine { qps, env, .. }, window) = (&mut self.engine, self.config.window);
        qps.insert(qp, |qpn| {
            QueuePair::new(self.arena, (qp, qpn), config, &env.srqs, window)
                .map(|qp| qp.with_congestion_control(self.config.controls_congestion))
        })
    }

    unsafe fn modify_qp(&mut self, qp: Qp, change: &QpAttr) -> Result<()> {
        self.engine
            .release_ack(&mut Cables { links: &mut self.links, loopback: &mut self.loopback });
        let Engine { qps, ports, env, schedule, .. } = &mut self.engine;
        let (record, slot) = (qps.get_mut(qp)?, qp.index());
        let (is_gsi, takes_frames) = (record.qp_type() == QpType::Gsi, record.takes_frames(change));
        let port =
            if change.mask().contains(QpMask::PORT) { Some(change.port()) } else { record.port() };
        if let Some(port) = port.and_then(|port| ports.get(port).ok()) {
            let holder = if is_gsi { port.gsi_qp } else { port.raw_qp.filter(|_| takes_frames) };
            if holder.is_some_and(|holder| holder != slot) {
                return Err(Error::new(
                    Status::Busy,
                    "another QP of this type receives on the port",
                ));
            }
        }
        record.modify(self.arena, change, ports, env)?;
        for port in ports.iter_mut() {
            let is_here = record.port() == Some(port.number);
            port.claim(slot, is_here && is_gsi, is_here && takes_frames);
        }
        schedule.watch(slot, record.deadline());
        // Requests that a drain held back may go now, and answers by another path.
        schedule.requesters.push(slot);
        schedule.responders.push(slot);
        Ok(())
    }

    fn query_qp(&self, qp: Qp) -> Result<QpAttr> {
        self.engine.qps.get(qp).map(QueuePair::query)
    }

    unsafe fn destroy_qp(&mut self, qp: Qp) -> Result<()> {
        self.engine
            .release_ack(&mut Cables { links: &mut self.links, loopback: &mut self.loopback });
        let Engine { qps, ports, env, schedule, .. } = &mut self.engine;
        schedule.watch(qp.index(), None);
        ports.iter_mut().for_each(|port| port.claim(qp.index(), false, false));
        env.memory.untie(qp);
        qps.remove(qp)
    }

    unsafe fn set_qp_context(&mut self, qp: Qp, context: u64) -> Result<()> {
        self.engine.qps.get_mut(qp).map(|record| record.set_context(context))
    }

    fn attach_multicast(&mut self, qp: Qp, group: Gid, _: Lid) -> Result<()> {
        let Engine { qps, ports, groups, .. } = &mut self.engine;
        groups.attach(ports, qp, qps.get(qp)?.port().unwrap_or(Port::FIRST), group)
    }

    fn detach_multicast(&mut self, qp: Qp, group: Gid, _: Lid) -> Result<()> {
        self.engine.groups.detach(&mut self.engine.ports, qp, group)
    }

    fn create_ah(&mut self, ah: Ah, _: Pd, path: &AddressVector) -> Result<()> {
        self.modify_ah(ah, path)
    }

    fn modify_ah(&mut self, ah: Ah, path: &AddressVector) -> Result<()> {
        let route = Route::new(&self.engine.ports, path, self.random.next_u32())?;
        self.engine.set_route(ah, Some(route))
    }

    fn destroy_ah(&mut self, ah: Ah) -> Result<()> {
        self.engine.set_route(ah, None)
    }

    fn create_srq(&mut self, srq: Srq, pd: Pd, attr: &SrqAttr) -> Result<()> {
        self.engine.env.srqs.create(self.arena, srq, pd, *attr)
    }

    fn resize_srq(&mut self, srq: Srq, depth: u32) -> Result<()> {
        self.engine.env.srqs.resize(self.arena, srq, depth)
    }

    fn arm_srq(&mut self, srq: Srq, limit: u32) -> Result<()> {
        self.engine.env.srqs.arm(srq, limit)
    }

    fn query_srq(&self, srq: Srq) -> Result<SrqAttr> {
        self.engine.env.srqs.query(srq)
    }

    unsafe fn destroy_srq(&mut self, srq: Srq) -> Result<()> {
        self.engine.env.srqs.destroy(srq)
    }

    fn create_window(&mut self, mw: Mw, pd: Pd, window_type: WindowType) -> Result<Rkey> {
        self.engine.env.memory.create_window(mw, pd, window_type, &mut self.random)
    }

    fn next_window_key(&mut self, mw: Mw) -> Result<Rkey> {
        self.engine.env.memory.window_key(mw, &mut self.random)
    }

    fn query_window(&self, mw: Mw) -> Result<WindowAttr> {
        self.engine.env.memory.query_window(mw)
    }

    fn destroy_window(&mut self, mw: Mw) -> Result<()> {
        self.engine.env.memory.destroy_window(mw)
    }

    fn source_for(&self, peer: IpAddr) -> Option<Gid> {
        self.engine.ports.source_for(peer)
    }

    #[inline]
    fn tenancy(&mut self) -> Option<&mut dyn Tenancy> {
        self.links.first_mut()?.tenancy()
    }

    fn send_mad(&mut self, to: &MadAddress, mad: &[u8; MAD_LEN]) -> Result<()> {
        let mut cables = Cables { links: &mut self.links, loopback: &mut self.loopback };
        let Engine { management, ports, env, .. } = &mut self.engine;
        management.send((&mut cables, ports), &mut env.counters, to, mad)
    }

    #[inline]
    fn recv_mad(&mut self, mad: &mut [u8; MAD_LEN]) -> Option<MadAddress> {
        let from;
        (from, *mad) = self.engine.management.inbox.take()?;
        Some(from)
    }
}

impl Engine {
    pub(super) fn set_pkey(&mut self, port: Port, index: u16, pkey: Pkey) -> Result<()> {
        let Self { ports, qps, .. } = self;
        let port = ports.get_mut(port)?;
        let entry = port.pkeys.get_mut(usize::from(index));
        *entry.ok_or(Error::new(Status::InvalidParameter, "index"))? = pkey;
        port.changes |= PortEvents::PKEY;
        qps.iter_mut().for_each(|qp| qp.refresh_pkey(ports));
        Ok(())
    }

    fn set_route(&mut self, ah: Ah, route: Option<Route>) -> Result<()> {
        let slot =
            self.env.routes.get_mut(ah.index()).ok_or(Error::new(Status::InvalidHandle, "ah"))?;
        if core::mem::replace(slot, route.map(|route| (ah, route))).is_some() {
            // A QP may be waiting for the old route's neighbour.
            self.schedule.unpark_all();
        }
        Ok(())
    }
}
