//! Taking a frame apart.

use core::ops::Range;

use bareverbs_hal::Icrc;
use bareverbs_hal::wire::{Ethernet, Ipv4, Ipv6, Udp};
use zerocopy::network_endian::{U32, U64};
use zerocopy::{FromBytes, Immutable, KnownLayout};

use super::envelope::{Envelope, Ip};
use super::headers::{Aeth, AtomicEth, Bth, Deth, Reth};
use super::icrc::ICRC_LEN;
use super::opcode::{Kind, Layout, Place};
use super::prefix::Prefix;
use crate::counters::Dropped;

const PSN_LEN: usize = 4;

/// A received packet that has passed the checks of its [`Outline`].
#[derive(Debug)]
pub(crate) struct Packet<'a> {
    pub(crate) envelope: Envelope<'a>,
    pub(crate) bth: &'a Bth,
    layout: Layout,
    /// The headers between the BTH and the payload.
    extensions: &'a [u8],
    pub(crate) payload: &'a [u8],
}

/// Where the parts of a frame are. That follows from its prefix, and so holds for any with the same.
#[derive(Clone, Debug)]
pub(crate) struct Outline {
    prefix: Prefix,
    is_ipv4: bool,
    layout: Layout,
    payload: Range<usize>,
    /// Where the ICRC ends. Only the link's padding follows.
    end: usize,
}

/// Takes a header off the front of `bytes`.
#[inline]
fn take<'a, T: FromBytes + KnownLayout + Immutable>(bytes: &mut &'a [u8]) -> Option<&'a T> {
    let (header, rest) = T::ref_from_prefix(bytes).ok()?;
    *bytes = rest;
    Some(header)
}

/// Takes one off the back.
#[inline]
fn take_last<'a, T: FromBytes + KnownLayout + Immutable>(bytes: &mut &'a [u8]) -> Option<&'a T> {
    let (rest, header) = T::ref_from_suffix(bytes).ok()?;
    *bytes = rest;
    Some(header)
}

impl Outline {
    /// Checks a frame. `is_ours` sees the addresses before the CRC is worked out, since that is most of
    /// the cost.
    pub(crate) fn parse(
        frame: &[u8],
        icrc: Icrc,
        is_ours: impl FnOnce(&Envelope<'_>) -> bool,
    ) -> Result<Self, Dropped> {
        let (ethernet, tag, packet) = Ethernet::parse(frame).ok_or(Dropped::Malformed)?;
        let network = match tag.map_or(ethernet.ether_type, |tag| tag.ether_type) {
            Ethernet::IPV4 => Ipv4::parse(packet).map(|(ip, rest)| (Ip::V4(ip), ip.protocol, rest)),
            Ethernet::IPV6 => Ipv6::parse(packet).map(|(ip, rest)| (Ip::V6(ip), ip.protocol, rest)),
            _ => return Err(Dropped::OtherProtocol),
        };
        let (ip, protocol, datagram) = network.ok_or(Dropped::Malformed)?;
        if protocol != Udp::PROTOCOL {
            return Err(Dropped::OtherProtocol);
        }
        let mut rest = datagram;
        let udp: &Udp = take(&mut rest).ok_or(Dropped::Malformed)?;
        if udp.destination_port != Udp::ROCE_PORT {
            return Err(Dropped::OtherProtocol);
        } else if !is_ours(&Envelope { ethernet, tag, ip, udp }) {
            return Err(Dropped::OtherAddress);
        }
        let bth: &Bth = take(&mut rest).ok_or(Dropped::Malformed)?;
        if usize::from(udp.len) != datagram.len() || datagram.len() % 4 != 0 || rest.is_empty() {
            return Err(Dropped::Malformed);
        }
        let below_udp = frame.len().wrapping_sub(packet.len()).wrapping_add(ip.len());
        let (end, is_ipv4) = (below_udp.wrapping_add(datagram.len()), matches!(ip, Ip::V4(_)));
        let after_bth = end.wrapping_sub(rest.len());
        let start = frame.get(..after_bth.wrapping_sub(PSN_LEN));
        let prefix = start.and_then(|start| Prefix::new(start, frame.len(), is_ipv4));
        let prefix = prefix.ok_or(Dropped::Malformed)?;
        check_icrc(&prefix, frame, end, icrc)?;

        let layout = bth.opcode.layout().ok_or(Dropped::BadOpcode)?;
        let (first, padded_end) =
            (after_bth.wrapping_add(layout.len()), end.wrapping_sub(ICRC_LEN));
        let payload = first..padded_end.wrapping_sub(bth.pad());
        if bth.version() != 0
            || payload.start > payload.end
            || !layout.payload && first != padded_end
        {
            return Err(Dropped::Malformed);
        }
        Ok(Self { prefix, is_ipv4, layout, payload, end })
    }

    pub(crate) const fn kind(&self) -> Kind {
        self.layout.kind
    }

    /// Whether [`parse`](Self::parse) would give this for `frame` too, if its ICRC is right and the
    /// port still has the same addresses.
    #[inline]
    pub(crate) fn fits(&self, frame: &[u8]) -> bool {
        self.prefix.starts(frame)
    }

    /// The one check that is left for a frame that [fits](Self::fits).
    #[inline]
    pub(crate) fn check(&self, frame: &[u8], icrc: Icrc) -> Result<(), Dropped> {
        check_icrc(&self.prefix, frame, self.end, icrc)
    }

    /// The parts of a frame that was checked.
    #[inline]
    pub(crate) fn packet<'a>(&self, frame: &'a [u8]) -> Option<Packet<'a>> {
        let (headers, payload) =
            frame.get(..self.payload.end)?.split_at_checked(self.payload.start)?;
        let (mut rest, extensions) =
            headers.split_at_checked(self.prefix.len().wrapping_add(PSN_LEN))?;
        let rest = &mut rest;
        let (ethernet, bth, udp) = (take(rest)?, take_last(rest)?, take_last(rest)?);
        let ip = if self.is_ipv4 { Ip::V4(take_last(rest)?) } else { Ip::V6(take_last(rest)?) };
        let envelope = Envelope { ethernet, tag: take(rest), ip, udp };
        Some(Packet { envelope, bth, layout: self.layout, extensions, payload })
    }
}

#[inline]
fn check_icrc(prefix: &Prefix, frame: &[u8], end: usize, icrc: Icrc) -> Result<(), Dropped> {
    if matches!(icrc, Icrc::Written | Icrc::Omitted) {
        return Ok(());
    }
    match frame.get(prefix.len()..end).and_then(<[u8]>::split_last_chunk) {
        Some((covered, sent)) if prefix.crc.finish(covered) == *sent => Ok(()),
        _ => Err(Dropped::BadIcrc),
    }
}

impl<'a> Packet<'a> {
    #[inline]
    pub(crate) const fn kind(&self) -> Kind {
        self.layout.kind
    }

    #[inline]
    pub(crate) const fn place(&self) -> Place {
        self.layout.place
    }

    #[inline]
    pub(crate) fn deth(&self) -> Option<&'a Deth> {
        take(&mut { self.extensions }).filter(|_| self.layout.deth)
    }

    #[inline]
    pub(crate) fn reth(&self) -> Option<&'a Reth> {
        take(&mut { self.extensions }).filter(|_| self.layout.reth)
    }

    #[inline]
    pub(crate) fn atomic(&self) -> Option<&'a AtomicEth> {
        take(&mut { self.extensions }).filter(|_| self.layout.is_atomic())
    }

    #[inline]
    pub(crate) fn aeth(&self) -> Option<&'a Aeth> {
        take(&mut { self.extensions }).filter(|_| self.layout.aeth)
    }

    /// The word that an atomic operation found.
    #[inline]
    pub(crate) fn original(&self) -> Option<&'a U64> {
        take_last(&mut { self.extensions }).filter(|_| self.layout.kind == Kind::AtomicAck)
    }

    /// Immediate data, or a key to invalidate.
    #[inline]
    pub(crate) fn word(&self) -> Option<&'a U32> {
        take_last(&mut { self.extensions }).filter(|_| self.layout.word)
    }
}
