//! ARP for IPv4 over Ethernet (RFC 826).

use core::net::IpAddr;

use zerocopy::network_endian::U16;
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout, Unaligned};

use super::frame::{Frame, Path, Station};
use crate::MacAddr;
use crate::wire::Ethernet;

/// Ethernet hardware, the IPv4 protocol, and the lengths of their addresses.
const IPV4_OVER_ETHERNET: [u8; 6] = [0, 1, 8, 0, 6, 4];
const REQUEST: U16 = U16::new(1);
const REPLY: U16 = U16::new(2);

#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
#[repr(C)]
pub(crate) struct Arp {
    kind: [u8; 6],
    operation: U16,
    sender_mac: MacAddr,
    sender_ip: [u8; 4],
    target_mac: MacAddr,
    target_ip: [u8; 4],
}

impl Arp {
    pub(crate) fn parse(packet: &[u8]) -> Option<&Self> {
        let (arp, _) = Self::ref_from_prefix(packet).ok()?;
        let is_known = arp.kind == IPV4_OVER_ETHERNET && [REQUEST, REPLY].contains(&arp.operation);
        (is_known && !arp.sender_mac.is_multicast()).then_some(arp)
    }

    pub(crate) fn is_request(&self) -> bool {
        self.operation == REQUEST
    }

    pub(crate) fn sender(&self) -> Station {
        Station { mac: self.sender_mac, ip: self.sender_ip.into() }
    }

    pub(crate) fn target(&self) -> IpAddr {
        self.target_ip.into()
    }
}

/// A request if `path` leads to the broadcast address, and otherwise a reply.
pub(crate) fn frame(path: &Path) -> Frame {
    let octets = |ip| if let IpAddr::V4(ip) = ip { ip.octets() } else { [0; 4] };
    let (operation, target_mac) = match path.to.mac {
        MacAddr::BROADCAST => (REQUEST, MacAddr::new([0; 6])),
        asker => (REPLY, asker),
    };
    let arp = Arp {
        kind: IPV4_OVER_ETHERNET,
        operation,
        sender_mac: path.from.mac,
        sender_ip: octets(path.from.ip),
        target_mac,
        target_ip: octets(path.to.ip),
    };
    Frame::start(path, Ethernet::ARP).and(arp.as_bytes())
}
