//! The headers below the transport.

use core::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use bareverbs_hal::wire::{Ethernet, Ipv4, Ipv6, Udp, VlanTag};

/// The ECN bits of a traffic class. A congested switch sets both.
const ECN: u8 = 0b11;

/// `class`, with the ECN bits that let a switch mark its packets: ECT(0).
pub(crate) const fn ecn_capable(class: u8) -> u8 {
    class & !ECN | 0b10
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Ip<'a> {
    V4(&'a Ipv4),
    V6(&'a Ipv6),
}

impl Ip<'_> {
    #[inline]
    pub(crate) fn source(self) -> IpAddr {
        match self {
            Self::V4(header) => header.source.into(),
            Self::V6(header) => header.source.into(),
        }
    }

    #[inline]
    pub(crate) fn destination(self) -> IpAddr {
        match self {
            Self::V4(header) => header.destination.into(),
            Self::V6(header) => header.destination.into(),
        }
    }

    /// Whether it comes from where `sent` goes.
    #[inline]
    pub(crate) fn answers(self, sent: Ip<'_>) -> bool {
        match (self, sent) {
            (Self::V4(own), Ip::V4(sent)) => own.source == sent.destination,
            (Self::V6(own), Ip::V6(sent)) => own.source == sent.destination,
            _ => false,
        }
    }

    #[inline]
    pub(crate) fn is_multicast(self) -> bool {
        match self {
            Self::V4(header) => Ipv4Addr::from(header.destination).is_multicast(),
            Self::V6(header) => Ipv6Addr::from(header.destination).is_multicast(),
        }
    }

    /// Whether a switch has marked it for congestion.
    #[inline]
    pub(crate) const fn is_marked(self) -> bool {
        let low_bits = match self {
            Self::V4(header) => header.traffic_class,
            Self::V6(header) => header.version_class_flow.to_bytes()[1] >> 4,
        };
        low_bits & ECN == ECN
    }

    /// The 40 bytes before a datagram's payload in its receive: they end with this header.
    pub(crate) fn prefix(self) -> [u8; 40] {
        match self {
            Self::V4(header) => zerocopy::transmute!([[0u8; 20], zerocopy::transmute!(*header)]),
            Self::V6(header) => zerocopy::transmute!(*header),
        }
    }

    #[inline]
    pub(super) const fn len(self) -> usize {
        match self {
            Self::V4(_) => size_of::<Ipv4>(),
            Self::V6(_) => size_of::<Ipv6>(),
        }
    }
}

/// The headers below the transport. On sending, their lengths and checksum are filled in.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Envelope<'a> {
    pub(crate) ethernet: &'a Ethernet,
    pub(crate) tag: Option<&'a VlanTag>,
    pub(crate) ip: Ip<'a>,
    pub(crate) udp: &'a Udp,
}
