//! The port's MTU and state.

use bareverbs::Mtu;

/// A port's MTU counts the Ethernet header, a VLAN tag and the frame check sequence.
pub(crate) const OVERHEAD: usize = 22;
const CHECK_SEQUENCE_LEN: usize = 4;
const FIRST_MTU: usize = 1500 + OVERHEAD;
/// What Linux allows for the headers of a RoCE packet.
const ROCE_HEADER_ROOM: usize = 96;

pub(crate) struct PhysicalPort {
    pub(crate) max_mtu: usize,
    pub(crate) mtu: usize,
    pub(crate) has_carrier: bool,
    pub(crate) is_enabled: bool,
}

impl PhysicalPort {
    pub(crate) fn new(link_mtu: usize, has_carrier: bool) -> Self {
        let max_mtu = link_mtu + OVERHEAD;
        Self { max_mtu, mtu: FIRST_MTU.min(max_mtu), has_carrier, is_enabled: false }
    }

    pub(crate) fn reset(&mut self) {
        *self = Self::new(self.max_mtu - OVERHEAD, self.has_carrier);
    }

    pub(crate) fn is_up(&self) -> bool {
        self.has_carrier && self.is_enabled
    }

    pub(crate) fn carries(&self, frame: &[u8]) -> bool {
        self.is_up() && frame.len() + CHECK_SEQUENCE_LEN <= self.mtu
    }

    /// The longest datagram.
    pub(crate) fn roce_mtu(&self) -> Mtu {
        Mtu::at_most(self.mtu.saturating_sub(OVERHEAD + ROCE_HEADER_ROOM)).unwrap_or(Mtu::B256)
    }
}
