//! Putting a frame together.

use bareverbs_hal::Icrc;
use bareverbs_hal::wire::{Ipv6, Udp};
use zerocopy::network_endian::{U32, U64};
use zerocopy::{Immutable, IntoBytes};

use super::envelope::{Envelope, Ip};
use super::headers::{Aeth, AtomicEth, Bth, Deth, Reth};
use super::icrc::ICRC_LEN;
use super::prefix::{self, Prefix};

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

    /// What decides the prefix of a packet with these headers and `payload_len` bytes.
    #[inline]
    pub(crate) fn form(&self, payload_len: usize) -> Form {
        fn of<T>(header: Option<&T>) -> usize {
            header.map_or(0, size_of_val)
        }
        let lens = [
            const { size_of::<Udp>() + size_of::<Bth>() + ICRC_LEN },
            of(self.deth),
            of(self.reth),
            of(self.atomic),
            of(self.aeth),
            of(self.original),
            of(self.word),
            payload_len.wrapping_add(3) & !3,
        ];
        let before_psn = self.bth.with_pad(payload_len.wrapping_neg()).before_psn();
        Form { before_psn, datagram_len: lens.into_iter().sum() }
    }
}

/// All that a [`Prefix`] depends on, besides its route.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Form {
    before_psn: [u8; 8],
    datagram_len: usize,
}

/// Puts a header, if there is one, at the front of `room`.
#[inline]
fn put<T: IntoBytes + Immutable>(room: &mut &mut [u8], header: Option<&T>) -> Option<()> {
    header.map_or(Some(()), |header| header.write_to(room.split_off_mut(..size_of::<T>())?).ok())
}

impl Envelope<'_> {
    /// Gives `None` if the packet is too long for UDP.
    pub(crate) fn prefix(&self, Form { before_psn, datagram_len }: Form) -> Option<Prefix> {
        let (mut bytes, len) = ([0; prefix::MAX_LEN], u16::try_from(datagram_len).ok()?);
        let room = &mut bytes.as_mut_slice();
        put(room, Some(self.ethernet))?;
        put(room, self.tag)?;
        match self.ip {
            Ip::V4(&(mut header)) => {
                header.finish(len);
                put(room, Some(&header))
            }
            Ip::V6(header) => put(room, Some(&Ipv6 { payload_len: len.into(), ..*header })),
        }?;
        let frame_len = prefix::MAX_LEN.wrapping_sub(room.len()).wrapping_add(datagram_len);
        put(room, Some(&Udp { len: len.into(), ..*self.udp }))?;
        put(room, Some(&before_psn))?;
        let used = prefix::MAX_LEN.wrapping_sub(room.len());
        Prefix::new(bytes.get(..used)?, frame_len, matches!(self.ip, Ip::V4(_)))
    }
}

impl Prefix {
    /// Writes a whole frame of the form that this was made for, with `fill` writing its payload. Gives
    /// `None` if `frame` is too short.
    #[inline(always)]
    pub(crate) fn emit(
        &self,
        frame: &mut [u8],
        (headers, payload_len): (&Headers<'_>, usize),
        icrc: Icrc,
        fill: impl FnOnce(&mut [u8]),
    ) -> Option<()> {
        let (covered, icrc_field) = self.write(frame)?.split_last_chunk_mut::<ICRC_LEN>()?;
        // The pad is within the last word, which the payload or a header then covers.
        *covered.last_chunk_mut()? = [0; 4];
        let room = &mut &mut *covered;
        put(room, Some(headers.bth.last_word()))?;
        put(room, headers.deth)?;
        put(room, headers.reth)?;
        put(room, headers.atomic)?;
        put(room, headers.aeth)?;
        put(room, headers.original)?;
        put(room, headers.word)?;
        fill(room.get_mut(..payload_len)?);
        // Over the frame, not the source: registered memory may have changed since it was copied.
        *icrc_field = if icrc == Icrc::Omitted { [0; 4] } else { self.crc.finish(covered) };
        Some(())
    }
}
