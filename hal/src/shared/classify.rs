//! Whose business a received frame is.

use zerocopy::FromBytes;
use zerocopy::network_endian::U16;

use crate::protocols::datagram::{Datagram, ICMP, ICMPV6, IGMP};
use crate::protocols::{echo, membership, ndp};
use crate::wire::{Ethernet, Ipv4, Ipv6, Udp};

/// Whether `packet` is an unfragmented UDP datagram for the RoCE port. The adapter checks the rest.
/// A stack must never see one, since it would answer that the port is unreachable.
#[inline]
pub(super) fn is_roce(ether_type: U16, packet: &[u8]) -> bool {
    let datagram = match ether_type {
        Ethernet::IPV4 => Ipv4::ref_from_prefix(packet)
            .ok()
            .filter(|(ip, _)| ip.protocol == Udp::PROTOCOL && ip.is_whole())
            .and_then(|(ip, _)| packet.get(usize::from(ip.version_len & 0xf) << 2..)),
        Ethernet::IPV6 => Ipv6::ref_from_prefix(packet)
            .ok()
            .and_then(|(ip, rest)| (ip.protocol == Udp::PROTOCOL).then_some(rest)),
        _ => None,
    };
    let udp = datagram.and_then(|datagram| Udp::ref_from_prefix(datagram).ok());
    udp.is_some_and(|(udp, _)| udp.destination_port == Udp::ROCE_PORT)
}

/// A packet that is not RoCE.
pub(super) enum Kind {
    /// ARP, neighbour discovery or a group query. Each side keeps tables of its own.
    Control,
    /// An echo request of a form that the adapter answers.
    Ping,
    Other,
}

pub(super) fn kind(ether_type: U16, packet: &[u8]) -> Kind {
    let datagram = match ether_type {
        Ethernet::ARP => return Kind::Control,
        Ethernet::IPV4 => Datagram::parse_v4(packet),
        Ethernet::IPV6 => Datagram::parse_v6(packet),
        _ => None,
    };
    let Some(Datagram { destination, protocol, payload: &[kind, ..], .. }) = datagram else {
        return Kind::Other;
    };
    match (protocol, kind) {
        (ICMP, echo::REQUEST_V4) | (ICMPV6, echo::REQUEST_V6) if !destination.is_multicast() => {
            Kind::Ping
        }
        (IGMP, membership::IGMP_QUERY)
        | (ICMPV6, membership::MLD_QUERY | ndp::SOLICITATION | ndp::ADVERTISEMENT) => Kind::Control,
        _ => Kind::Other,
    }
}
