//! Answers to ICMP echo requests (RFC 792), so that a board can be pinged.

use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout, Unaligned};

use crate::wire::{Ethernet, Ipv4, checksum, is_host};
use crate::{Ignored, MacAddr};

pub(crate) const PROTOCOL: u8 = 1;
const REQUEST: [u8; 2] = [8, 0];
const REPLY: [u8; 2] = [0, 0];

#[derive(FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
#[repr(C)]
struct Headers {
    ethernet: Ethernet,
    ip: Ipv4,
    type_code: [u8; 2],
    checksum: [u8; 2],
}

/// Writes the answer to an ICMP `message` into `frame`, and gives its length.
pub(crate) fn answer(
    own_mac: MacAddr,
    (ethernet, ip): (&Ethernet, &Ipv4),
    message: &[u8],
    frame: &mut [u8],
) -> Result<usize, Ignored> {
    let is_from_host = is_host(ip.source.into()) && !ethernet.source.is_multicast();
    let is_sound = is_from_host && checksum(message) == [0; 2];
    let ([kind, code, _, _], echoed) =
        message.split_first_chunk().filter(|_| is_sound).ok_or(Ignored::Malformed)?;
    if [*kind, *code] != REQUEST {
        return Err(Ignored::OtherProtocol);
    }
    let len = size_of::<Headers>().saturating_add(echoed.len());
    let room = frame.get_mut(..len).and_then(|frame| Headers::mut_from_prefix(frame).ok());
    let (headers, body) = room.ok_or(Ignored::NoRoom)?;
    body.copy_from_slice(echoed);
    *headers = Headers {
        ethernet: Ethernet {
            destination: ethernet.source,
            source: own_mac,
            ether_type: Ethernet::IPV4,
        },
        ip: Ipv4::new(ip.destination.into(), ip.source.into(), PROTOCOL),
        type_code: REPLY,
        // A reply's type and code are zero, so they add nothing to the sum.
        checksum: checksum(echoed),
    };
    headers.ip.finish(u16::try_from(message.len()).map_err(|_| Ignored::Malformed)?);
    Ok(len)
}
