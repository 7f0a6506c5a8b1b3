//! The sizes of an interface's tables.

use bareverbs::Arena;

use super::addresses::Addresses;
use super::neighbours::Neighbours;
use crate::multicast::Groups;
use crate::protocols::frame::LINK_HEADER_LEN;

/// The sizes of an [`Interface`](crate::Interface)'s tables.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct InterfaceConfig {
    addresses: usize,
    neighbours: usize,
    groups: usize,
    ping_len: usize,
}

impl InterfaceConfig {
    /// One address, 8 neighbours, no groups, and pings of up to 1500 bytes.
    pub const fn new() -> Self {
        Self { addresses: 1, neighbours: 8, groups: 0, ping_len: 1500 }
    }

    /// Room for this many addresses, besides an IPv6 link-local one.
    #[must_use]
    pub const fn with_addresses(self, addresses: usize) -> Self {
        Self { addresses, ..self }
    }

    /// Remembers the MAC addresses of this many neighbours: at least one.
    #[must_use]
    pub const fn with_neighbours(self, neighbours: usize) -> Self {
        Self { neighbours, ..self }
    }

    /// Room to join this many multicast groups. One group on two VLANs counts twice.
    #[must_use]
    pub const fn with_groups(self, groups: usize) -> Self {
        Self { groups, ..self }
    }

    /// Answers pings of up to this many bytes, counted from the IP header.
    #[must_use]
    pub const fn with_ping_len(self, ping_len: usize) -> Self {
        Self { ping_len, ..self }
    }

    /// The most addresses, besides an IPv6 link-local one.
    pub const fn addresses(&self) -> usize {
        self.addresses
    }

    /// The most neighbours that are remembered.
    pub const fn neighbours(&self) -> usize {
        self.neighbours
    }

    /// The most groups that can be joined.
    pub const fn groups(&self) -> usize {
        self.groups
    }

    /// The longest ping that is answered.
    pub const fn ping_len(&self) -> usize {
        self.ping_len
    }

    /// The arena bytes that [`Interface::new`](crate::Interface::new) takes.
    pub const fn arena_bytes(&self) -> usize {
        Addresses::bytes(self.slots())
            .saturating_add(Neighbours::bytes(self.neighbours))
            .saturating_add(Groups::bytes(self.groups, self.slots()))
            .saturating_add(Arena::bytes_for::<u8>(self.echo_len()))
    }

    pub(super) const fn slots(&self) -> usize {
        self.addresses.saturating_add(1)
    }

    pub(super) const fn echo_len(&self) -> usize {
        self.ping_len.saturating_add(LINK_HEADER_LEN)
    }
}

impl Default for InterfaceConfig {
    fn default() -> Self {
        Self::new()
    }
}
