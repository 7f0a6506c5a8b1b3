//! Whole frames: taking one apart, and putting one together.

use core::net::IpAddr;

use bareverbs_hal::wire::{Ethernet, Ipv4, Ipv6, Udp, VlanTag};
use zerocopy::network_endian::{U32, U64};
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

use super::headers::{Aeth, AtomicEth, Bth, Deth, Reth};
use super::icrc::icrc;
use super::opcode::{Kind, Place};
use crate::counters::Dropped;

const ICRC_LEN: usize = 4;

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

    /// The 40 bytes before a datagram's payload in its receive: they end with this header.
    pub(crate) fn prefix(self) -> [u8; 40] {
        match self {
            Self::V4(header) => zerocopy::transmute!([[0u8; 20], zerocopy::transmute!(*header)]),
            Self::V6(header) => zerocopy::transmute!(*header),
        }
    }

    #[inline]
    const fn len(self) -> usize {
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

/// The transport's headers, in the order in which they are sent. The opcode says which there are.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Headers<'a> {
    pub(crate) bth: Bth,
    pub(crate) deth: Option<&'a Deth>,
    pub(crate) reth: Option<&'a Reth>,
    pub(crate) atomic: Option<&'a AtomicEth>,
    pub(crate) aeth: Option<&'a Aeth>,
    /// The word that an atomic operation found.
    pub(crate) original: Option<&'a U64>,
    /// Immediate data, or a key to invalidate.
    pub(crate) word: Option<&'a U32>,
}

impl Headers<'_> {
    #[inline]
    pub(crate) const fn new(bth: Bth) -> Self {
        Self { bth, deth: None, reth: None, atomic: None, aeth: None, original: None, word: None }
    }

    #[inline]
    fn len(&self) -> usize {
        fn of<T>(header: Option<&T>) -> usize {
            header.map_or(0, size_of_val)
        }
        [
            size_of::<Bth>(),
            of(self.deth),
            of(self.reth),
            of(self.atomic),
            of(self.aeth),
            of(self.original),
            of(self.word),
        ]
        .into_iter()
        .sum()
    }
}

/// A received packet whose ICRC is right.
#[derive(Debug)]
pub(crate) struct Packet<'a> {
    pub(crate) envelope: Envelope<'a>,
    pub(crate) headers: Headers<'a>,
    pub(crate) kind: Kind,
    pub(crate) place: Place,
    pub(crate) payload: &'a [u8],
}

/// Takes a header off the front of `bytes`.
#[inline]
fn take<'a, T: FromBytes + KnownLayout + Immutable>(
    bytes: &mut &'a [u8],
) -> Result<&'a T, Dropped> {
    let (header, rest) = T::ref_from_prefix(bytes).map_err(|_| Dropped::Malformed)?;
    *bytes = rest;
    Ok(header)
}

#[inline]
fn take_if<'a, T: FromBytes + KnownLayout + Immutable>(
    present: bool,
    bytes: &mut &'a [u8],
) -> Result<Option<&'a T>, Dropped> {
    present.then(|| take(bytes)).transpose()
}

impl<'a> Packet<'a> {
    /// `is_ours` sees the addresses before the CRC is worked out, since that is most of the cost.
    #[inline]
    pub(crate) fn parse(
        frame: &'a [u8],
        is_ours: impl FnOnce(&Envelope<'_>) -> bool,
    ) -> Result<Self, Dropped> {
        let (ethernet, tag, frame) = Ethernet::parse(frame).ok_or(Dropped::Malformed)?;
        let network = match tag.map_or(ethernet.ether_type, |tag| tag.ether_type) {
            Ethernet::IPV4 => Ipv4::parse(frame).map(|(ip, rest)| (Ip::V4(ip), ip.protocol, rest)),
            Ethernet::IPV6 => Ipv6::parse(frame).map(|(ip, rest)| (Ip::V6(ip), ip.protocol, rest)),
            _ => return Err(Dropped::OtherProtocol),
        };
        let (ip, protocol, datagram) = network.ok_or(Dropped::Malformed)?;
        let mut rest = datagram;
        let udp = take_if::<Udp>(protocol == Udp::PROTOCOL, &mut rest)?;
        let udp = udp
            .filter(|udp| udp.destination_port == Udp::ROCE_PORT)
            .ok_or(Dropped::OtherProtocol)?;
        let envelope = Envelope { ethernet, tag, ip, udp };
        if !is_ours(&envelope) {
            return Err(Dropped::OtherAddress);
        }
        let bth: &Bth = take(&mut rest)?;
        let (mut rest, sent_icrc) =
            rest.split_last_chunk::<ICRC_LEN>().ok_or(Dropped::Malformed)?;
        if usize::from(udp.len) != datagram.len() || datagram.len() % 4 != 0 {
            return Err(Dropped::Malformed);
        }
        let covered = frame.get(..ip.len().wrapping_add(datagram.len()).wrapping_sub(ICRC_LEN));
        if icrc(covered.ok_or(Dropped::Malformed)?, matches!(ip, Ip::V4(_))) != *sent_icrc {
            return Err(Dropped::BadIcrc);
        }
        let layout = bth.opcode.layout().ok_or(Dropped::BadOpcode)?;
        let headers = Headers {
            bth: *bth,
            deth: take_if(layout.deth, &mut rest)?,
            reth: take_if(layout.reth, &mut rest)?,
            atomic: take_if(matches!(layout.kind, Kind::CompareSwap | Kind::FetchAdd), &mut rest)?,
            aeth: take_if(layout.aeth, &mut rest)?,
            original: take_if(layout.kind == Kind::AtomicAck, &mut rest)?,
            word: take_if(layout.word, &mut rest)?,
        };
        let is_sound = bth.version() == 0 && (layout.payload || rest.is_empty());
        let payload =
            rest.len().checked_sub(bth.pad()).and_then(|len| rest.get(..len)).filter(|_| is_sound);
        Ok(Self {
            envelope,
            headers,
            kind: layout.kind,
            place: layout.place,
            payload: payload.ok_or(Dropped::Malformed)?,
        })
    }
}

/// Puts a header, if there is one, at the front of `room`.
#[inline]
fn put<T: IntoBytes + Immutable>(room: &mut &mut [u8], header: Option<&T>) -> Option<()> {
    header.map_or(Some(()), |header| header.write_to(room.split_off_mut(..size_of::<T>())?).ok())
}

impl Envelope<'_> {
    /// The length of the frame for these headers and `payload_len` bytes.
    #[inline]
    pub(crate) fn frame_len(&self, headers: &Headers<'_>, payload_len: usize) -> usize {
        let fixed = const { size_of::<Ethernet>() + size_of::<Udp>() + ICRC_LEN };
        let tag = self.tag.map_or(0, size_of_val);
        [fixed, tag, self.ip.len(), headers.len(), payload_len.wrapping_add(3) & !3]
            .into_iter()
            .sum()
    }

    /// Writes a whole frame, with `fill` writing its payload. Gives `None` if `frame` does not have
    /// the [right length](Self::frame_len).
    #[inline]
    pub(crate) fn emit(
        &self,
        frame: &mut [u8],
        headers: &Headers<'_>,
        payload_len: usize,
        fill: impl FnOnce(&mut [u8]),
    ) -> Option<()> {
        let mut packet = frame;
        put(&mut packet, Some(self.ethernet))?;
        put(&mut packet, self.tag)?;
        let datagram_len = u16::try_from(packet.len().checked_sub(self.ip.len())?).ok()?;
        let (covered, icrc_field) = packet.split_last_chunk_mut::<ICRC_LEN>()?;
        let room = &mut &mut *covered;
        match self.ip {
            Ip::V4(&(mut header)) => {
                header.finish(datagram_len);
                put(room, Some(&header))
            }
            Ip::V6(header) => {
                put(room, Some(&Ipv6 { payload_len: datagram_len.into(), ..*header }))
            }
        }?;
        put(room, Some(&Udp { len: datagram_len.into(), ..*self.udp }))?;
        put(room, Some(&headers.bth.with_pad(payload_len.wrapping_neg())))?;
        put(room, headers.deth)?;
        put(room, headers.reth)?;
        put(room, headers.atomic)?;
        put(room, headers.aeth)?;
        put(room, headers.original)?;
        put(room, headers.word)?;
        // The pad is within the last word, which the payload then partly covers.
        if let Some(last) = room.last_chunk_mut::<4>() {
            *last = [0; 4];
        }
        fill(room.get_mut(..payload_len)?);
        // Over the frame, not the source: registered memory may have changed since it was copied.
        *icrc_field = icrc(covered, matches!(self.ip, Ip::V4(_)));
        Some(())
    }
}
