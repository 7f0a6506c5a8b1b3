//! The provider's methods, each of which passes on to the module for its object.

#![allow(unsafe_code)]

use core::net::IpAddr;

use bareverbs::mad::MAD_LEN;
use bareverbs::provider::{DataPath, Gate, LaneBox, Location, Notice, Object, ProviderData};
use bareverbs::raw::{Keys, PostError, RecvRequest, SendRequest};
use bareverbs::{
    AddressVector, Ah, Arm, Cq, DeviceAttr, Error, Gid, Instant, Lid, MadAddress, Mr, Pd, Pkey,
    Port, PortAttr, Provider, Qp, QpAttr, QpConfig, Qpn, RegionAttr, Result, Srq, SrqAttr, Status,
    WorkCompletion,
};
use bareverbs_hal::{Dma, Hca};
use embedded_hal::delay::DelayNs;

use super::ConnectX;
use super::state::Driver;

fn ensure(holds: bool, subject: &'static str) -> Result<()> {
    if holds { Ok(()) } else { Err(Error::new(Status::InvalidParameter, subject)) }
}

// SAFETY: `Path` keeps these promises.
unsafe impl<H: Hca, M: Dma, D: DelayNs + 'static> DataPath for ConnectX<H, M, D> {
    #[inline]
    unsafe fn post_send(&mut self, qp: Qp, requests: &[SendRequest<'_>]) -> Result<(), PostError> {
        // SAFETY: the caller's duties are the same.
        unsafe { self.path.post_send(qp, requests) }
    }

    #[inline]
    unsafe fn post_plain(
        &mut self,
        qp: Qp,
        requests: &[SendRequest<'_>],
        gate: Gate<'_>,
    ) -> Option<Result<(), PostError>> {
        // SAFETY: the caller's duties are the same.
        unsafe { self.path.post_plain(qp, requests, gate) }
    }

    #[inline]
    unsafe fn stage_send(&mut self, qp: Qp, request: &SendRequest<'_>) -> Result<()> {
        // SAFETY: the caller's duties are the same.
        unsafe { self.path.stage_send(qp, request) }
    }

    #[inline]
    fn ring(&mut self, qp: Qp) {
        self.path.ring(qp);
    }

    #[inline]
    unsafe fn post_recv(&mut self, qp: Qp, requests: &[RecvRequest<'_>]) -> Result<(), PostError> {
        // SAFETY: the caller's duties are the same.
        unsafe { self.path.post_recv(qp, requests) }
    }

    #[inline]
    unsafe fn post_srq(&mut self, srq: Srq, requests: &[RecvRequest<'_>]) -> Result<(), PostError> {
        // SAFETY: the caller's duties are the same.
        unsafe { self.path.post_srq(srq, requests) }
    }

    #[inline]
    fn poll_cq(&mut self, cq: Cq, into: &mut [WorkCompletion]) -> Result<usize> {
        self.path.poll_cq(cq, into)
    }

    fn peek_cq(&mut self, cq: Cq) -> Result<usize> {
        self.path.peek_cq(cq)
    }

    fn arm_cq(&mut self, cq: Cq, arm: Arm) -> Result<()> {
        self.driver().arm_cq(cq, arm)
    }
}

// SAFETY: the card checks keys, bounds and access, and no key can be invalidated by a request. Each
// method that promises an end to something succeeds only after the card has confirmed that, and all of
// them fail once the card has fallen silent.
unsafe impl<H: Hca, M: Dma, D: DelayNs + 'static> Provider for ConnectX<H, M, D> {
    fn query_device(&self) -> Result<DeviceAttr> {
        Ok(self.state.device_attr(&self.card()))
    }

    fn query_port(&self, port: Port) -> Result<PortAttr> {
        ensure(port == Port::FIRST, "port").map(|()| self.state.port_attr(&self.card()))
    }

    fn query_gid(&self, port: Port, index: u32) -> Result<Gid> {
        let (interface, index) = (&self.state.port.interface, index as usize);
        ensure(port == Port::FIRST, "port").and(ensure(index < interface.slots(), "index"))?;
        Ok(interface.address(index).map_or(Gid::ZERO, |address| address.ip().into()))
    }

    fn query_pkey(&self, port: Port, index: u16) -> Result<Pkey> {
        ensure(port == Port::FIRST, "port").and(ensure(index == 0, "index")).map(|()| Pkey::DEFAULT)
    }

    fn poll(&mut self, now: Instant, notify: &mut dyn FnMut(Notice)) -> Option<Instant> {
        self.driver().poll(now, notify)
    }

    fn prepare_sleep(&mut self) -> bool {
        self.driver().prepare_sleep()
    }

    fn provider_data(&self, object: Object) -> Result<ProviderData> {
        self.state.data_of(&self.card(), &self.path.rings, object)
    }

    fn random(&mut self) -> u32 {
        self.state.random.next_u32()
    }

    fn create_pd(&mut self, pd: Pd) -> Result<()> {
        self.driver().create_pd(pd)
    }

    unsafe fn destroy_pd(&mut self, pd: Pd) -> Result<()> {
        self.driver().destroy_pd(pd)
    }

    unsafe fn register(
        &mut self,
        mr: Mr,
        location: Location<'_>,
        attr: &RegionAttr,
    ) -> Result<Keys> {
        // SAFETY: the caller's duties are the same.
        unsafe { self.driver().register(mr, location, attr) }
    }

    unsafe fn reregister(
        &mut self,
        mr: Mr,
        location: Location<'_>,
        attr: &RegionAttr,
    ) -> Result<Keys> {
        // SAFETY: the caller's duties are the same.
        unsafe { self.driver().register(mr, location, attr) }
    }

    unsafe fn deregister(&mut self, mr: Mr) -> Result<()> {
        self.driver().deregister(mr)
    }

    fn create_cq(&mut self, cq: Cq, depth: u32) -> Result<()> {
        self.driver().create_cq(cq, depth)
    }

    unsafe fn destroy_cq(&mut self, cq: Cq) -> Result<()> {
        self.driver().destroy_cq(cq)
    }

    fn create_qp(&mut self, qp: Qp, config: &QpConfig) -> Result<Qpn> {
        self.driver().create_qp(qp, config)
    }

    unsafe fn modify_qp(&mut self, qp: Qp, change: &QpAttr) -> Result<()> {
        self.driver().modify_qp(qp, change)
    }

    fn query_qp(&self, qp: Qp) -> Result<QpAttr> {
        self.state.query_qp(&mut self.card(), &self.path.rings, qp)
    }

    unsafe fn destroy_qp(&mut self, qp: Qp) -> Result<()> {
        self.driver().destroy_qp(qp)
    }

    unsafe fn set_qp_context(&mut self, qp: Qp, context: u64) -> Result<()> {
        self.path.rings.qps.get_mut(qp.index()).map(|qp| qp.context = context)
    }

    unsafe fn detach_lane(&mut self, cq: Cq, qps: &[Qp], ahs: &[Ah]) -> Result<LaneBox> {
        let hca = self.path.hca.clone();
        self.driver().detach_lane(hca, cq, qps, ahs)
    }

    unsafe fn attach_lane(&mut self, cq: Cq, lane: LaneBox) {
        self.driver().attach_lane::<H>(cq, lane);
    }

    fn fail_qp(&mut self, qp: Qp) -> Result<()> {
        let Driver { card, state, .. } = self.driver();
        state.qps.get_mut(qp.index())?.fail(card)
    }

    fn attach_multicast(&mut self, qp: Qp, group: Gid, _: Lid) -> Result<()> {
        self.driver().attach_multicast(qp, group)
    }

    fn detach_multicast(&mut self, qp: Qp, group: Gid, _: Lid) -> Result<()> {
        self.driver().detach_multicast(qp, group)
    }

    fn create_ah(&mut self, ah: Ah, _: Pd, path: &AddressVector) -> Result<()> {
        self.driver().set_address(ah, path)
    }

    fn modify_ah(&mut self, ah: Ah, path: &AddressVector) -> Result<()> {
        self.driver().set_address(ah, path)
    }

    fn destroy_ah(&mut self, ah: Ah) -> Result<()> {
        self.path.rings.addresses.take(ah.index()).map(drop)
    }

    fn create_srq(&mut self, srq: Srq, pd: Pd, attr: &SrqAttr) -> Result<()> {
        self.driver().create_srq(srq, pd, attr)
    }

    fn arm_srq(&mut self, srq: Srq, limit: u32) -> Result<()> {
        self.driver().arm_srq(srq, limit)
    }

    fn query_srq(&self, srq: Srq) -> Result<SrqAttr> {
        self.state.srqs.get(srq.index()).map(|record| record.attr)
    }

    unsafe fn destroy_srq(&mut self, srq: Srq) -> Result<()> {
        self.driver().destroy_srq(srq)
    }

    fn source_for(&self, peer: IpAddr) -> Option<Gid> {
        self.state.port.interface.source_for(peer).map(Gid::from)
    }

    fn send_mad(&mut self, to: &MadAddress, mad: &[u8; MAD_LEN]) -> Result<()> {
        let Driver { card, state, .. } = self.driver();
        state.port.send_mad(card, to, mad)
    }

    #[inline]
    fn recv_mad(&mut self, mad: &mut [u8; MAD_LEN]) -> Option<MadAddress> {
        let Driver { card, state, .. } = self.driver();
        card.ensure_alive().ok().and_then(|()| state.port.recv_mad(card, mad))
    }
}
