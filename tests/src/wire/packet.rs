//! RoCEv2 frames, built and parsed byte by byte from the specification. None of this shares code
//! with the adapter, so the two cannot agree on a mistake.

use bareverbs::RemoteAddr;

pub const SEND_FIRST: u8 = 0x00;
pub const SEND_MIDDLE: u8 = 0x01;
pub const SEND_LAST: u8 = 0x02;
pub const SEND_LAST_IMMEDIATE: u8 = 0x03;
pub const SEND_ONLY: u8 = 0x04;
pub const SEND_ONLY_IMMEDIATE: u8 = 0x05;
pub const WRITE_FIRST: u8 = 0x06;
pub const WRITE_MIDDLE: u8 = 0x07;
pub const WRITE_LAST: u8 = 0x08;
pub const WRITE_LAST_IMMEDIATE: u8 = 0x09;
pub const WRITE_ONLY: u8 = 0x0a;
pub const WRITE_ONLY_IMMEDIATE: u8 = 0x0b;
pub const READ: u8 = 0x0c;
pub const RESPONSE_FIRST: u8 = 0x0d;
pub const RESPONSE_MIDDLE: u8 = 0x0e;
pub const RESPONSE_LAST: u8 = 0x0f;
pub const RESPONSE_ONLY: u8 = 0x10;
pub const ACKNOWLEDGE: u8 = 0x11;
pub const ATOMIC_ACKNOWLEDGE: u8 = 0x12;
pub const COMPARE_SWAP: u8 = 0x13;
pub const FETCH_ADD: u8 = 0x14;
pub const SEND_LAST_INVALIDATE: u8 = 0x16;
pub const SEND_ONLY_INVALIDATE: u8 = 0x17;
pub const ATOMIC_WRITE: u8 = 0x1d;
/// What turns an RC opcode into UC's.
pub const UC: u8 = 0x20;
pub const DATAGRAM: u8 = 0x64;
pub const DATAGRAM_IMMEDIATE: u8 = 0x65;
pub const CNP: u8 = 0x81;

/// The syndrome of an ACK that counts no credits.
pub const ACK: u8 = 0x1f;
/// That of an RNR NAK, without its delay.
pub const RNR: u8 = 0x20;
pub const NAK_SEQUENCE: u8 = 0x60;
pub const NAK_INVALID: u8 = 0x61;
pub const NAK_ACCESS: u8 = 0x62;
pub const NAK_OPERATION: u8 = 0x63;

/// Where each header starts in a frame.
pub const IP: usize = 14;
pub const UDP: usize = IP + 20;
pub const BTH: usize = UDP + 8;
pub const BODY: usize = BTH + 12;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Station {
    pub mac: [u8; 6],
    pub ip: [u8; 4],
}

/// What a transport packet says, apart from whom it is for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Packet {
    pub opcode: u8,
    pub psn: u32,
    /// The headers after the BTH and the payload, without the pad.
    pub body: Vec<u8>,
}

pub fn packet(opcode: u8, psn: u32) -> Packet {
    Packet { opcode, psn: psn & 0xff_ffff, body: Vec::new() }
}

/// A congestion notification.
pub fn cnp() -> Packet {
    packet(CNP, 0).bytes(&[0; 16])
}

/// An ACK or a NAK, from a responder that has finished `messages`.
pub fn answer(syndrome: u8, psn: u32, messages: u32) -> Packet {
    packet(ACKNOWLEDGE, psn).aeth(syndrome, messages)
}

impl Packet {
    pub fn bytes(mut self, bytes: &[u8]) -> Self {
        self.body.extend(bytes);
        self
    }

    fn address(self, at: RemoteAddr) -> Self {
        self.bytes(&at.address().to_be_bytes()).bytes(&at.rkey().get().to_be_bytes())
    }

    pub fn reth(self, at: RemoteAddr, len: u32) -> Self {
        self.address(at).bytes(&len.to_be_bytes())
    }

    pub fn atomic(self, at: RemoteAddr, swap_or_add: u64, compare: u64) -> Self {
        self.address(at).bytes(&swap_or_add.to_be_bytes()).bytes(&compare.to_be_bytes())
    }

    pub fn aeth(self, syndrome: u8, messages: u32) -> Self {
        self.bytes(&[syndrome]).bytes(&messages.to_be_bytes()[1..])
    }

    /// The whole frame, for QP `qpn`.
    pub fn frame(&self, from: Station, to: Station, qpn: u32) -> Vec<u8> {
        let pad = self.body.len().wrapping_neg() % 4;
        let len = u16::try_from(8 + 12 + self.body.len() + pad + 4).unwrap();
        let mut udp = [0xc001, 4791, len, 0].map(u16::to_be_bytes).concat();
        udp.extend([self.opcode, u8::try_from(pad << 4).unwrap(), 0xff, 0xff]);
        udp.extend([qpn, self.psn].map(u32::to_be_bytes).concat());
        udp.extend(&self.body);
        udp.resize(len.into(), 0);
        edited(&ip_frame(from, to, 17, &udp), |_| {})
    }

    /// Takes a frame apart, and checks all that holds for every RoCEv2 packet.
    #[track_caller]
    pub fn parse(frame: &[u8]) -> Self {
        assert_eq!(frame[12..IP + 1], [0x08, 0x00, 0x45], "IPv4 with no options");
        assert_eq!(number(&frame[IP + 2..][..2]), (frame.len() - IP) as u64, "the IP length");
        assert_eq!(frame[IP + 6..][..2], [0x40, 0], "DF, and no fragment");
        assert_eq!((frame[IP + 9], checksum(&frame[IP..UDP])), (17, [0, 0]));
        assert!(frame[UDP] >= 0xc0, "the source port is one of the dynamic ones");
        assert_eq!(number(&frame[UDP + 2..][..2]), 4791);
        assert_eq!(number(&frame[UDP + 4..][..2]), (frame.len() - UDP) as u64, "the UDP length");
        assert_eq!(frame[UDP + 6..BTH], [0, 0], "no UDP checksum");
        assert_eq!((frame.len() - BTH) % 4, 0, "whole words");
        assert_eq!((frame[BTH + 1] & 0xf, &frame[BTH + 2..][..2]), (0, &[0xff; 2][..]));
        let (covered, sent) = frame.split_last_chunk().unwrap();
        assert_eq!(*sent, icrc(covered), "the ICRC");
        let (body, pad) =
            covered[BODY..].split_at(covered.len() - BODY - usize::from(frame[BTH + 1] >> 4 & 3));
        assert!(pad.iter().all(|&byte| byte == 0), "the pad is {pad:?}");
        packet(frame[BTH], u24(&frame[BTH + 9..])).bytes(body)
    }
}

pub fn is_roce(frame: &[u8]) -> bool {
    frame.len() >= BODY && frame[12..IP] == [0x08, 0x00] && frame[IP + 9] == 17
}

pub fn asks_for_ack(frame: &[u8]) -> bool {
    frame[BTH + 8] & 0x80 != 0
}

/// A big-endian number.
pub fn number(bytes: &[u8]) -> u64 {
    bytes.iter().fold(0, |sum, &byte| sum << 8 | u64::from(byte))
}

/// The 24-bit number at the start of `bytes`.
pub fn u24(bytes: &[u8]) -> u32 {
    u32::from_be_bytes([0, bytes[0], bytes[1], bytes[2]])
}

/// The Internet checksum, which is zero over bytes that include a right one.
pub fn checksum(bytes: &[u8]) -> [u8; 2] {
    let sum: u64 = bytes.chunks(2).map(|pair| number(pair) << (8 * (2 - pair.len()))).sum();
    let folded = if sum == 0 { 0 } else { (sum - 1) % 0xffff + 1 };
    (!u16::try_from(folded).unwrap()).to_be_bytes()
}

/// The ICRC of a frame that ends just before it.
fn icrc(frame: &[u8]) -> [u8; 4] {
    let mut masked = frame.to_vec();
    // In place of InfiniBand's local route header, and of all that a router may change.
    masked[IP - 8..IP].fill(0xff);
    for variant in [IP + 1, IP + 8, IP + 10, IP + 11, UDP + 6, UDP + 7, BTH + 4] {
        masked[variant] = 0xff;
    }
    crc32fast::hash(&masked[IP - 8..]).to_le_bytes()
}

pub fn ip_frame(from: Station, to: Station, protocol: u8, payload: &[u8]) -> Vec<u8> {
    let len = u16::try_from(20 + payload.len()).unwrap().to_be_bytes();
    let header = [0x45, 0, len[0], len[1], 0, 0, 0x40, 0, 64, protocol, 0, 0];
    let mut frame = [&to.mac[..], &from.mac, &[8, 0], &header, &from.ip, &to.ip, payload].concat();
    fix_ip_checksum(&mut frame);
    frame
}

pub fn fix_ip_checksum(frame: &mut [u8]) {
    frame[IP + 10..][..2].fill(0);
    let sum = checksum(&frame[IP..UDP]);
    frame[IP + 10..][..2].copy_from_slice(&sum);
}

/// A RoCE frame after `change`, with its IP checksum and ICRC right again.
pub fn edited(frame: &[u8], change: impl FnOnce(&mut Vec<u8>)) -> Vec<u8> {
    let mut frame = frame[..frame.len() - 4].to_vec();
    change(&mut frame);
    fix_ip_checksum(&mut frame);
    frame.extend(icrc(&frame));
    frame
}

pub fn arp_request(from: Station, wanted: [u8; 4]) -> Vec<u8> {
    arp(1, [0xff; 6], from, Station { mac: [0; 6], ip: wanted })
}

pub fn arp_reply(from: Station, to: Station) -> Vec<u8> {
    arp(2, to.mac, from, to)
}

fn arp(operation: u8, destination: [u8; 6], from: Station, to: Station) -> Vec<u8> {
    let header = [8, 6, 0, 1, 8, 0, 6, 4, 0, operation];
    [&destination[..], &from.mac, &header, &from.mac, &from.ip, &to.mac, &to.ip].concat()
}
