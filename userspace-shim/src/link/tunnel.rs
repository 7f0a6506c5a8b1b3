//! The headers that a UDP socket hides: taking them off frames, and making them up again.

use std::net::{Ipv4Addr, SocketAddrV4};

use bareverbs_hal::MacAddr;
use bareverbs_hal::wire::{Ethernet, Ipv4, Udp};
use zerocopy::{FromBytes, Immutable, IntoBytes, Unaligned, transmute};

use super::channel::HEADROOM;
use super::ethernet::mac_for;
use super::sys::batch::Remote;

#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable, Unaligned)]
#[repr(C)]
struct Headers {
    ethernet: Ethernet,
    ip: Ipv4,
    udp: Udp,
}

/// The headers of a datagram of `len` bytes. Every field that the ICRC covers is as the sending
/// adapter wrote it, since [`destination`] lets no other kind of frame go.
#[inline]
pub(super) fn headers(from: Remote, to: Ipv4Addr, len: usize) -> [u8; HEADROOM] {
    let len = u16::try_from(size_of::<Udp>() + len).unwrap_or(u16::MAX);
    let Remote { address: from, traffic_class } = from;
    let mut ip = Ipv4 { traffic_class, ..Ipv4::new(*from.ip(), to, Udp::PROTOCOL) };
    ip.finish(len);
    transmute!(Headers {
        ethernet: Ethernet {
            destination: mac_for(to),
            source: mac_for(*from.ip()),
            ether_type: Ethernet::IPV4,
        },
        ip,
        udp: Udp {
            source_port: from.port().into(),
            destination_port: Udp::ROCE_PORT.into(),
            len: len.into(),
            checksum: 0.into(),
        },
    })
}

/// Where the `len` bytes after `headers` go, if the peer will be able to make those headers up.
#[inline]
pub(super) fn destination(
    own: SocketAddrV4,
    headers: [u8; HEADROOM],
    len: usize,
) -> Option<Remote> {
    let Headers { ethernet, ip, udp } = transmute!(headers);
    let peer = Ipv4Addr::from(ip.destination);
    let Ipv4 { traffic_class, total_len, hop_limit, checksum, .. } = ip;
    let plain = Ipv4::new(*own.ip(), peer, Udp::PROTOCOL);
    let is_carried = ethernet.ether_type == Ethernet::IPV4
        && ip == Ipv4 { traffic_class, total_len, hop_limit, checksum, ..plain }
        && usize::from(total_len) == size_of::<Ipv4>() + size_of::<Udp>() + len
        && usize::from(udp.len) == size_of::<Udp>() + len
        && udp.source_port == own.port()
        && udp.destination_port == Udp::ROCE_PORT
        && !peer.is_multicast();
    is_carried.then_some(Remote { address: SocketAddrV4::new(peer, own.port()), traffic_class })
}

/// An ARP frame for IPv4, which happens to be as long as the headers.
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable, Unaligned)]
#[repr(C)]
struct Arp {
    ethernet: Ethernet,
    operation: [u8; 8],
    sender_mac: MacAddr,
    sender_ip: [u8; 4],
    target_mac: MacAddr,
    target_ip: [u8; 4],
}

/// Ethernet hardware, the IPv4 protocol, the lengths of their addresses, and the operation.
const ARP_REQUEST: [u8; 8] = [0, 1, 8, 0, 6, 4, 0, 1];
const ARP_REPLY: [u8; 8] = [0, 1, 8, 0, 6, 4, 0, 2];

/// The answer, if `frame` is an ARP request. Every address has one: the kernel finds the real way.
pub(super) fn answer_arp(frame: [u8; HEADROOM]) -> Option<[u8; HEADROOM]> {
    let asked: Arp = transmute!(frame);
    let found = mac_for(asked.target_ip);
    let answer = Arp {
        ethernet: Ethernet { destination: asked.sender_mac, source: found, ..asked.ethernet },
        operation: ARP_REPLY,
        sender_mac: found,
        sender_ip: asked.target_ip,
        target_mac: asked.sender_mac,
        target_ip: asked.sender_ip,
    };
    let is_request = asked.ethernet.ether_type == Ethernet::ARP && asked.operation == ARP_REQUEST;
    is_request.then_some(transmute!(answer))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The two MAC addresses, and the fields that the ICRC leaves out: the traffic class, the hop limit
    /// and both checksums.
    const fn is_variant(at: usize) -> bool {
        matches!(at, 0..12 | 15 | 22 | 24 | 25 | 40 | 41)
    }

    #[test]
    fn a_frame_is_carried_only_if_the_peer_makes_up_all_that_its_icrc_covers() {
        let own = SocketAddrV4::new(Ipv4Addr::new(192, 0, 2, 1), 4791);
        let from = Remote { address: own, traffic_class: 0 };
        let sound = headers(from, Ipv4Addr::new(192, 0, 2, 2), 100);
        for (at, value) in (0..HEADROOM).flat_map(|at| (0..=u8::MAX).map(move |value| (at, value)))
        {
            let mut sent = sound;
            sent[at] = value;
            let Some(to) = destination(own, sent, 100) else {
                assert!(sent != sound && !is_variant(at), "{value} at {at} is refused");
                continue;
            };
            let made_up = headers(from, *to.address.ip(), 100);
            assert!(
                (0..HEADROOM).all(|at| is_variant(at) || made_up[at] == sent[at]),
                "{value} at {at}"
            );
        }
    }
}
