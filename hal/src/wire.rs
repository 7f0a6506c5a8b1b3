//! The Ethernet, VLAN, IP and UDP headers, as they lie in a frame.

use core::net::{Ipv4Addr, Ipv6Addr};

use zerocopy::network_endian::{U16, U32};
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout, Unaligned};

use crate::{MacAddr, VlanId};

/// An Ethernet II header.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[derive(FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
#[repr(C)]
pub struct Ethernet {
    /// The receiver.
    pub destination: MacAddr,
    /// The sender.
    pub source: MacAddr,
    /// What follows.
    pub ether_type: U16,
}

impl Ethernet {
    /// The EtherType of IPv4.
    pub const IPV4: U16 = U16::new(0x0800);
    /// The EtherType of ARP.
    pub const ARP: U16 = U16::new(0x0806);
    /// The EtherType of IPv6.
    pub const IPV6: U16 = U16::new(0x86dd);
    /// The EtherType that announces a [`VlanTag`].
    pub const VLAN: U16 = U16::new(0x8100);

    /// The header of a frame, its tag if it has one, and what follows them. A tagged frame has the
    /// payload's EtherType in the tag. Gives `None` if it is cut short or on the reserved VLAN 4095.
    #[inline]
    pub fn parse(frame: &[u8]) -> Option<(&Self, Option<&VlanTag>, &[u8])> {
        let (header, rest) = Self::ref_from_prefix(frame).ok()?;
        if header.ether_type != Self::VLAN {
            return Some((header, None, rest));
        }
        let (tag, rest) = VlanTag::ref_from_prefix(rest).ok()?;
        // With no `VlanId`, it would otherwise pass for untagged.
        (tag.control.get() & VlanTag::ID != VlanTag::ID).then_some((header, Some(tag), rest))
    }
}

/// An IEEE 802.1Q tag, which follows an [`Ethernet`] header of type [`VLAN`](Ethernet::VLAN).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[derive(FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
#[repr(C)]
pub struct VlanTag {
    /// The priority (3 bits), the drop-eligible bit and the VLAN (12).
    pub control: U16,
    /// What follows.
    pub ether_type: U16,
}

impl VlanTag {
    const ID: u16 = 0xfff;

    /// A tag with the low three bits of `priority`. With no `id`, it gives only a priority.
    #[inline]
    pub const fn new(id: Option<VlanId>, priority: u8, ether_type: U16) -> Self {
        let id = if let Some(id) = id { id.get() } else { 0 };
        Self { control: U16::new((priority as u16) << 13 | id), ether_type }
    }

    /// The VLAN, unless the tag gives only a priority.
    #[inline]
    pub const fn id(&self) -> Option<VlanId> {
        VlanId::new(self.control.get() & Self::ID)
    }

    /// The priority, from 0 to 7.
    #[inline]
    pub const fn priority(&self) -> u8 {
        (self.control.get() >> 13) as u8
    }
}

/// An IPv4 header with no options.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[derive(FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
#[repr(C)]
pub struct Ipv4 {
    /// The version and the header's length: 0x45.
    pub version_len: u8,
    /// The DSCP and ECN bits.
    pub traffic_class: u8,
    /// The bytes of header and payload.
    pub total_len: U16,
    /// What tells fragments of different packets apart.
    pub id: U16,
    /// The flags and the fragment's offset.
    pub fragment: U16,
    /// How many routers it may cross.
    pub hop_limit: u8,
    /// What follows.
    pub protocol: u8,
    /// The header's checksum.
    pub checksum: [u8; 2],
    /// The sender.
    pub source: [u8; 4],
    /// The receiver.
    pub destination: [u8; 4],
}

impl Ipv4 {
    const DONT_FRAGMENT: u16 = 0x4000;

    /// A header that forbids fragmentation, and lacks only [`finish`](Self::finish).
    pub const fn new(source: Ipv4Addr, destination: Ipv4Addr, protocol: u8) -> Self {
        Self {
            version_len: 0x45,
            traffic_class: 0,
            total_len: U16::ZERO,
            id: U16::ZERO,
            fragment: U16::new(Self::DONT_FRAGMENT),
            hop_limit: 64,
            protocol,
            checksum: [0; 2],
            source: source.octets(),
            destination: destination.octets(),
        }
    }

    /// Sets the length, and then the checksum.
    #[inline]
    pub fn finish(&mut self, payload_len: u16) {
        self.total_len = payload_len.saturating_add(20).into();
        self.checksum = [0; 2];
        self.checksum = checksum(self.as_bytes());
    }

    /// The header and payload of a packet, without any padding after it. Gives `None` if it is cut
    /// short, is a fragment, or has options or a wrong checksum.
    #[inline]
    pub fn parse(packet: &[u8]) -> Option<(&Self, &[u8])> {
        let (header, _) = Self::ref_from_prefix(packet).ok()?;
        let is_sound = header.version_len == 0x45
            && header.is_whole()
            && checksum(header.as_bytes()) == [0; 2];
        Some((header, packet.get(size_of::<Self>()..header.total_len.into()).filter(|_| is_sound)?))
    }

    /// Whether the packet is not a fragment.
    #[inline]
    pub(crate) const fn is_whole(&self) -> bool {
        self.fragment.get() & !Self::DONT_FRAGMENT == 0
    }
}

/// An IPv6 header.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[derive(FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
#[repr(C)]
pub struct Ipv6 {
    /// The version (4 bits), the traffic class (8) and the flow label (20).
    pub version_class_flow: U32,
    /// The bytes after this header.
    pub payload_len: U16,
    /// What follows.
    pub protocol: u8,
    /// How many routers it may cross.
    pub hop_limit: u8,
    /// The sender.
    pub source: [u8; 16],
    /// The receiver.
    pub destination: [u8; 16],
}

impl Ipv6 {
    /// A header that lacks only its [`payload_len`](Self::payload_len).
    pub const fn new(source: Ipv6Addr, destination: Ipv6Addr, protocol: u8) -> Self {
        Self {
            version_class_flow: U32::new(6 << 28),
            payload_len: U16::ZERO,
            protocol,
            hop_limit: 64,
            source: source.octets(),
            destination: destination.octets(),
        }
    }

    /// The header and payload of a packet, without any padding after it. Gives `None` if it is cut
    /// short or of another version.
    #[inline]
    pub fn parse(packet: &[u8]) -> Option<(&Self, &[u8])> {
        let (header, rest) = Self::ref_from_prefix(packet).ok()?;
        let is_sound = header.version_class_flow.get() >> 28 == 6;
        Some((header, rest.get(..header.payload_len.into()).filter(|_| is_sound)?))
    }
}

/// A UDP header.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[derive(FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
#[repr(C)]
pub struct Udp {
    /// The sender's port. RoCEv2 uses it to spread flows over paths.
    pub source_port: U16,
    /// The receiver's port.
    pub destination_port: U16,
    /// The bytes of header and payload.
    pub len: U16,
    /// The checksum, or 0 for none.
    pub checksum: U16,
}

impl Udp {
    /// UDP's number in an IP header.
    pub const PROTOCOL: u8 = 17;
    /// The port of RoCEv2.
    pub const ROCE_PORT: u16 = 4791;
}

/// The Internet checksum of `bytes`, which is zero if they include a correct one.
#[inline]
pub(crate) fn checksum(bytes: &[u8]) -> [u8; 2] {
    // A ones' complement sum can be taken in any word size and byte order, and folded afterwards.
    let (words, tail) = bytes.as_chunks::<4>();
    let mut last = [0; 4];
    last.iter_mut().zip(tail).for_each(|(to, from)| *to = *from);
    let add = |sum: u64, word: &[u8; 4]| sum.wrapping_add(u32::from_ne_bytes(*word).into());
    let mut sum = words.iter().fold(add(0, &last), add);
    while sum > 0xffff {
        sum = (sum & 0xffff).wrapping_add(sum >> 16);
    }
    ((!sum & 0xffff) as u16).to_ne_bytes()
}

/// The checksum of `parts` laid end to end. All but the last have an even length.
pub(crate) fn checksum_of(parts: &[&[u8]]) -> [u8; 2] {
    parts.iter().fold([0xff; 2], |so_far, part| {
        let ([a, b], [c, d]) = (so_far, checksum(part));
        checksum(&[!a, !b, !c, !d])
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_checksum_matches_rfc_1071s_example() {
        assert_eq!(checksum(&[0x00, 0x01, 0xf2, 0x03, 0xf4, 0xf5, 0xf6, 0xf7]), [!0xdd, !0xf2]);
        assert_eq!(checksum(&[0x12, 0x34, 0x56]), [!0x68, !0x34]);
    }

    #[test]
    fn only_whole_sound_ipv4_packets_parse() {
        let packet = |change: fn(&mut Ipv4)| {
            let mut header =
                Ipv4::new(Ipv4Addr::new(192, 0, 2, 1), Ipv4Addr::new(192, 0, 2, 2), 17);
            change(&mut header);
            header.finish(3);
            [header.as_bytes(), &[1, 2, 3, 0, 0]].concat()
        };
        let mut sound = packet(|_| {});
        assert_eq!(Ipv4::parse(&sound).unwrap().1, [1, 2, 3]);
        assert_eq!(Ipv4::parse(&sound[..22]), None);
        assert_eq!(Ipv4::parse(&packet(|header| header.fragment = 0x2000.into())), None);
        assert_eq!(Ipv4::parse(&packet(|header| header.version_len = 0x46)), None);
        sound[8] ^= 1;
        assert_eq!(Ipv4::parse(&sound), None);
    }
}
