//! ARP for IPv4 over Ethernet (RFC 826).

use core::net::Ipv4Addr;

use zerocopy::network_endian::U16;
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout, Unaligned};

use crate::MacAddr;
use crate::wire::Ethernet;

/// Ethernet hardware, the IPv4 protocol, and the lengths of their addresses.
const IPV4_OVER_ETHERNET: [u8; 6] = [0, 1, 8, 0, 6, 4];
const REQUEST: U16 = U16::new(1);
const REPLY: U16 = U16::new(2);

#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
#[repr(C)]
pub(crate) struct Station {
    pub(crate) mac: MacAddr,
    ip: [u8; 4],
}

impl Station {
    pub(crate) const fn new(mac: MacAddr, ip: Ipv4Addr) -> Self {
        Self { mac, ip: ip.octets() }
    }

    pub(crate) fn ip(self) -> Ipv4Addr {
        self.ip.into()
    }
}

/// A whole ARP frame.
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
#[repr(C)]
pub(crate) struct Arp {
    ethernet: Ethernet,
    kind: [u8; 6],
    operation: U16,
    pub(crate) sender: Station,
    pub(crate) target: Station,
}

impl Arp {
    pub(crate) fn parse(frame: &[u8]) -> Option<&Self> {
        let (arp, _) = Self::ref_from_prefix(frame).ok()?;
        let is_known = arp.kind == IPV4_OVER_ETHERNET && [REQUEST, REPLY].contains(&arp.operation);
        (is_known && !arp.sender.mac.is_multicast()).then_some(arp)
    }

    pub(crate) const fn request(sender: Station, wanted: Ipv4Addr) -> Self {
        Self::new(MacAddr::BROADCAST, REQUEST, sender, Station::new(MacAddr::new([0; 6]), wanted))
    }

    pub(crate) const fn reply(sender: Station, asker: Station) -> Self {
        Self::new(asker.mac, REPLY, sender, asker)
    }

    pub(crate) fn is_request(&self) -> bool {
        self.operation == REQUEST
    }

    const fn new(destination: MacAddr, operation: U16, sender: Station, target: Station) -> Self {
        let ethernet = Ethernet { destination, source: sender.mac, ether_type: Ethernet::ARP };
        Self { ethernet, kind: IPV4_OVER_ETHERNET, operation, sender, target }
    }
}
