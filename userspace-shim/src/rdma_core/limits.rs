//! What a device can do through this provider.

use std::ffi::c_int;
use std::ptr::{self, NonNull};

use bareverbs::{
    Atomicity, Capabilities, Capacity, DeviceAttr, Error, Guid, QpSizes, QpType, Result, Status,
};

use super::context::{Context, code};
use super::drain::MARKERS;
use super::errno::created;
use super::ffi::*;
use super::list::text;
use super::qp_attr::qp_cap;

/// The driver's flags that hold through us as well. The others name verbs that we do not offer.
const PASSED_ON: Capabilities = Capabilities::BAD_PKEY_COUNTER
    .union(Capabilities::BAD_QKEY_COUNTER)
    .union(Capabilities::CHANGE_PORT)
    .union(Capabilities::PORT_ACTIVE_EVENT)
    .union(Capabilities::SYSTEM_IMAGE_GUID)
    .union(Capabilities::RNR_NAK);

/// The device's identity and limits. Those of a QP are no higher than `capacity` asks for.
pub(super) fn device_attr(context: &Context, capacity: &Capacity) -> Result<DeviceAttr> {
    let c = context.query_device()?;
    let count = |value: c_int| u32::try_from(value).unwrap_or(0);
    let mut capabilities = Capabilities::from_bits_retain(c.device_cap_flags.into()) & PASSED_ON;
    capabilities |= Capabilities::CURRENT_QP_STATE | Capabilities::PROVIDER_DATA;
    let may_describe = rustix::fs::access(context.description_file(), rustix::fs::Access::WRITE_OK);
    capabilities.set(Capabilities::MODIFY_DEVICE, may_describe.is_ok());
    // A driver that does not say how many segments a read takes has no limit of its own for them.
    let read_segments = if c.max_sge_rd > 0 { c.max_sge_rd } else { c.max_sge };
    let segments = count(c.max_sge.min(read_segments)).min(capacity.segments());
    let depth = count(c.max_qp_wr).min(capacity.queue_depth());

    // No query gives the inline limit, and some drivers' other two are more than any QP can have.
    let trial = Trial::new(context)?;
    let least = QpSizes::new(1, 1);
    if !trial.fits(least) {
        return Err(Error::new(Status::NotSupported, "the device cannot create an RC QP"));
    }
    Ok(DeviceAttr::ZERO
        .with_name(context.name)
        .with_firmware_version(text(&c.fw_ver))
        .with_node_guid(Guid::new(u64::from_be(c.node_guid)))
        .with_system_image_guid(Guid::new(u64::from_be(c.sys_image_guid)))
        .with_capabilities(capabilities)
        .with_page_sizes(c.page_size_cap)
        .with_max_region_size(c.max_mr_size)
        .with_vendor_id(c.vendor_id)
        .with_vendor_part_id(c.vendor_part_id)
        .with_hardware_version(c.hw_ver)
        .with_max_pds(count(c.max_pd))
        // A region that changes its access is registered twice for a moment.
        .with_max_regions(count(c.max_mr).saturating_sub(1))
        .with_max_cqs(count(c.max_cq))
        .with_max_cq_depth(count(c.max_cqe).saturating_sub(MARKERS))
        .with_max_qps(count(c.max_qp))
        .with_max_queue_depth(largest(depth, |n| trial.fits(least.with_send_depth(n))))
        .with_max_segments(largest(segments, |n| trial.fits(least.with_segments(n))))
        .with_max_inline(largest(capacity.inline_bytes(), |n| trial.fits(least.with_max_inline(n))))
        .with_max_initiator_depth(count(c.max_qp_init_rd_atom))
        .with_max_responder_resources(count(c.max_qp_rd_atom))
        .with_max_total_responder_resources(count(c.max_res_rd_atom))
        .with_max_pkeys(c.max_pkeys)
        .with_atomicity(Atomicity::from_code(code(c.atomic_cap)))
        .with_ack_delay(c.local_ca_ack_delay)
        .with_port_count(c.phys_port_cnt))
}

/// The largest number up to `most` that fits, given that 0 does and that there are no gaps.
fn largest(most: u32, fits: impl Fn(u32) -> bool) -> u32 {
    let (mut low, mut high, mut next) = (0, most, most);
    while low < high {
        if fits(next) {
            low = next;
        } else {
            high = next - 1;
        }
        next = low + (high - low).div_ceil(2);
    }
    low
}

/// What it takes to try QPs out.
struct Trial<'a> {
    context: &'a Context,
    pd: NonNull<ibv_pd>,
    cq: Option<NonNull<ibv_cq>>,
}

impl<'a> Trial<'a> {
    fn new(context: &'a Context) -> Result<Self> {
        let Verbs { ibv_alloc_pd, ibv_create_cq, .. } = context.verbs;
        // SAFETY: the context is open.
        let pd = created(unsafe { ibv_alloc_pd(context.as_ptr()) }, "pd")?;
        let mut trial = Self { context, pd, cq: None };
        // SAFETY: the context is open, and a CQ needs no channel.
        let cq = unsafe { ibv_create_cq(context.as_ptr(), 1, ptr::null_mut(), ptr::null_mut(), 0) };
        trial.cq = Some(created(cq, "cq")?);
        Ok(trial)
    }

    fn fits(&self, sizes: QpSizes) -> bool {
        let Verbs { ibv_create_qp, ibv_destroy_qp, .. } = self.context.verbs;
        let cq = self.cq.map_or(ptr::null_mut(), NonNull::as_ptr);
        let mut init = ibv_qp_init_attr {
            send_cq: cq,
            recv_cq: cq,
            cap: qp_cap(sizes),
            qp_type: QpType::Rc.code().into(),
            ..Default::default()
        };
        // SAFETY: the PD and the CQ are alive, and nothing else sees the QP.
        unsafe {
            let qp = NonNull::new(ibv_create_qp(self.pd.as_ptr(), &mut init));
            qp.map(|qp| ibv_destroy_qp(qp.as_ptr())).is_some()
        }
    }
}

impl Drop for Trial<'_> {
    fn drop(&mut self) {
        let Verbs { ibv_destroy_cq, ibv_dealloc_pd, .. } = self.context.verbs;
        // SAFETY: both are ours, and no QP is left.
        unsafe {
            if let Some(cq) = self.cq {
                ibv_destroy_cq(cq.as_ptr());
            }
            ibv_dealloc_pd(self.pd.as_ptr());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::largest;

    #[test]
    fn the_search_finds_any_limit() {
        for most in [0, 1, 2, 1024, u32::MAX] {
            for limit in [0, 1, 511, 512, 1023, 1024, u32::MAX] {
                assert_eq!(largest(most, |n| n <= limit), limit.min(most));
            }
        }
    }
}
