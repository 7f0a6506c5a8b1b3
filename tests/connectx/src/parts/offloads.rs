//! What the card reads in a frame's headers, and the checksums that it works out.

use std::ops::Range;

use bareverbs_hal::wire::Ethernet;

use crate::ifc::fte_match_set_lyr_2_4 as key;
use crate::ifc::{be16, be32, fte_match_param, put};

const TCP: u8 = 6;
const UDP: u8 = 17;
/// The flags of a WQE's Ethernet segment.
const NETWORK_CHECKSUM: u8 = 1 << 6;
const TRANSPORT_CHECKSUM: u8 = 1 << 7;

/// Where the parts of an IP packet are in its frame.
struct Ip {
    header: Range<usize>,
    /// The source, then the destination.
    addresses: Range<usize>,
    payload: Range<usize>,
    version: u8,
    protocol: u8,
}

impl Ip {
    fn find(frame: &[u8]) -> Option<Self> {
        let (ethernet, tag, packet) = Ethernet::parse(frame)?;
        let start = frame.len() - packet.len();
        let (version, protocol, addresses, header_len, len) =
            match tag.map_or(ethernet.ether_type, |it| it.ether_type) {
                Ethernet::IPV4 if packet.len() >= 20 => (
                    4,
                    packet[9],
                    12..20,
                    usize::from(packet[0] & 0xf) * 4,
                    usize::from(be16(packet, 2)),
                ),
                Ethernet::IPV6 if packet.len() >= 40 => {
                    (6, packet[6], 8..40, 40, 40 + usize::from(be16(packet, 4)))
                }
                _ => return None,
            };
        (20 <= header_len && header_len <= len && len <= packet.len()).then(|| Self {
            header: start..start + header_len,
            addresses: start + addresses.start..start + addresses.end,
            payload: start + header_len..start + len,
            version,
            protocol,
        })
    }
}

/// The ones' complement sum. Only the last part may have an odd length.
fn sum(parts: &[&[u8]]) -> u16 {
    let words = parts.iter().flat_map(|part| part.chunks(2));
    words.fold(0, |sum: u16, word| {
        let (sum, carry) =
            sum.overflowing_add(u16::from_be_bytes([word[0], word.get(1).copied().unwrap_or(0)]));
        sum + u16::from(carry)
    })
}

/// The sum that a CQE gives for a frame's IP packet.
pub(crate) fn packet_sum(frame: &[u8]) -> u16 {
    Ip::find(frame).map_or(0, |ip| sum(&[&frame[ip.header.start..ip.payload.end]]))
}

pub(crate) fn fill_checksums(frame: &mut [u8], flags: u8) {
    let Some(ip) = Ip::find(frame) else { return };
    if flags & NETWORK_CHECKSUM != 0 && ip.version == 4 {
        put(frame, ip.header.start + 10, [0; 2]);
        put(frame, ip.header.start + 10, (!sum(&[&frame[ip.header.clone()]])).to_be_bytes());
    }
    let at = match ip.protocol {
        TCP => ip.payload.start + 16,
        UDP => ip.payload.start + 6,
        _ => return,
    };
    if flags & TRANSPORT_CHECKSUM != 0 && at + 2 <= ip.payload.end {
        put(frame, at, [0; 2]);
        let len = ip.payload.len().to_be_bytes();
        let checksum = !sum(&[&frame[ip.addresses], &[0, ip.protocol], &len, &frame[ip.payload]]);
        put(frame, at, if checksum == 0 { [0xff; 2] } else { checksum.to_be_bytes() });
    }
}

/// Cuts a large TCP segment into frames with up to `most` bytes of data, and no checksums yet.
pub(crate) fn segment(frame: &[u8], most: usize) -> Option<Vec<Vec<u8>>> {
    const FIN_AND_PUSH: u8 = 0x09;
    let ip =
        Ip::find(frame).filter(|ip| ip.protocol == TCP && ip.payload.len() >= 20 && most > 0)?;
    let tcp = ip.payload.start;
    let (headers, data) = frame[..ip.payload.end]
        .split_at_checked(tcp + usize::from(frame[tcp + 12] >> 4).max(5) * 4)?;
    let part = |(number, chunk): (usize, &[u8])| {
        let mut part = [headers, chunk].concat();
        let (at, counted) = if ip.version == 4 { (2, ip.header.start) } else { (4, tcp) };
        let len = u16::try_from(part.len() - counted).ok()?;
        put(&mut part, ip.header.start + at, len.to_be_bytes());
        let sequence = be32(frame, tcp + 4).wrapping_add(u32::try_from(number * most).ok()?);
        put(&mut part, tcp + 4, sequence.to_be_bytes());
        if (number + 1) * most < data.len() {
            part[tcp + 13] &= !FIN_AND_PUSH;
        }
        Some(part)
    };
    data.chunks(most).enumerate().map(part).collect()
}

/// A frame's headers, in the form that flow tables match.
pub(crate) fn match_key(frame: &[u8]) -> Vec<u8> {
    let mut all = vec![0; fte_match_param::LAYOUT.len];
    let outer = fte_match_param::OUTER_HEADERS.within_mut(&mut all);
    let Some((ethernet, tag, _)) = Ethernet::parse(frame) else { return all };
    put(key::DMAC_47_16.within_mut(outer), 0, ethernet.destination.octets());
    put(key::SMAC_47_16.within_mut(outer), 0, ethernet.source.octets());
    key::ETHERTYPE.set(outer, tag.map_or(ethernet.ether_type, |tag| tag.ether_type).get());
    if let Some(tag) = tag {
        key::CVLAN_TAG.set(outer, true);
        key::FIRST_VID.set(outer, tag.control.get());
        key::FIRST_PRIO.set(outer, tag.priority());
    }
    let Some(ip) = Ip::find(frame) else { return all };
    key::IP_VERSION.set(outer, ip.version);
    key::IP_PROTOCOL.set(outer, ip.protocol);
    let (source, destination) = frame[ip.addresses.clone()].split_at(ip.addresses.len() / 2);
    put(outer, key::SRC_IPV4_SRC_IPV6.range().end - source.len(), source);
    put(outer, key::DST_IPV4_DST_IPV6.range().end - destination.len(), destination);
    match (ip.protocol, frame[ip.payload].get(..4)) {
        (TCP, Some(ports)) => put(key::TCP_SPORT.within_mut(outer), 0, ports),
        (UDP, Some(ports)) => put(key::UDP_SPORT.within_mut(outer), 0, ports),
        _ => {}
    }
    all
}
