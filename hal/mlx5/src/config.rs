//! How the driver is sized and tuned.

use core::time::Duration;

use bareverbs::{Capacity, Error, Mtu, Result, Status, Text};
use bareverbs_hal::InterfaceConfig;

/// The most bytes of headers in a RoCEv2 packet, from IPv6's to the ICRC.
const ROCE_OVERHEAD: usize = 96;
/// An Ethernet header, a VLAN tag and the frame check sequence.
const FRAMING: u16 = 22;

/// How the driver is sized and tuned. It is `const`, so that it can size a `static` arena.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Config {
    pub(crate) capacity: Capacity,
    pub(crate) name: Option<Text>,
    pub(crate) interface: InterfaceConfig,
    pub(crate) link_mtu: u16,
    pub(crate) firmware_bytes: usize,
    pub(crate) timeout: Duration,
    pub(crate) vector: u16,
}

impl Config {
    /// A driver for `capacity`, or for as much of it as the card has.
    pub const fn new(capacity: Capacity) -> Self {
        Self {
            capacity,
            name: Text::new("connectx0"),
            interface: InterfaceConfig::new().with_groups(capacity.attachments() as usize),
            link_mtu: 1500,
            firmware_bytes: 256 << 20,
            timeout: Duration::from_secs(60),
            vector: 0,
        }
    }

    /// What it has room for.
    pub const fn capacity(&self) -> &Capacity {
        &self.capacity
    }

    /// Sets the device's name, of up to 64 bytes. It is `connectx0` otherwise.
    #[must_use]
    pub const fn with_name(mut self, name: &str) -> Self {
        self.name = Text::new(name);
        self
    }

    /// Sets the largest IP packet on the link, from 352 bytes up; 1500 otherwise. That carries an
    /// RDMA MTU of 1024, and 4192 carries 4096.
    #[must_use]
    pub const fn with_link_mtu(mut self, bytes: u16) -> Self {
        self.link_mtu = bytes;
        self
    }

    /// Sets how many IP addresses the port can have, besides an IPv6 link-local one; 1 otherwise.
    #[must_use]
    pub const fn with_addresses(mut self, addresses: usize) -> Self {
        self.interface = self.interface.with_addresses(addresses);
        self
    }

    /// Sets how many neighbours' MAC addresses are remembered; 8 otherwise. A connected QP keeps its
    /// peer's, so this does not limit the number of peers.
    #[must_use]
    pub const fn with_neighbours(mut self, neighbours: usize) -> Self {
        self.interface = self.interface.with_neighbours(neighbours);
        self
    }

    /// Sets the most DMA memory that the card's firmware is given; 256 MiB otherwise. Pages are
    /// allocated only when it asks for them.
    #[must_use]
    pub const fn with_firmware_bytes(mut self, bytes: usize) -> Self {
        self.firmware_bytes = bytes;
        self
    }

    /// Sets how long the card may take over one command, and twice that to start; 60 s otherwise, as
    /// in Linux. After that it counts as failed.
    #[must_use]
    pub const fn with_timeout(mut self, timeout: Duration) -> Self {
        self.timeout = timeout;
        self
    }

    /// Sets the MSI-X vector that the card raises after
    /// [`prepare_sleep`](bareverbs::Device::prepare_sleep); 0 otherwise.
    #[must_use]
    pub const fn with_vector(mut self, vector: u16) -> Self {
        self.vector = vector;
        self
    }

    pub(crate) fn rdma_mtu(&self) -> Option<Mtu> {
        Mtu::at_most(usize::from(self.link_mtu).checked_sub(ROCE_OVERHEAD)?)
    }

    pub(crate) const fn frame_bytes(&self) -> u16 {
        self.link_mtu.saturating_add(FRAMING)
    }

    pub(crate) fn check(&self) -> Result<()> {
        let faults = [
            (self.name.is_none(), "name"),
            (self.rdma_mtu().is_none(), "link_mtu"),
            (self.vector >= 1 << 11, "vector"),
            (self.timeout.is_zero(), "timeout"),
        ];
        match faults.into_iter().find(|(faulty, _)| *faulty) {
            Some((_, subject)) => Err(Error::new(Status::InvalidParameter, subject)),
            None => Ok(()),
        }
    }
}
