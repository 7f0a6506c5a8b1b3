//! The rate of a QP that has been told of congestion.
//!
//! As in DCQCN, a notification cuts the rate by a share that follows how often they come, and the rate
//! then closes in on a target. But DCQCN's timers and steps are tuned to one line rate, and
//! an adapter knows neither its own nor the bottleneck's. So cuts are spaced in bytes, and the target
//! moves by shares of itself: down with each notification, and up with time. A faster QP gets more
//! notifications and grows no faster, which is what evens out the shares.

use bareverbs::{Instant, Mtu};

/// Rates are in bytes per millisecond.
const MILLISECOND: u64 = 1_000_000;
/// 2 Mb/s, at which the largest packets are 16 ms apart.
const SLOWEST: u32 = 1 << 8;
/// 67 Gb/s, which stands for no limit.
const FASTEST: u32 = 1 << 23;
/// The bytes from one change of the rate to the next.
const ROUND: u32 = 16 * 1024;
/// Each notification takes a packet's bytes in this many off the target: a 128th at an MTU of 1024.
const EROSION: u32 = 128 * 1024;
/// The target is never more than this many times the rate that a cut has left.
const REACH: u32 = 8;
/// The rate grows at a pace that would add as much again in 2 to this power nanoseconds: 134 ms.
const GROWTH: u32 = 27;
/// That pace rises by as much again for every 2 to this power nanoseconds since a cut: 67 ms.
const BOLDNESS: u32 = 26;
/// After this long with no cut, the rate says nothing about the network any more.
const MEMORY: u64 = 1000 * MILLISECOND;

pub(super) struct Rate {
    current: u32,
    /// What it recovers to.
    target: u32,
    /// The moving average of how many rounds have a cut, in 256ths.
    alpha: u8,
    /// Whether this round began with a cut.
    is_cut: bool,
    /// The bytes of this round so far.
    sent: u32,
    round_start: Instant,
    last_cut: Instant,
}

fn nanos_between(earlier: Instant, later: Instant) -> u64 {
    later.as_nanos().saturating_sub(earlier.as_nanos())
}

impl Rate {
    /// The rate after a first notification.
    pub(super) const fn new(now: Instant) -> Self {
        Self {
            current: FASTEST / 2,
            target: FASTEST / 2,
            alpha: u8::MAX,
            is_cut: true,
            sent: 0,
            round_start: now,
            last_cut: now,
        }
    }

    /// The nanoseconds that `bytes` take.
    pub(super) fn time_for(&self, bytes: u32) -> u64 {
        u64::from(bytes).wrapping_mul(MILLISECOND).checked_div(self.current.into()).unwrap_or(0)
    }

    /// How many nanoseconds of sending may be made up for, since no poll comes just on time.
    pub(super) fn leeway(&self) -> u64 {
        self.time_for(ROUND).min(MILLISECOND)
    }

    /// Whether the QP can do without a limit again.
    pub(super) fn has_recovered(&self, now: Instant) -> bool {
        self.current >= FASTEST || nanos_between(self.last_cut, now) > MEMORY
    }

    pub(super) fn on_notification(&mut self, now: Instant, mtu: Mtu) {
        let step = self.target.checked_div(EROSION >> mtu.bytes().trailing_zeros()).unwrap_or(0);
        self.target = self.target.saturating_sub(step).max(SLOWEST);
        self.current = self.current.min(self.target);
        let (elapsed, round) = (nanos_between(self.round_start, now), self.time_for(ROUND));
        // The last cut has had no time to show.
        if self.is_cut && elapsed < round {
            return;
        }
        self.start_round(now);
        // A limit that the QP does not come near holds nothing back, and is not worth returning to.
        let is_slack = elapsed / 2 > round;
        let share = if is_slack { 256 } else { u32::from(self.alpha) };
        let cut = (self.current / 2).saturating_mul(share) / 256;
        self.current = self.current.saturating_sub(cut).max(SLOWEST);
        self.target =
            self.target.min(self.current.saturating_mul(if is_slack { 1 } else { REACH }));
        self.alpha = self.alpha.saturating_add(!self.alpha / 4);
        (self.is_cut, self.last_cut) = (true, now);
    }

    pub(super) fn on_sent(&mut self, now: Instant, bytes: u32) {
        self.sent = self.sent.saturating_add(bytes);
        if self.sent < ROUND {
            return;
        }
        self.start_round(now);
        if !core::mem::take(&mut self.is_cut) {
            self.alpha = self.alpha.saturating_sub(self.alpha / 4);
        }
        self.current = self.current.midpoint(self.target);
    }

    /// Grows both rates for the time that the last round took, by half at most.
    fn start_round(&mut self, now: Instant) {
        let boldness = (nanos_between(self.last_cut, now) >> BOLDNESS).wrapping_add(1);
        let span = nanos_between(self.round_start, now).saturating_mul(boldness);
        for rate in [&mut self.current, &mut self.target] {
            let gain = u64::from(*rate).saturating_mul(span) >> GROWTH;
            let gain = u32::try_from(gain).unwrap_or(u32::MAX).min(*rate / 2);
            *rate = rate.saturating_add(gain).min(2 * FASTEST);
        }
        (self.sent, self.round_start) = (0, now);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Sends a round at the full rate, and gives the time after it.
    fn round(rate: &mut Rate, now: Instant) -> Instant {
        let end = Instant::from_nanos(now.as_nanos() + rate.time_for(ROUND));
        rate.on_sent(end, ROUND);
        end
    }

    #[test]
    fn a_burst_of_notifications_only_erodes_the_rate() {
        let mut rate = Rate::new(Instant::ZERO);
        (0..16).for_each(|nanos| rate.on_notification(Instant::from_nanos(nanos), Mtu::B1024));
        assert!((FASTEST / 16 * 7..FASTEST / 2).contains(&rate.current));
    }

    #[test]
    fn a_rare_notification_cuts_little_and_is_soon_made_good() {
        let (mut rate, mut now) = (Rate::new(Instant::ZERO), Instant::ZERO);
        (0..10).for_each(|_| now = round(&mut rate, now));
        let before = rate.current;
        rate.on_notification(now, Mtu::B1024);
        assert!((before / 10 * 9..before).contains(&rate.current));
        (0..8).for_each(|_| now = round(&mut rate, now));
        assert!(rate.current > before / 100 * 99);
    }

    #[test]
    fn endless_notifications_leave_the_slowest_rate_which_recovers_within_a_second() {
        let (mut rate, mut now) = (Rate::new(Instant::ZERO), Instant::ZERO);
        for millis in 0..5000 {
            now = Instant::from_nanos(millis * MILLISECOND);
            rate.on_notification(now, Mtu::B1024);
        }
        assert!((SLOWEST..2 * SLOWEST).contains(&rate.current), "{}", rate.current);
        while rate.current < FASTEST {
            assert!(!rate.has_recovered(now));
            now = round(&mut rate, now);
        }
    }
}
