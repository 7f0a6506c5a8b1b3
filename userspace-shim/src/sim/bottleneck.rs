//! A slow port of the switch, whose queue marks frames as it fills and drops them when it is full.

use std::time::Duration;

use bareverbs::Instant;
use bareverbs_hal::wire::{Ethernet, Ipv4};
use zerocopy::FromBytes;

use super::Stats;
use super::dice::Dice;

/// What a frame takes on a cable besides its bytes: preamble, frame check sequence and gap.
const FRAMING: usize = 24;
/// The ECN bits of a traffic class. Both are set in a marked packet, and neither in one that may not be.
const ECN: u8 = 3;

/// The speed of a switch port and the size of its queue, for
/// [`SimLink::set_bottleneck`](super::SimLink::set_bottleneck). Each frame takes 24 bytes more than its
/// length, as on a cable.
///
/// The station sends at that speed too. Its link is busy while as many bytes wait as the queue holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Bottleneck {
    bits_per_second: u64,
    queue_bytes: usize,
    marking: Option<(usize, usize)>,
}

impl Bottleneck {
    /// A port that drops the frames which do not fit in its queue, and marks none. A speed of 0 counts
    /// as 1.
    pub const fn new(bits_per_second: u64, queue_bytes: usize) -> Self {
        Self { bits_per_second, queue_bytes, marking: None }
    }

    /// Marks ECN-capable packets as they join the queue: none while it holds up to `from_bytes`, all
    /// once it holds more than `to_bytes`, and a rising share between the two.
    #[must_use]
    pub const fn with_marking(mut self, from_bytes: usize, to_bytes: usize) -> Self {
        self.marking = Some((from_bytes, to_bytes));
        self
    }

    fn bytes_in(&self, span: Duration) -> f64 {
        span.as_secs_f64() * self.bits_per_second.max(1) as f64 / 8.0
    }

    /// Adds a frame to a queue that would have been empty at `empty_at`. Gives the time until it has left.
    fn append(&self, frame: &[u8], empty_at: &mut Instant, now: Instant) -> Duration {
        let seconds = (frame.len() + FRAMING) as f64 / self.bytes_in(Duration::from_secs(1));
        *empty_at = now.max(*empty_at).after(Duration::from_secs_f64(seconds));
        empty_at.since(now)
    }
}

/// A queue for each direction. All that is kept of one is when its last frame will have left.
pub(super) struct SlowPort {
    port: Bottleneck,
    to_station: Instant,
    from_station: Instant,
}

impl SlowPort {
    pub(super) const fn new(port: Bottleneck) -> Self {
        Self { port, to_station: Instant::ZERO, from_station: Instant::ZERO }
    }

    /// Whether the station has to wait before it sends more.
    pub(super) fn is_busy(&self, now: Instant) -> bool {
        self.port.bytes_in(self.from_station.since(now)) > self.port.queue_bytes as f64
    }

    /// Gives the time until a frame from the station is in the switch.
    pub(super) fn take(&mut self, frame: &[u8], now: Instant) -> Duration {
        self.port.append(frame, &mut self.from_station, now)
    }

    /// Gives the time until a frame for the station has left, or `None` if it is dropped.
    pub(super) fn admit(
        &mut self,
        frame: &mut [u8],
        now: Instant,
        dice: &mut Dice,
        stats: &mut Stats,
    ) -> Option<Duration> {
        let held = self.port.bytes_in(self.to_station.since(now));
        if held + (frame.len() + FRAMING) as f64 > self.port.queue_bytes as f64 {
            stats.overflowed += 1;
            return None;
        }
        if let Some((from, to)) = self.port.marking
            && dice.chance((held - from as f64) / to.saturating_sub(from).max(1) as f64)
        {
            stats.marked += u64::from(mark(frame).is_some());
        }
        Some(self.port.append(frame, &mut self.to_station, now))
    }
}

/// Marks a packet, if it is ECN-capable.
fn mark(frame: &mut [u8]) -> Option<()> {
    let (ethernet, tag, packet) = Ethernet::parse(frame)?;
    let ether_type = tag.map_or(ethernet.ether_type, |tag| tag.ether_type);
    let start = frame.len() - packet.len();
    if ether_type == Ethernet::IPV4 {
        let (header, payload) = Ipv4::parse(packet)?;
        let (class, len) = (header.traffic_class, payload.len().try_into().ok()?);
        let (header, _) = Ipv4::mut_from_prefix(&mut frame[start..]).ok()?;
        (class & ECN != 0).then(|| {
            header.traffic_class |= ECN;
            header.finish(len);
        })
    } else {
        // The low half of IPv6's class is the high half of its second byte.
        let byte = frame.get_mut(start + 1).filter(|_| ether_type == Ethernet::IPV6)?;
        (*byte & ECN << 4 != 0).then(|| *byte |= ECN << 4)
    }
}
