//! The clock that host devices run on.

use std::time::Duration;

use bareverbs::Instant;
use rustix::time::{ClockId, Timespec, clock_gettime};

/// The time on `CLOCK_MONOTONIC`, which is the clock of every [`HostDevice`](crate::HostDevice)
/// and of its deadlines.
#[inline]
pub fn now() -> Instant {
    let time = Duration::try_from(clock_gettime(ClockId::Monotonic));
    Instant::ZERO.after(time.unwrap_or_default())
}

/// When a wait that starts now ends.
pub(super) fn end_of(timeout: Option<Duration>) -> Option<Instant> {
    timeout.map(|span| now().after(span))
}

pub(super) fn has_come(deadline: Option<Instant>) -> bool {
    deadline.is_some_and(|deadline| deadline <= now())
}

pub(super) fn timespec(span: Duration) -> Timespec {
    let tv_sec = span.as_secs().try_into().unwrap_or(i64::MAX);
    Timespec { tv_sec, tv_nsec: span.subsec_nanos().into() }
}
