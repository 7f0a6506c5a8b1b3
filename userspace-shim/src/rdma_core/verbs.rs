//! The verbs that create, change and destroy.

use std::ffi::c_int;
use std::ptr::NonNull;

use bareverbs::mad::perf::{ExtendedCounters, PortCounters};
use bareverbs::provider::{Connector, LaneBox, Location, MadService, Notice, Object, ProviderData};
use bareverbs::raw::Keys;
use bareverbs::{
    AddressVector, Ah, Capabilities, Cq, DeviceAttr, DeviceChange, DeviceMask, Error, Gid, Instant,
    Lid, Mr, Mw, Pd, Pkey, Port, PortAttr, Provider, Qp, QpAttr, QpConfig, Qpn, RegionAttr, Result,
    Rkey, Srq, SrqAttr, Status, Text, WindowAttr, WindowType,
};

use super::errno::{self, check, created};
use super::state::RdmaCore;
use super::umad::sysfs::Sysfs;

// SAFETY: Linux and the driver confine the device to registered memory, and end a registration
// before they confirm it. `stop_qp` waits for the device's own word that it has finished. A lane
// has a share in the context and in its address handles, and core destroys none of its queues.
unsafe impl Provider for RdmaCore {
    fn query_device(&self) -> Result<DeviceAttr> {
        let file = std::fs::read_to_string(self.context.description_file()).unwrap_or_default();
        Ok(self.attr.with_description(Text::new(file.trim_end_matches('\n')).unwrap_or_default()))
    }

    fn query_port(&self, port: Port) -> Result<PortAttr> {
        self.context.query_port(port)
    }

    fn query_gid(&self, port: Port, index: u32) -> Result<Gid> {
        self.context.query_gid(port, index)
    }

    fn query_pkey(&self, port: Port, index: u16) -> Result<Pkey> {
        self.context.query_pkey(port, index)
    }

    #[inline]
    fn poll(&mut self, now: Instant, notify: &mut dyn FnMut(Notice)) -> Option<Instant> {
        self.pace.skip_until(now).or_else(|| self.look(now, notify))
    }

    fn prepare_sleep(&mut self) -> bool {
        self.pace.hasten();
        self.arm_for_sleep()
    }

    fn modify_device(&mut self, change: &DeviceChange) -> Result<()> {
        if !self.attr.capabilities().contains(Capabilities::MODIFY_DEVICE) {
            return Err(Error::new(Status::NotSupported, "only root can change the device"));
        }
        if change.mask().contains(DeviceMask::SYSTEM_IMAGE_GUID) {
            return Err(Error::new(Status::NotSupported, "system_image_guid"));
        }
        if change.mask().contains(DeviceMask::DESCRIPTION) {
            // Without the terminator, an empty description would not be written at all.
            std::fs::write(self.context.description_file(), format!("{}\0", change.description()))
                .map_err(|error| errno::error(error.raw_os_error().unwrap_or(0), "description"))?;
        }
        Ok(())
    }

    fn provider_data(&self, object: Object) -> Result<ProviderData> {
        let address = match object {
            Object::Device => self.context.as_ptr().expose_provenance(),
            Object::Pd(pd) => self.pds.get(pd.index())?.as_ptr().expose_provenance(),
            Object::Cq(cq) => self.paths.cqs.get(cq.index())?.raw.as_ptr().expose_provenance(),
            Object::Qp(qp) => self.paths.qps.get(qp.index())?.raw.as_ptr().expose_provenance(),
            Object::Srq(srq) => self.raw_srq(srq)?.as_ptr().expose_provenance(),
            Object::Ah(ah) => self.paths.ahs.get(ah.index())?.as_ptr().expose_provenance(),
            _ => return Err(Error::new(Status::NotSupported, "object")),
        };
        let mut data = ProviderData::default();
        data[0] = address as u64;
        Ok(data)
    }

    #[inline]
    fn connector(&mut self) -> Option<&mut dyn Connector> {
        self.connections.as_mut().map(|connections| connections as _)
    }

    fn mad_service(&mut self) -> Option<&mut dyn MadService> {
        self.agents.as_mut().map(|agents| agents as _)
    }

    fn port_counters(&self, port: Port) -> Result<(PortCounters, ExtendedCounters)> {
        Sysfs::of(self.context.name.as_str()).counters(port)
    }

    fn random(&mut self) -> u32 {
        (self.paths.random.next() >> 32) as u32
    }

    fn create_pd(&mut self, pd: Pd) -> Result<()> {
        // SAFETY: the context is open.
        let raw = unsafe { (self.context.verbs.ibv_alloc_pd)(self.context.as_ptr()) };
        self.pds.insert(pd.index(), created(raw, "pd")?);
        Ok(())
    }

    unsafe fn destroy_pd(&mut self, pd: Pd) -> Result<()> {
        let raw = *self.pds.get(pd.index())?;
        // SAFETY: the PD is alive, and is forgotten next.
        unsafe { self.destroy(self.context.verbs.ibv_dealloc_pd, raw, "pd") }?;
        self.pds.remove(pd.index());
        Ok(())
    }

    unsafe fn register(
        &mut self,
        mr: Mr,
        location: Location<'_>,
        attr: &RegionAttr,
    ) -> Result<Keys> {
        // SAFETY: the caller vouches for the memory.
        unsafe { self.add_region(mr, location, attr) }
    }

    unsafe fn reregister(
        &mut self,
        mr: Mr,
        location: Location<'_>,
        attr: &RegionAttr,
    ) -> Result<Keys> {
        // SAFETY: the caller vouches for the memory.
        unsafe { self.replace_region(mr, location, attr) }
    }

    unsafe fn deregister(&mut self, mr: Mr) -> Result<()> {
        self.remove_region(mr)
    }

    fn create_cq(&mut self, cq: Cq, depth: u32) -> Result<()> {
        self.add_cq(cq, depth)
    }

    unsafe fn resize_cq(&mut self, cq: Cq, depth: u32) -> Result<()> {
        self.set_cq_depth(cq, depth)
    }

    unsafe fn destroy_cq(&mut self, cq: Cq) -> Result<()> {
        self.remove_cq(cq)
    }

    fn create_qp(&mut self, qp: Qp, config: &QpConfig) -> Result<Qpn> {
        self.add_qp(qp, config)
    }

    unsafe fn modify_qp(&mut self, qp: Qp, change: &QpAttr) -> Result<()> {
        self.change_qp(qp, change)
    }

    fn query_qp(&self, qp: Qp) -> Result<QpAttr> {
        self.qp_attr(qp)
    }

    unsafe fn destroy_qp(&mut self, qp: Qp) -> Result<()> {
        self.remove_qp(qp)
    }

    unsafe fn set_qp_context(&mut self, qp: Qp, context: u64) -> Result<()> {
        self.paths.qp_contexts.set(self.paths.qps.get(qp.index())?.qpn(), context);
        Ok(())
    }

    unsafe fn detach_lane(&mut self, cq: Cq, qps: &[Qp], ahs: &[Ah]) -> Result<LaneBox> {
        self.split_off(cq, qps, ahs)
    }

    unsafe fn attach_lane(&mut self, cq: Cq, lane: LaneBox) {
        if let Some(lane) = lane.into_inner() {
            self.paths.absorb(cq, lane);
        }
    }

    fn fail_qp(&mut self, qp: Qp) -> Result<()> {
        let failed = self.paths.fail(qp);
        self.unless_disowned(failed)
    }

    fn attach_multicast(&mut self, qp: Qp, group: Gid, lid: Lid) -> Result<()> {
        self.attach(qp, group, lid)
    }

    fn detach_multicast(&mut self, qp: Qp, group: Gid, lid: Lid) -> Result<()> {
        self.detach(qp, group, lid)
    }

    fn create_ah(&mut self, ah: Ah, pd: Pd, path: &AddressVector) -> Result<()> {
        self.set_ah(ah, pd, path)
    }

    fn modify_ah(&mut self, ah: Ah, path: &AddressVector) -> Result<()> {
        self.replace_ah(ah, path)
    }

    fn destroy_ah(&mut self, ah: Ah) -> Result<()> {
        self.paths.ahs.remove(ah.index());
        Ok(())
    }

    fn create_srq(&mut self, srq: Srq, pd: Pd, attr: &SrqAttr) -> Result<()> {
        self.add_srq(srq, pd, attr)
    }

    fn resize_srq(&mut self, srq: Srq, depth: u32) -> Result<()> {
        self.set_srq_depth(srq, depth)
    }

    fn arm_srq(&mut self, srq: Srq, limit: u32) -> Result<()> {
        self.set_srq_limit(srq, limit)
    }

    fn query_srq(&self, srq: Srq) -> Result<SrqAttr> {
        self.srq_attr(srq)
    }

    unsafe fn destroy_srq(&mut self, srq: Srq) -> Result<()> {
        self.remove_srq(srq)
    }

    fn create_window(&mut self, mw: Mw, pd: Pd, window_type: WindowType) -> Result<Rkey> {
        self.add_window(mw, pd, window_type)
    }

    fn query_window(&self, mw: Mw) -> Result<WindowAttr> {
        self.window_attr(mw)
    }

    fn destroy_window(&mut self, mw: Mw) -> Result<()> {
        self.remove_window(mw)
    }
}

impl RdmaCore {
    /// # Safety
    ///
    /// `object` is alive, and is not used again if this succeeds.
    pub(super) unsafe fn destroy<T>(
        &mut self,
        destroy: unsafe extern "C" fn(*mut T) -> c_int,
        object: NonNull<T>,
        subject: &'static str,
    ) -> Result<()> {
        // SAFETY: the caller vouches for it.
        let destroyed = check(unsafe { destroy(object.as_ptr()) }, subject);
        self.unless_disowned(destroyed)
    }
}
