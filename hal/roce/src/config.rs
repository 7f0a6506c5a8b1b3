//! How an adapter is sized and tuned.

use bareverbs::{Capacity, Error, Result, Status, Text};

/// Keys and QP numbers hold a slot in their low bits, and need some changing ones above.
const MAX_SLOTS: u32 = 1 << 20;
/// Far below half of the PSNs, so that no old packet looks new.
const MAX_WINDOW: u32 = 1 << 16;

/// How an adapter is sized and tuned. It is `const`, so that it can size a `static` arena.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Config {
    pub(crate) capacity: Capacity,
    pub(crate) name: Option<Text>,
    pub(crate) window: u32,
    pub(crate) neighbours: usize,
    pub(crate) ping_len: usize,
}

impl Config {
    /// An adapter for `capacity`, which may have up to 2²⁰ QPs and as many regions.
    pub const fn new(capacity: Capacity) -> Self {
        Self { capacity, name: Text::new("bareverbs0"), window: 64, neighbours: 8, ping_len: 1500 }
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

    /// Sets how many neighbours' MAC addresses are remembered; 8 otherwise. A connected QP keeps
    /// its peer's, so this does not limit the number of peers.
    #[must_use]
    pub const fn with_neighbours(mut self, neighbours: usize) -> Self {
        self.neighbours = neighbours;
        self
    }

    /// Sets the longest ping that is answered, counted from the IP header; 1500 otherwise. An
    /// ordinary ping has 84 bytes, and 0 answers none.
    #[must_use]
    pub const fn with_ping_len(mut self, bytes: usize) -> Self {
        self.ping_len = bytes;
        self
    }

    pub(crate) fn check(&self) -> Result<()> {
        let faults = [
            (self.name.is_none(), "name"),
            (!(1..=MAX_WINDOW).contains(&self.window), "window"),
            (self.capacity.qps() > MAX_SLOTS, "qps"),
            (self.capacity.regions() > MAX_SLOTS, "regions"),
        ];
        match faults.into_iter().find(|(faulty, _)| *faulty) {
            Some((_, subject)) => Err(Error::new(Status::InvalidParameter, subject)),
            None => Ok(()),
        }
    }
}
