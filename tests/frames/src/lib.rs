//! Frames laid out from the RFCs, with no code from the crates under test. The tests of hal and the fuzz
//! targets share them.

#![allow(missing_docs, reason = "most of these helpers are shorter than a description of them")]

use std::net::IpAddr;

use bareverbs_hal::MacAddr;

pub const OWN: MacAddr = MacAddr::new([2, 0, 0, 0, 0, 2]);
pub const PEER: MacAddr = MacAddr::new([2, 0, 0, 0, 0, 9]);
pub const OTHER: MacAddr = MacAddr::new([2, 0, 0, 0, 0, 7]);

pub const OWN4: &str = "192.0.2.2";
pub const PEER4: &str = "192.0.2.9";
pub const OWN6: &str = "2001:db8::2";
pub const PEER6: &str = "2001:db8::9";
pub const OWN_LOCAL: &str = "fe80::ff:fe00:2";

pub const SOLICITED: u8 = 0x40;
pub const OVERRIDE: u8 = 0x20;

pub fn ip(text: &str) -> IpAddr {
    text.parse().unwrap()
}

pub fn octets(text: &str) -> Vec<u8> {
    match ip(text) {
        IpAddr::V4(ip) => ip.octets().into(),
        IpAddr::V6(ip) => ip.octets().into(),
    }
}

pub fn group_mac(group: &str) -> MacAddr {
    MacAddr::new(match octets(group)[..] {
        [_, a, b, c] => [1, 0, 0x5e, a & 0x7f, b, c],
        [.., a, b, c, d] => [0x33, 0x33, a, b, c, d],
        _ => unreachable!(),
    })
}

fn be16(value: usize) -> [u8; 2] {
    u16::try_from(value).unwrap().to_be_bytes()
}

fn checksum(bytes: &[u8]) -> [u8; 2] {
    let word = |pair: &[u8]| usize::from(pair[0]) << 8 | usize::from(*pair.get(1).unwrap_or(&0));
    let sum: usize = bytes.chunks(2).map(word).sum();
    be16(0xfffe - (sum + 0xfffe) % 0xffff)
}

/// `frame` with a tag that has this priority and VLAN.
pub fn tagged(control: u16, frame: &[u8]) -> Vec<u8> {
    [&frame[..12], &[0x81, 0], &control.to_be_bytes(), &frame[12..]].concat()
}

fn arp(operation: u8, to: MacAddr, sender: (MacAddr, &str), target: (MacAddr, &str)) -> Vec<u8> {
    let station = |(mac, ip): (MacAddr, &str)| [&mac.octets()[..], &octets(ip)].concat();
    let fixed = [8, 6, 0, 1, 8, 0, 6, 4, 0, operation];
    [&to.octets()[..], &sender.0.octets(), &fixed, &station(sender), &station(target)].concat()
}

pub fn arp_request(sender: (MacAddr, &str), wanted: &str) -> Vec<u8> {
    arp(1, MacAddr::BROADCAST, sender, (MacAddr::new([0; 6]), wanted))
}

pub fn arp_reply(sender: (MacAddr, &str), asker: (MacAddr, &str)) -> Vec<u8> {
    arp(2, asker.0, sender, asker)
}

/// An IP packet in a frame.
#[derive(Clone, Copy)]
pub struct Packet<'a> {
    pub from: (MacAddr, &'a str),
    pub to: (MacAddr, &'a str),
    pub hop_limit: u8,
    pub router_alert: bool,
    pub fragment: u16,
}

impl<'a> Packet<'a> {
    pub fn new(from: (MacAddr, &'a str), to: (MacAddr, &'a str)) -> Self {
        Self { from, to, hop_limit: 64, router_alert: false, fragment: 0x4000 }
    }

    pub fn discovery(from: (MacAddr, &'a str), to: (MacAddr, &'a str)) -> Self {
        Self { hop_limit: 255, ..Self::new(from, to) }
    }

    pub fn membership(from: (MacAddr, &'a str), group: &'a str) -> Self {
        Self { hop_limit: 1, router_alert: true, ..Self::new(from, (group_mac(group), group)) }
    }

    fn is_ipv4(&self) -> bool {
        ip(self.from.1).is_ipv4()
    }

    pub fn carrying(&self, protocol: u8, payload: &[u8]) -> Vec<u8> {
        let ends = [octets(self.from.1), octets(self.to.1)].concat();
        let headers = if self.is_ipv4() {
            let (start, options): (_, &[u8]) =
                if self.router_alert { ([0x46, 0xc0], &[0x94, 4, 0, 0]) } else { ([0x45, 0], &[]) };
            let len = be16(20 + options.len() + payload.len());
            let fields = [
                start,
                len,
                [0, 0],
                self.fragment.to_be_bytes(),
                [self.hop_limit, protocol],
                [0, 0],
            ];
            let mut header = [fields.as_flattened(), &ends, options].concat();
            let sum = checksum(&header);
            header[10..12].copy_from_slice(&sum);
            [&[8, 0], &header[..]].concat()
        } else {
            let (next, options) = if self.router_alert {
                (0, vec![protocol, 0, 5, 2, 0, 0, 1, 0])
            } else {
                (protocol, vec![])
            };
            let len = be16(options.len() + payload.len());
            [&[0x86, 0xdd, 0x60, 0, 0, 0][..], &len, &[next, self.hop_limit], &ends, &options]
                .concat()
        };
        [&self.to.0.octets()[..], &self.from.0.octets(), &headers, payload].concat()
    }

    /// ICMPv6, or over IPv4 IGMP if it alerts routers and otherwise ICMP.
    pub fn message(&self, kind: u8, code: u8, body: &[u8]) -> Vec<u8> {
        let mut message = [&[kind, code, 0, 0], body].concat();
        let (protocol, pseudo) = if self.is_ipv4() {
            (if self.router_alert { 2 } else { 1 }, vec![])
        } else {
            (
                58,
                [octets(self.from.1), octets(self.to.1), be16(message.len()).into(), vec![0, 58]]
                    .concat(),
            )
        };
        let sum = checksum(&[&pseudo[..], &message].concat());
        message[2..4].copy_from_slice(&sum);
        self.carrying(protocol, &message)
    }

    pub fn ping(&self, body: &[u8]) -> Vec<u8> {
        self.message(if self.is_ipv4() { 8 } else { 128 }, 0, body)
    }

    pub fn pong(&self, body: &[u8]) -> Vec<u8> {
        self.message(if self.is_ipv4() { 0 } else { 129 }, 0, body)
    }

    pub fn udp(&self, port: u16, payload: &[u8]) -> Vec<u8> {
        let header = [[0xc0, 0], port.to_be_bytes(), be16(8 + payload.len()), [0, 0]];
        self.carrying(17, &[header.as_flattened(), payload].concat())
    }

    pub fn solicitation(&self, target: &str, options: &[u8]) -> Vec<u8> {
        self.message(135, 0, &[&[0; 4], &octets(target)[..], options].concat())
    }

    pub fn advertisement(&self, flags: u8, target: &str, options: &[u8]) -> Vec<u8> {
        self.message(136, 0, &[&[flags, 0, 0, 0], &octets(target)[..], options].concat())
    }
}

pub fn source_option(mac: MacAddr) -> Vec<u8> {
    [&[1, 1], &mac.octets()[..]].concat()
}

pub fn target_option(mac: MacAddr) -> Vec<u8> {
    [&[2, 1], &mac.octets()[..]].concat()
}

pub fn to_group(group: &str) -> (MacAddr, &str) {
    (group_mac(group), group)
}

/// The peer's question for our IPv6 address.
pub fn peers_solicitation() -> Vec<u8> {
    Packet::discovery((PEER, PEER6), to_group("ff02::1:ff00:2"))
        .solicitation(OWN6, &source_option(PEER))
}

/// What the current versions have after a query's group: no flags and no sources.
pub const CURRENT: &[u8] = &[2, 125, 0, 0];

pub fn igmp_query(group: &str, code: u8, rest: &[u8]) -> Vec<u8> {
    let to = if ip(group).is_unspecified() { "224.0.0.1" } else { group };
    Packet::membership((PEER, PEER4), to).message(0x11, code, &[&octets(group), rest].concat())
}

pub fn mld_query_body(group: &str, code: u16, rest: &[u8]) -> Vec<u8> {
    [&code.to_be_bytes()[..], &[0, 0], &octets(group), rest].concat()
}

pub fn mld_query(group: &str, code: u16, rest: &[u8]) -> Vec<u8> {
    let to = if ip(group).is_unspecified() { "ff02::1" } else { group };
    Packet::membership((PEER, "fe80::9"), to).message(130, 0, &mld_query_body(group, code, rest))
}

pub const MEMBER: u8 = 2;
pub const LEFT: u8 = 3;
pub const JOINED: u8 = 4;

/// Our IGMPv3 or MLDv2 report with one record.
pub fn report(source: &str, record: u8, group: &str) -> Vec<u8> {
    let (to, kind) = if ip(group).is_ipv4() { ("224.0.0.22", 0x22) } else { ("ff02::16", 143) };
    let body = [&[0, 0, 0, 1, record, 0, 0, 0], &octets(group)[..]].concat();
    Packet::membership((OWN, source), to).message(kind, 0, &body)
}
