//! Time, which the caller supplies, and the two coded delays of the transport.

use core::time::Duration;

/// A moment on the caller's monotonic clock, in nanoseconds since any fixed start.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Instant(u64);

impl Instant {
    /// The start of the clock. As a deadline, it means "at once".
    pub const ZERO: Self = Self(0);

    /// The moment `nanos` after the start.
    #[inline]
    pub const fn from_nanos(nanos: u64) -> Self {
        Self(nanos)
    }

    /// Nanoseconds since the start.
    #[inline]
    pub const fn as_nanos(self) -> u64 {
        self.0
    }

    /// The moment `span` later, or the last that can be held.
    #[inline]
    #[must_use]
    pub const fn after(self, span: Duration) -> Self {
        let nanos = span.as_secs().saturating_mul(1_000_000_000);
        Self(self.0.saturating_add(nanos).saturating_add(span.subsec_nanos() as u64))
    }

    /// The time since `earlier`, or zero if that is later.
    #[inline]
    pub const fn since(self, earlier: Self) -> Duration {
        Duration::from_nanos(self.0.saturating_sub(earlier.0))
    }

    /// The earlier of two deadlines, where `None` is never.
    #[inline]
    pub fn earliest(a: Option<Self>, b: Option<Self>) -> Option<Self> {
        match (a, b) {
            (Some(a), Some(b)) => Some(a.min(b)),
            _ => a.or(b),
        }
    }
}

/// How long to wait for an answer before sending again: 4.096 µs × 2^code, for codes 1 to 31.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct AckTimeout(u8);

impl AckTimeout {
    /// Code 0: wait for ever.
    pub const NEVER: Self = Self(0);
    /// About half a second, as Linux chooses for RoCE.
    pub const DEFAULT: Self = Self(17);

    /// From its code. Verbs refuse one above 31.
    pub const fn new(code: u8) -> Self {
        Self(code)
    }

    /// The shortest timeout of at least `span`, up to 2.4 hours.
    pub const fn at_least(span: Duration) -> Self {
        let mut code = 1u8;
        while code < 31 && (4096 << code) < span.as_nanos() {
            code = code.wrapping_add(1);
        }
        Self(code)
    }

    /// The code.
    pub const fn get(self) -> u8 {
        self.0
    }

    /// When a wait that starts at `now` ends.
    #[inline]
    pub const fn deadline(self, now: Instant) -> Option<Instant> {
        match self.0 {
            code @ 1..=31 => Some(Instant(now.0.saturating_add(4096 << code))),
            _ => None,
        }
    }
}

/// How long a responder with no receive posted asks its peer to wait, as a 5-bit code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct RnrDelay(u8);

impl RnrDelay {
    /// 0.64 ms.
    pub const DEFAULT: Self = Self(12);

    /// From its code: 1 is 10 µs, 31 is 491.52 ms, and 0 is 655.36 ms. Verbs refuse one above 31.
    pub const fn new(code: u8) -> Self {
        Self(code)
    }

    /// The code.
    pub const fn get(self) -> u8 {
        self.0
    }

    /// The delay.
    pub const fn duration(self) -> Duration {
        // From code 2 on, the delays go 20, 30, 40, 60, 80, 120 µs: two steps to a doubling.
        let micros = match self.0 {
            1 => 10,
            code @ 2..=31 if code % 2 == 0 => 10 << (code / 2),
            code @ 2..=31 => 15 << (code / 2),
            _ => 655_360,
        };
        Duration::from_micros(micros)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rnr_delays_follow_the_specification() {
        for (code, micros) in [(0, 655_360), (1, 10), (3, 30), (12, 640), (19, 7680), (31, 491_520)]
        {
            assert_eq!(RnrDelay::new(code).duration(), Duration::from_micros(micros));
        }
    }

    #[test]
    fn ack_timeouts_round_up() {
        assert_eq!(AckTimeout::at_least(Duration::from_millis(67)), AckTimeout::new(14));
        assert_eq!(AckTimeout::at_least(Duration::from_millis(68)), AckTimeout::new(15));
        assert_eq!(AckTimeout::at_least(Duration::MAX), AckTimeout::new(31));
        assert_eq!(AckTimeout::new(14).deadline(Instant::ZERO), Some(Instant(67_108_864)));
        assert_eq!(AckTimeout::NEVER.deadline(Instant::ZERO), None);
    }

    #[test]
    fn the_clock_saturates() {
        assert_eq!(Instant(5).after(Duration::MAX), Instant(u64::MAX));
        assert_eq!(Instant(5).since(Instant(9)), Duration::ZERO);
    }
}
