//! The verbs that create, change and destroy.

use std::ffi::c_int;
use std::ptr::{self, NonNull};

use bareverbs::provider::{Connector, Location, Notice, Object, ProviderData};
use bareverbs::raw::Keys;
use bareverbs::{
    Capabilities, Cq, DeviceAttr, DeviceChange, DeviceMask, Error, Gid, Instant, Lkey, Mr, Pd,
    Pkey, Port, PortAttr, Provider, Qp, QpAttr, QpConfig, QpMask, QpState, Qpn, RegionAttr, Result,
    Rkey, Status, Text,
};

use super::drain::MARKERS;
use super::errno::{self, check, created};
use super::ffi::*;
use super::objects::{Armed, CqRecord, QpRecord};
use super::qp_attr::qp_cap;
use super::removal::Presence;
use super::state::RdmaCore;

const RESET: QpAttr = QpAttr::to(QpState::Reset);

// SAFETY: Linux and the driver confine the device to registered memory, and end a registration
// before they confirm it. `stop_qp` waits for the device's own word that it has finished.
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
            Object::Cq(cq) => self.cqs.get(cq.index())?.raw.as_ptr().expose_provenance(),
            Object::Qp(qp) => self.qps.get(qp.index())?.raw.as_ptr().expose_provenance(),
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

    fn random(&mut self) -> u32 {
        (self.random.next() >> 32) as u32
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
        let (raw, keys) = unsafe { self.pin(location, attr) }?;
        self.regions.insert(mr.index(), raw);
        Ok(keys)
    }

    /// `ibv_rereg_mr` is not in every driver, keeps the keys in some, and ruins the region if it fails.
    unsafe fn reregister(
        &mut self,
        mr: Mr,
        location: Location<'_>,
        attr: &RegionAttr,
    ) -> Result<Keys> {
        let (old, deregister) = (*self.regions.get(mr.index())?, self.context.verbs.ibv_dereg_mr);
        // SAFETY: the region is alive, and the caller vouches for the memory. Whichever of the two
        // registrations is ended is forgotten.
        unsafe {
            let (new, keys) = self.pin(location, attr)?;
            if let Err(error) = self.destroy(deregister, old, "mr") {
                deregister(new.as_ptr());
                return Err(error);
            }
            self.regions.insert(mr.index(), new);
            Ok(keys)
        }
    }

    unsafe fn deregister(&mut self, mr: Mr) -> Result<()> {
        let raw = *self.regions.get(mr.index())?;
        // SAFETY: the region is alive, and is forgotten next.
        unsafe { self.destroy(self.context.verbs.ibv_dereg_mr, raw, "mr") }?;
        self.regions.remove(mr.index());
        Ok(())
    }

    fn create_cq(&mut self, cq: Cq, depth: u32) -> Result<()> {
        let depth = c_int::try_from(depth.saturating_add(MARKERS)).unwrap_or(c_int::MAX);
        let (context, index) = (&self.context, ptr::without_provenance_mut(cq.index()));
        // SAFETY: the context and the channel are open.
        let raw = unsafe {
            (context.verbs.ibv_create_cq)(context.as_ptr(), depth, index, self.channel.as_ptr(), 0)
        };
        let record = CqRecord {
            raw: created(raw, "cq")?,
            handle: cq,
            taken: Default::default(),
            armed: Armed::No,
            has_overflowed: false,
        };
        self.cqs.insert(cq.index(), record);
        Ok(())
    }

    unsafe fn destroy_cq(&mut self, cq: Cq) -> Result<()> {
        let raw = self.cqs.get(cq.index())?.raw;
        // SAFETY: the CQ is alive, and is forgotten next.
        unsafe { self.destroy(self.context.verbs.ibv_destroy_cq, raw, "cq") }?;
        self.cqs.remove(cq.index());
        self.events.forget(|notice| match notice {
            Notice::Object(kind) => kind.cq() == Some(cq),
            _ => notice == Notice::Completion(cq),
        });
        Ok(())
    }

    fn create_qp(&mut self, qp: Qp, config: &QpConfig) -> Result<Qpn> {
        self.ring_staged();
        self.chain.reserve(config.sizes()).map_err(|_| Error::new(Status::NoMemory, "sizes"))?;
        let (send_cq, recv_cq) = (config.send_cq(), config.recv_cq());
        let mut init = ibv_qp_init_attr {
            qp_context: ptr::without_provenance_mut(qp.index()),
            send_cq: self.cqs.get(send_cq.index())?.raw.as_ptr(),
            recv_cq: self.cqs.get(recv_cq.index())?.raw.as_ptr(),
            srq: ptr::null_mut(),
            cap: qp_cap(config.sizes()),
            qp_type: config.qp_type().code().into(),
            sq_sig_all: config.signal_all().into(),
        };
        let pd = self.pds.get(config.pd().index())?.as_ptr();
        // SAFETY: the PD and the CQs are alive.
        let raw = unsafe { (self.context.verbs.ibv_create_qp)(pd, &mut init) };
        let raw = created(raw, "the driver cannot give one QP all of these sizes")?;
        let record = QpRecord { raw, handle: qp, send_cq, recv_cq, attr: RESET };
        let qpn = record.qpn();
        self.qps.insert(qp.index(), record);
        self.qp_contexts.set(qpn, config.context());
        Ok(Qpn::new(qpn))
    }

    unsafe fn modify_qp(&mut self, qp: Qp, change: &QpAttr) -> Result<()> {
        self.ring_staged();
        let to = change.mask().contains(QpMask::STATE).then(|| change.state());
        if to == Some(QpState::Error) {
            return self.stop(qp);
        }
        let record = self.qps.get_mut(qp.index())?;
        // SAFETY: the QP is alive.
        unsafe { self.context.modify_qp(record.raw, change) }?;
        record.attr.apply(change);
        if to == Some(QpState::Reset) {
            record.attr = RESET;
        }
        Ok(())
    }

    fn query_qp(&self, qp: Qp) -> Result<QpAttr> {
        let record = self.qps.get(qp.index())?;
        if self.presence == Presence::Disowned {
            return Ok(record.attr.with_state(QpState::Error));
        }
        // SAFETY: the QP is alive.
        unsafe { self.context.query_qp(record.raw, &record.attr) }
    }

    unsafe fn destroy_qp(&mut self, qp: Qp) -> Result<()> {
        self.ring_staged();
        let (raw, qpn) = self.qps.get(qp.index()).map(|record| (record.raw, record.qpn()))?;
        // SAFETY: the QP is alive, and is forgotten next.
        unsafe { self.destroy(self.context.verbs.ibv_destroy_qp, raw, "qp") }?;
        self.qps.remove(qp.index());
        self.qp_contexts.set(qpn, 0);
        self.events
            .forget(|notice| matches!(notice, Notice::Object(kind) if kind.qp() == Some(qp)));
        Ok(())
    }
}

impl RdmaCore {
    /// # Safety
    ///
    /// `object` is alive, and is not used again if this succeeds.
    unsafe fn destroy<T>(
        &mut self,
        destroy: unsafe extern "C" fn(*mut T) -> c_int,
        object: NonNull<T>,
        subject: &'static str,
    ) -> Result<()> {
        // SAFETY: the caller vouches for it.
        let destroyed = check(unsafe { destroy(object.as_ptr()) }, subject);
        self.unless_disowned(destroyed)
    }

    /// # Safety
    ///
    /// The memory is as [`Provider::register`] needs it.
    unsafe fn pin(
        &self,
        location: Location<'_>,
        attr: &RegionAttr,
    ) -> Result<(NonNull<ibv_mr>, Keys)> {
        let (pd, access) = (self.pds.get(attr.pd().index())?.as_ptr(), attr.access());
        let memory = match location {
            Location::Virtual(memory) => memory.as_ptr(),
            Location::Region(other) => {
                // SAFETY: the region is alive.
                let ibv_mr { addr, length, .. } =
                    unsafe { self.regions.get(other.index())?.read() };
                ptr::slice_from_raw_parts_mut(addr.cast(), length)
            }
            _ => return Err(Error::new(Status::NotSupported, "that kind of memory")),
        };
        if attr.address() != memory.addr() as u64 {
            return Err(Error::new(Status::NotSupported, "address"));
        }
        let register = self.context.verbs.ibv_reg_mr;
        // SAFETY: the caller vouches for both.
        let raw = NonNull::new(unsafe { register(pd, memory.cast(), memory.len(), access.bits()) });
        let raw = raw.ok_or_else(|| match errno::last() {
            errno @ (libc::ENOMEM | libc::EPERM) => {
                errno::error(errno, "Linux cannot lock the memory: see `ulimit -l`")
            }
            errno => errno::error(errno, "memory"),
        })?;
        // SAFETY: the region has just been made.
        let ibv_mr { lkey, rkey, .. } = unsafe { raw.read() };
        Ok((raw, Keys::new(Lkey::new(lkey), Rkey::new(rkey))))
    }
}
