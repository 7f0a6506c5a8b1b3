//! Putting a damaged frame's lengths and checksums right, so that it gets past the first checks.
//! None of this shares code with the adapter.

use crate::packet::{checksum, number};

const HOP_BY_HOP: u8 = 0;
const ICMP: u8 = 1;
const IGMP: u8 = 2;
const UDP: u8 = 17;
const ICMPV6: u8 = 58;

/// Where the headers of an IP frame are.
#[derive(Clone, Copy)]
pub(crate) struct Layout {
    ip: usize,
    is_ipv4: bool,
    /// Where the header after IP's starts. At least its first 8 bytes are there.
    above_ip: usize,
    protocol: u8,
}

impl Layout {
    pub(crate) fn of(frame: &[u8]) -> Option<Self> {
        let ip = if frame.get(12..14)? == [0x81, 0] { 18 } else { 14 };
        let (is_ipv4, len, protocol) = match (frame.get(ip - 2..ip)?, &frame[ip..]) {
            ([8, 0], header @ [first, ..]) if first & 0xf >= 5 => {
                (true, usize::from(first & 0xf) * 4, *header.get(9)?)
            }
            ([0x86, 0xdd], header) => match *header.get(6)? {
                HOP_BY_HOP => (false, 48 + usize::from(*header.get(41)?) * 8, header[40]),
                protocol => (false, 40, protocol),
            },
            _ => return None,
        };
        (ip + len + 8 <= frame.len()).then_some(Self { ip, is_ipv4, above_ip: ip + len, protocol })
    }

    /// Where the BTH starts, if it is RoCE with room for that and an ICRC.
    pub(crate) fn bth(self, frame: &[u8]) -> Option<usize> {
        let is_roce = self.protocol == UDP && number(&frame[self.above_ip + 2..][..2]) == 4791;
        Some(self.above_ip + 8).filter(|bth| is_roce && bth + 16 <= self.end(frame))
    }

    /// Where IP's length is, and where it counts from.
    const fn len_field(self) -> (usize, usize) {
        if self.is_ipv4 { (self.ip + 2, self.ip) } else { (self.ip + 4, self.ip + 40) }
    }

    /// Where the packet ends, and the link's padding starts.
    fn end(self, frame: &[u8]) -> usize {
        let (at, from) = self.len_field();
        let len = usize::from(u16::from_be_bytes([frame[at], frame[at + 1]]));
        (from + len).clamp(self.above_ip + 8, frame.len())
    }

    fn icrc(self, packet: &[u8]) -> [u8; 4] {
        let mut masked = [&[0xff; 8], &packet[self.ip..]].concat();
        let (in_ip, udp): (&[usize], _) =
            (if self.is_ipv4 { &[1, 8, 10, 11] } else { &[1, 2, 3, 7] }, self.above_ip - self.ip);
        in_ip.iter().chain(&[udp + 6, udp + 7, udp + 12]).for_each(|at| masked[8 + at] = 0xff);
        masked[8] |= if self.is_ipv4 { 0 } else { 0xf };
        crc32fast::hash(&masked).to_le_bytes()
    }
}

/// Makes the IP and UDP lengths cover the whole frame.
pub(crate) fn mend_lengths(frame: &mut [u8]) {
    let Some(layout) = Layout::of(frame) else { return };
    let udp = (layout.protocol == UDP).then_some((layout.above_ip + 4, layout.above_ip));
    for (at, from) in udp.into_iter().chain([layout.len_field()]) {
        let len = u16::try_from(frame.len() - from).unwrap_or(u16::MAX);
        frame[at..][..2].copy_from_slice(&len.to_be_bytes());
    }
}

/// Leaves a right checksum as it is, since zero has two forms.
fn mend_sum(pseudo_header: &[u8], bytes: &mut [u8], at: usize) {
    if checksum(&[pseudo_header, bytes].concat()) != [0, 0] {
        bytes[at..][..2].fill(0);
        let sum = checksum(&[pseudo_header, bytes].concat());
        bytes[at..][..2].copy_from_slice(&sum);
    }
}

/// Puts right whichever it has of the checksums of IPv4, ICMP, IGMP and ICMPv6, and the ICRC.
pub(crate) fn mend_checksums(frame: &mut [u8]) {
    let Some(layout @ Layout { ip, above_ip, .. }) = Layout::of(frame) else { return };
    let end = layout.end(frame);
    if layout.is_ipv4 {
        mend_sum(&[], &mut frame[ip..above_ip], 10);
    }
    match (layout.is_ipv4, layout.protocol) {
        (true, ICMP | IGMP) => mend_sum(&[], &mut frame[above_ip..end], 2),
        (false, ICMPV6) => {
            let rest = [(end - above_ip) as u64, ICMPV6.into()].map(u64::to_be_bytes).concat();
            mend_sum(&[&frame[ip + 8..ip + 40], &rest].concat(), &mut frame[above_ip..end], 2);
        }
        _ if layout.bth(frame).is_some() => {
            let icrc = layout.icrc(&frame[..end - 4]);
            frame[end - 4..end].copy_from_slice(&icrc);
        }
        _ => {}
    }
}

pub(crate) fn has_right_checksums(frame: &[u8]) -> bool {
    let mut mended = frame.to_vec();
    mend_checksums(&mut mended);
    mended == frame
}
