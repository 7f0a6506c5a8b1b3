//! What a device can do through this provider.

use std::ffi::c_int;

use bareverbs::{Capacity, DeviceAttr, Error, Result, Status};

use super::context::Context;
use super::objects::MARKERS;
use super::trial::{LEAST, Trial};
use super::{capabilities, driver};

/// The device's identity and limits. Those of a QP are no higher than `capacity` asks for.
pub(super) fn device_attr(context: &Context, capacity: &Capacity) -> Result<DeviceAttr> {
    let c = context.query_device()?;
    let count = |value: c_int| u32::try_from(value).unwrap_or(0);
    // A driver that does not say how many segments a read takes has no limit of its own for them.
    let read_segments = if c.max_sge_rd > 0 { c.max_sge_rd } else { c.max_sge };
    let segments = count(c.max_sge.min(read_segments)).min(capacity.segments());
    let depth = count(c.max_qp_wr).min(capacity.queue_depth());

    // No query gives the inline limit, and some drivers' other two are more than any QP can have.
    let trial = Trial::new(context)?;
    if !trial.fits(LEAST) {
        return Err(Error::new(Status::NotSupported, "the device cannot create an RC QP"));
    }
    let attr = driver::attr(context)?;
    Ok(attr
        .with_capabilities(capabilities::of(context, &trial, &attr, c.device_cap_flags))
        // A region that changes its access is registered twice for a moment.
        .with_max_regions(attr.max_regions().saturating_sub(1))
        .with_max_cq_depth(attr.max_cq_depth().saturating_sub(MARKERS))
        .with_max_queue_depth(largest(depth, |n| trial.fits(LEAST.with_send_depth(n))))
        .with_max_segments(largest(segments, |n| trial.fits(LEAST.with_segments(n))))
        .with_max_inline(largest(capacity.inline_bytes(), |n| trial.fits(LEAST.with_max_inline(n))))
        // Linux has none for programs.
        .with_max_fmrs(0)
        .with_max_maps_per_fmr(0))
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
