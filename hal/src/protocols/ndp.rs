//! Neighbour solicitations and advertisements (RFC 4861).

use core::net::Ipv6Addr;

use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout, Unaligned};

use super::datagram::{Datagram, Message};
use super::frame::{Frame, Path, Purpose};
use crate::MacAddr;
use crate::ip::{is_host, solicited_node};

pub(crate) const SOLICITATION: u8 = 135;
pub(crate) const ADVERTISEMENT: u8 = 136;

const SOLICITED: u8 = 0x40;
const OVERRIDE: u8 = 0x20;

const SOURCE_MAC: u8 = 1;
const TARGET_MAC: u8 = 2;

/// The body of either message, up to its options.
#[derive(FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
#[repr(C)]
struct Fixed {
    flags: u8,
    reserved: [u8; 3],
    target: [u8; 16],
}

#[derive(IntoBytes, Immutable)]
#[repr(C)]
struct WithMac {
    fixed: Fixed,
    option: u8,
    /// In units of 8 bytes.
    option_len: u8,
    mac: MacAddr,
}

/// A valid solicitation or advertisement.
pub(crate) struct Discovery {
    pub(crate) target: Ipv6Addr,
    /// The MAC address of a solicitation's sender, or of an advertisement's target.
    pub(crate) mac: Option<MacAddr>,
    flags: u8,
}

impl Discovery {
    /// Makes the checks of sections 7.1.1 and 7.1.2.
    pub(crate) fn parse(datagram: &Datagram<'_>, message: Message<'_>) -> Option<Self> {
        let (fixed, mut options) = Fixed::ref_from_prefix(message.body).ok()?;
        let wanted = if message.kind == SOLICITATION { SOURCE_MAC } else { TARGET_MAC };
        let mut mac = None;
        while let [kind, len @ 1..=u8::MAX, ..] = *options {
            let (option, rest) = options.split_at_checked(usize::from(len) << 3)?;
            if kind == wanted {
                mac = Some(MacAddr::read_from_bytes(option.get(2..)?).ok()?);
            }
            options = rest;
        }
        let found = Self { target: fixed.target.into(), mac, flags: fixed.flags };
        let ends_fit = match message.kind {
            SOLICITATION if datagram.source.is_unspecified() => {
                datagram.destination == solicited_node(found.target) && mac.is_none()
            }
            SOLICITATION => is_host(datagram.source),
            _ => {
                is_host(datagram.source)
                    && !(datagram.destination.is_multicast() && found.is_solicited())
            }
        };
        let is_sound = datagram.hop_limit == Purpose::Discovery.hop_limit()
            && message.code == 0
            && options.is_empty()
            && is_host(found.target.into())
            && !mac.is_some_and(MacAddr::is_multicast);
        (is_sound && ends_fit).then_some(found)
    }

    pub(crate) const fn is_solicited(&self) -> bool {
        self.flags & SOLICITED != 0
    }

    pub(crate) const fn overrides(&self) -> bool {
        self.flags & OVERRIDE != 0
    }
}

pub(crate) fn solicitation(path: &Path, target: Ipv6Addr) -> Frame {
    frame(path, (SOLICITATION, SOURCE_MAC), 0, target)
}

/// One that goes to a group defends `target`, and answers nobody in particular.
pub(crate) fn advertisement(path: &Path, target: Ipv6Addr) -> Frame {
    let flags = if path.to.ip.is_multicast() { OVERRIDE } else { OVERRIDE | SOLICITED };
    frame(path, (ADVERTISEMENT, TARGET_MAC), flags, target)
}

fn frame(path: &Path, (kind, option): (u8, u8), flags: u8, target: Ipv6Addr) -> Frame {
    let fixed = Fixed { flags, reserved: [0; 3], target: target.octets() };
    let body = WithMac { fixed, option, option_len: 1, mac: path.from.mac };
    Frame::whole(path, Purpose::Discovery, Message { kind, code: 0, body: body.as_bytes() })
}
