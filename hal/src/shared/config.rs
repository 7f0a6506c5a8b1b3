//! How a MAC is shared.

use bareverbs::Arena;

use super::filters::Filters;
use crate::VlanId;
use crate::wire::Ethernet;

/// Who is given the echo requests that come to a [`SharedMac`](crate::SharedMac).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum Pings {
    /// The adapter, which answers even while the stack is not polled. This suits a stack that has
    /// no address but the adapter's.
    Adapter,
    /// The stack. This suits an adapter that has no address but the stack's.
    Stack,
    /// Both. An address that both have is then answered twice.
    Both,
}

/// The sizes and rules of a [`SharedMac`](crate::SharedMac).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct SharedMacConfig {
    pub(super) queue_bytes: usize,
    pub(super) mtu: usize,
    pub(super) filters: usize,
    pub(super) vlan: Option<VlanId>,
    pub(super) pings: Pings,
}

impl SharedMacConfig {
    /// A queue of 8 KiB, an MTU of 1500, 16 filter entries, no VLAN, and pings for the adapter.
    pub const fn new() -> Self {
        Self { queue_bytes: 8192, mtu: 1500, filters: 16, vlan: None, pings: Pings::Adapter }
    }

    /// Room for the frames that wait for the stack. Each takes its length and 2 bytes.
    #[must_use]
    pub const fn with_queue_bytes(self, queue_bytes: usize) -> Self {
        Self { queue_bytes, ..self }
    }

    /// The stack's MTU, unless the link's is lower. The adapter always has the link's.
    #[must_use]
    pub const fn with_mtu(self, mtu: usize) -> Self {
        Self { mtu, ..self }
    }

    /// Keeps track of this many multicast MAC addresses for each side. Once a side has asked for
    /// more, nothing that the other gives up is taken out of the link's filter.
    #[must_use]
    pub const fn with_filters(self, filters: usize) -> Self {
        Self { filters, ..self }
    }

    /// Puts a stack that knows nothing of VLANs on one: it gets only that VLAN's frames, without
    /// their tags, and its own are tagged. Otherwise frames pass as they are.
    #[must_use]
    pub const fn with_vlan(self, vlan: VlanId) -> Self {
        Self { vlan: Some(vlan), ..self }
    }

    /// Who is given echo requests.
    #[must_use]
    pub const fn with_pings(self, pings: Pings) -> Self {
        Self { pings, ..self }
    }

    /// The arena bytes that [`SharedMac::new`](crate::SharedMac::new) takes, at most.
    pub const fn arena_bytes(&self) -> usize {
        Arena::bytes_for::<u8>(self.queue_bytes)
            .saturating_add(Arena::bytes_for::<u8>(self.mtu.saturating_add(size_of::<Ethernet>())))
            .saturating_add(Filters::bytes(self.filters))
    }
}

impl Default for SharedMacConfig {
    fn default() -> Self {
        Self::new()
    }
}
