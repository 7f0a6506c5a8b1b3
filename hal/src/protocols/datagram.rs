//! Received IP packets of either version, with the options that group queries carry.

use core::net::IpAddr;

use zerocopy::FromBytes;

use crate::Ignored;
use crate::wire::{Ipv4, Ipv6, checksum, checksum_of};

pub(crate) const HOP_BY_HOP: u8 = 0;
pub(crate) const ICMP: u8 = 1;
pub(crate) const IGMP: u8 = 2;
pub(crate) const ICMPV6: u8 = 58;

pub(crate) struct Datagram<'a> {
    pub(crate) source: IpAddr,
    pub(crate) destination: IpAddr,
    pub(crate) hop_limit: u8,
    pub(crate) protocol: u8,
    /// Whether it is IPv6 with a Router Alert option.
    pub(crate) alerts_routers: bool,
    pub(crate) payload: &'a [u8],
}

impl<'a> Datagram<'a> {
    /// Only IGMP may have options, since an answer to anything else would have to act on them.
    pub(crate) fn parse_v4(packet: &'a [u8]) -> Option<Self> {
        let (ip, _) = Ipv4::ref_from_prefix(packet).ok()?;
        let len = match (ip.version_len, ip.protocol) {
            (0x45, _) | (0x46..=0x4f, IGMP) => usize::from(ip.version_len & 0xf) << 2,
            _ => return None,
        };
        let (header, payload) = packet.get(..ip.total_len.into())?.split_at_checked(len)?;
        (ip.is_whole() && checksum(header) == [0; 2]).then_some(Self {
            source: ip.source.into(),
            destination: ip.destination.into(),
            hop_limit: ip.hop_limit,
            protocol: ip.protocol,
            alerts_routers: false,
            payload,
        })
    }

    /// Skips hop-by-hop options, and no other extension header.
    pub(crate) fn parse_v6(packet: &'a [u8]) -> Option<Self> {
        let (ip, payload) = Ipv6::parse(packet)?;
        let (protocol, alerts_routers, payload) = if ip.protocol == HOP_BY_HOP {
            let (&[protocol, len], rest) = payload.split_first_chunk()?;
            let (options, payload) = rest.split_at_checked(usize::from(len) << 3 | 6)?;
            (protocol, has_router_alert(options)?, payload)
        } else {
            (ip.protocol, false, payload)
        };
        Some(Self {
            source: ip.source.into(),
            destination: ip.destination.into(),
            hop_limit: ip.hop_limit,
            protocol,
            alerts_routers,
            payload,
        })
    }

    /// The payload as an ICMP, ICMPv6 or IGMP message, if its checksum is right.
    pub(crate) fn message(&self) -> Result<Message<'a>, Ignored> {
        let is_sound =
            message_checksum((self.source, self.destination), &[], self.payload) == [0; 2];
        let (&[kind, code, _, _], body) =
            self.payload.split_first_chunk().filter(|_| is_sound).ok_or(Ignored::Malformed)?;
        Ok(Message { kind, code, body })
    }
}

/// ICMP, ICMPv6 and IGMP all start with a type, a code and a checksum.
#[derive(Clone, Copy)]
pub(crate) struct Message<'a> {
    pub(crate) kind: u8,
    pub(crate) code: u8,
    /// What follows the checksum.
    pub(crate) body: &'a [u8],
}

/// The checksum of the message that is `head` and then `body`. That of ICMPv6 covers the addresses.
pub(crate) fn message_checksum(ends: (IpAddr, IpAddr), head: &[u8], body: &[u8]) -> [u8; 2] {
    let (IpAddr::V6(source), IpAddr::V6(destination)) = ends else {
        return checksum_of(&[head, body]);
    };
    let len = head.len().saturating_add(body.len()).to_be_bytes();
    checksum_of(&[&source.octets(), &destination.octets(), &len, &[0, ICMPV6], head, body])
}

/// Gives `None` if an option is cut short, or is one that must be understood (RFC 8200, 4.2).
fn has_router_alert(mut options: &[u8]) -> Option<bool> {
    const PAD: u8 = 0;
    const ROUTER_ALERT: u8 = 5;
    let mut found = false;
    loop {
        options = match options {
            [] => return Some(found),
            [PAD, rest @ ..] => rest,
            [kind @ ..0x40, len, rest @ ..] => {
                found |= (*kind, *len) == (ROUTER_ALERT, 2);
                rest.get(usize::from(*len)..)?
            }
            _ => return None,
        };
    }
}
