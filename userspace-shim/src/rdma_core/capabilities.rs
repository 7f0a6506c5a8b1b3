//! Which optional verbs a device has through this provider.

use bareverbs::{Capabilities, DeviceAttr, QpType};

use super::context::Context;
use super::ffi::*;
use super::trial::Trial;

/// The driver's flags that hold through us as they are.
const PASSED_ON: Capabilities = Capabilities::BAD_PKEY_COUNTER
    .union(Capabilities::BAD_QKEY_COUNTER)
    .union(Capabilities::PATH_MIGRATION)
    .union(Capabilities::CHANGE_PORT)
    .union(Capabilities::AH_PORT_CHECK)
    .union(Capabilities::PORT_ACTIVE_EVENT)
    .union(Capabilities::SYSTEM_IMAGE_GUID)
    .union(Capabilities::RNR_NAK)
    .union(Capabilities::RESIZE_SRQ)
    .union(Capabilities::WINDOWS_1)
    .union(Capabilities::WINDOWS_2);

/// Soft-RoCE stores an alternate path and never moves to it, and a failed send fails all of any QP.
const NOT_IN_SOFT_ROCE: Capabilities =
    Capabilities::PATH_MIGRATION.union(Capabilities::SQE_RECOVERY);

pub(super) fn is_soft_roce(attr: &DeviceAttr) -> bool {
    attr.vendor_id() == 0xff_ffff
}

/// `attr` has the device's identity and limits, and `flags` are its driver's.
pub(super) fn of(
    context: &Context,
    trial: &Trial<'_>,
    attr: &DeviceAttr,
    flags: u32,
) -> Capabilities {
    use Capabilities as C;
    let reported = C::from_bits_retain(flags.into());
    let may_describe = rustix::fs::access(context.description_file(), rustix::fs::Access::WRITE_OK);
    let drains = trial.drains();
    let has_ud = attr.max_address_handles() > 0 && (drains || trial.has_type(QpType::Ud));
    // A raw packet QP receives only what a flow steers to it.
    let steers = flags & IBV_DEVICE_MANAGED_FLOW_STEERING != 0;
    let serves_atomic_writes = context.extended_flags() & DEVICE_ATOMIC_WRITE != 0;
    let found = [
        (C::CURRENT_QP_STATE | C::PROVIDER_DATA | C::LANES, true),
        (C::MODIFY_DEVICE, may_describe.is_ok()),
        (C::UC, trial.has_type(QpType::Uc)),
        (C::UD, has_ud),
        (C::MULTICAST, has_ud && attr.max_multicast_groups() > 0),
        (C::RAW_ETHERNET, steers && trial.has_type(QpType::RawEthernet)),
        (C::SRQ, attr.max_srqs() > 0),
        (C::WINDOWS_2, flags & IBV_DEVICE_MEM_WINDOW_TYPE_2A != 0),
        (C::ATOMIC_WRITE, serves_atomic_writes && trial.posts_atomic_writes()),
        (C::RESIZE_CQ, trial.resizes_cqs()),
        (C::RESIZE_QUEUES, reported.contains(C::RESIZE_QUEUES) && trial.resizes_qps()),
        (C::DRAIN, drains),
        // The specification requires it, and no driver has a flag for it.
        (C::SQE_RECOVERY, context.is_infiniband),
    ];
    let found: C = found.into_iter().filter_map(|(flag, is_so)| is_so.then_some(flag)).collect();
    let lacking = if is_soft_roce(attr) { NOT_IN_SOFT_ROCE } else { C::empty() };
    (reported & PASSED_ON | found).difference(lacking)
}
