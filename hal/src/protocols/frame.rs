//! The frames that an interface sends.

use core::net::IpAddr;

use zerocopy::IntoBytes;
use zerocopy::network_endian::U16;

use super::datagram::{HOP_BY_HOP, ICMP, ICMPV6, IGMP, Message, message_checksum};
use crate::wire::{Ethernet, Ipv4, Ipv6, VlanTag, checksum_of};
use crate::{MacAddr, VlanId};

/// An Ethernet header with a tag.
pub(crate) const LINK_HEADER_LEN: usize = size_of::<Ethernet>() + size_of::<VlanTag>();

/// The longest is a tagged MLDv2 report.
const LONGEST: usize = LINK_HEADER_LEN + size_of::<Ipv6>() + 8 + 28;

/// One end of a frame.
#[derive(Clone, Copy)]
pub(crate) struct Station {
    pub(crate) mac: MacAddr,
    pub(crate) ip: IpAddr,
}

impl Station {
    pub(crate) const fn group(ip: IpAddr) -> Self {
        Self { mac: MacAddr::of_group(ip), ip }
    }
}

/// Both ends of a frame, whose addresses are of one IP version.
#[derive(Clone, Copy)]
pub(crate) struct Path {
    pub(crate) vlan: Option<VlanId>,
    pub(crate) from: Station,
    pub(crate) to: Station,
}

/// What a message is for, which decides its IP header.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Purpose {
    Echo,
    Discovery,
    Membership,
}

impl Purpose {
    pub(crate) const fn hop_limit(self) -> u8 {
        match self {
            Self::Echo => 64,
            Self::Discovery => 255,
            Self::Membership => 1,
        }
    }
}

/// A short frame, or the headers of a long one.
pub(crate) struct Frame(heapless::Vec<u8, LONGEST>);

impl Frame {
    /// The Ethernet header, and the tag if there is a VLAN.
    pub(crate) fn start(path: &Path, ether_type: U16) -> Self {
        let frame =
            Self(heapless::Vec::new()).and(path.to.mac.as_bytes()).and(path.from.mac.as_bytes());
        match path.vlan {
            None => frame.and(ether_type.as_bytes()),
            vlan => frame
                .and(Ethernet::VLAN.as_bytes())
                .and(VlanTag::new(vlan, 0, ether_type).as_bytes()),
        }
    }

    /// Everything that comes before the body of `message`, which fits in an IP packet.
    pub(crate) fn headers(path: &Path, purpose: Purpose, message: Message<'_>) -> Self {
        let (head, ends) = ([message.kind, message.code, 0, 0], (path.from.ip, path.to.ip));
        let len = u16::try_from(message.body.len()).unwrap_or(u16::MAX).saturating_add(4);
        let (hop_limit, alerts_routers) = (purpose.hop_limit(), purpose == Purpose::Membership);
        let frame = match ends {
            (IpAddr::V4(source), IpAddr::V4(destination)) => {
                let mut ip = Ipv4 { hop_limit, ..Ipv4::new(source, destination, ICMP) };
                let options: &[u8] = if alerts_routers { &[0x94, 4, 0, 0] } else { &[] };
                let mut header_len = 20;
                if alerts_routers {
                    // RFC 3376 asks for the precedence of internetwork control.
                    (ip.version_len, ip.traffic_class, ip.protocol, header_len) =
                        (0x46, 0xc0, IGMP, 24);
                }
                ip.total_len = len.saturating_add(header_len).into();
                ip.checksum = checksum_of(&[ip.as_bytes(), options]);
                Self::start(path, Ethernet::IPV4).and(ip.as_bytes()).and(options)
            }
            (source, destination) => {
                let [source, destination] = [source, destination].map(|ip| match ip {
                    IpAddr::V4(ip) => ip.to_ipv6_mapped(),
                    IpAddr::V6(ip) => ip,
                });
                let mut ip = Ipv6 {
                    hop_limit,
                    payload_len: len.into(),
                    ..Ipv6::new(source, destination, ICMPV6)
                };
                let options: &[u8] =
                    if alerts_routers { &[ICMPV6, 0, 5, 2, 0, 0, 1, 0] } else { &[] };
                if alerts_routers {
                    (ip.protocol, ip.payload_len) = (HOP_BY_HOP, len.saturating_add(8).into());
                }
                Self::start(path, Ethernet::IPV6).and(ip.as_bytes()).and(options)
            }
        };
        frame.and(&[message.kind, message.code]).and(&message_checksum(ends, &head, message.body))
    }

    /// A whole frame with a short message.
    pub(crate) fn whole(path: &Path, purpose: Purpose, message: Message<'_>) -> Self {
        Self::headers(path, purpose, message).and(message.body)
    }

    pub(crate) fn and(mut self, bytes: &[u8]) -> Self {
        let fits = self.0.extend_from_slice(bytes).is_ok();
        debug_assert!(fits, "every frame's layout is fixed, and none is longer than LONGEST");
        self
    }

    pub(crate) fn bytes(&self) -> &[u8] {
        &self.0
    }
}
