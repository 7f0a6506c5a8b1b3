//! How an adapter is sized and tuned.

use core::time::Duration;

use bareverbs::{Capacity, Error, Result, Status, Text};
use bareverbs_hal::InterfaceConfig;

/// Keys and QP numbers hold a slot in their low bits, and need some changing ones above.
const MAX_SLOTS: u32 = 1 << 20;
/// Far below half of the PSNs, so that no old packet looks new.
const MAX_WINDOW: u32 = 1 << 16;

/// How congestion notifications are sent.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub(crate) struct Cnps {
    pub(crate) interval: Duration,
    pub(crate) traffic_class: u8,
}

/// How an adapter is sized and tuned. It is `const`, so that it can size a `static` arena.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Config {
    pub(crate) capacity: Capacity,
    pub(crate) name: Option<Text>,
    pub(crate) window: u32,
    pub(crate) ack_delay: Duration,
    pub(crate) controls_congestion: bool,
    pub(crate) cnps: Cnps,
    pub(crate) interface: InterfaceConfig,
    pub(crate) ports: usize,
    pub(crate) pkeys: u16,
    pub(crate) has_loopback: bool,
}

impl Config {
    /// An adapter for `capacity`, which may have up to 2²⁰ QPs, and as many regions and windows.
    pub const fn new(capacity: Capacity) -> Self {
        Self {
            capacity,
            name: Text::new("bareverbs0"),
            window: 64,
            ack_delay: Duration::ZERO,
            controls_congestion: true,
            cnps: Cnps { interval: Duration::from_micros(50), traffic_class: 48 << 2 },
            interface: InterfaceConfig::new().with_groups(capacity.attachments() as usize),
            ports: 1,
            pkeys: 1,
            has_loopback: true,
        }
    }

    /// What it has room for.
    pub const fn capacity(&self) -> &Capacity {
        &self.capacity
    }

    /// Sets the device's name, of up to 64 bytes. It is `bareverbs0` otherwise.
    #[must_use]
    pub const fn with_name(mut self, name: &str) -> Self {
        self.name = Text::new(name);
        self
    }

    /// Sets how many packets a QP may have unacknowledged, or asked for by reads: 1 to 65,536, and
    /// 64 otherwise. Longer reads go out in parts. Lower it if a MAC's receive ring is smaller, and
    /// raise it for a long, fast path.
    #[must_use]
    pub const fn with_window(mut self, packets: u32) -> Self {
        self.window = packets;
        self
    }

    /// Lets the acknowledgement of a message wait this long for the program's reply, so that both leave
    /// in one burst; zero otherwise. It waits only while replies keep coming that quickly. Where each
    /// burst is a system call, this nearly halves the time of a round trip.
    ///
    /// The device must then be polled by its deadline even after the program has its completion.
    #[must_use]
    pub const fn with_ack_delay(mut self, delay: Duration) -> Self {
        self.ack_delay = delay;
        self
    }

    /// Sets whether connected QPs control congestion, which they do otherwise: their packets are
    /// ECN-capable, they answer a switch's marks with congestion notifications (CNPs), and they slow
    /// down for their peers' CNPs. Firmware that turns it off in a `const` is linked without it.
    #[must_use]
    pub const fn with_congestion_control(mut self, is_on: bool) -> Self {
        self.controls_congestion = is_on;
        self
    }

    /// Sets the least time between two CNPs of one QP; 50 µs otherwise.
    #[must_use]
    pub const fn with_cnp_interval(mut self, interval: Duration) -> Self {
        self.cnps.interval = interval;
        self
    }

    /// Sets the traffic class of CNPs; otherwise `48 << 2`, which is DSCP 48. On a VLAN its top three
    /// bits are their priority. Its ECN bits are ignored.
    #[must_use]
    pub const fn with_cnp_traffic_class(mut self, class: u8) -> Self {
        self.cnps.traffic_class = class;
        self
    }

    /// Sets how many neighbours' MAC addresses each port remembers; 8 otherwise. A connected QP keeps
    /// its peer's, so this does not limit the number of peers.
    #[must_use]
    pub const fn with_neighbours(mut self, neighbours: usize) -> Self {
        self.interface = self.interface.with_neighbours(neighbours);
        self
    }

    /// Sets the longest ping that is answered, counted from the IP header; 1500 otherwise. An
    /// ordinary ping has 84 bytes, and 0 answers none.
    #[must_use]
    pub const fn with_ping_len(mut self, bytes: usize) -> Self {
        self.interface = self.interface.with_ping_len(bytes);
        self
    }

    /// Sets how many IP addresses a port can have, besides an IPv6 link-local one; 1 otherwise.
    #[must_use]
    pub const fn with_addresses(mut self, addresses: usize) -> Self {
        self.interface = self.interface.with_addresses(addresses);
        self
    }

    /// Sets how many ports there is room for, up to 32; 1 otherwise.
    #[must_use]
    pub const fn with_ports(mut self, ports: usize) -> Self {
        self.ports = ports;
        self
    }

    /// Sets the length of a port's P_Key table; 1 otherwise. The first entry starts as the default
    /// partition's, and the others empty.
    #[must_use]
    pub const fn with_pkeys(mut self, pkeys: u16) -> Self {
        self.pkeys = pkeys;
        self
    }

    /// Sets whether QPs can reach the others of their own port, which they can otherwise. It takes the
    /// room for one frame.
    #[must_use]
    pub const fn with_loopback(mut self, has_loopback: bool) -> Self {
        self.has_loopback = has_loopback;
        self
    }

    pub(crate) fn check(&self) -> Result<()> {
        let faults = [
            (self.name.is_none(), "name"),
            (!(1..=MAX_WINDOW).contains(&self.window), "window"),
            (self.capacity.qps() > MAX_SLOTS, "qps"),
            (self.capacity.regions() > MAX_SLOTS, "regions"),
            (self.capacity.windows() > MAX_SLOTS, "windows"),
            (!(1..=32).contains(&self.ports), "ports"),
            (self.pkeys == 0, "pkeys"),
        ];
        match faults.into_iter().find(|(faulty, _)| *faulty) {
            Some((_, subject)) => Err(Error::new(Status::InvalidParameter, subject)),
            None => Ok(()),
        }
    }
}
