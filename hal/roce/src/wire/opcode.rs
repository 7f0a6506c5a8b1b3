//! Opcodes: what a packet is, and which headers it has.

use bareverbs::QpType;
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout, Unaligned};

/// The transport in the top three bits, and the operation in the rest.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[derive(FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
#[repr(transparent)]
pub(crate) struct Opcode(u8);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Send,
    Write,
    ReadRequest,
    ReadResponse,
    Ack,
    AtomicAck,
    CompareSwap,
    FetchAdd,
    SendInvalidate,
    AtomicWrite,
    Congestion,
}

/// Where a packet is in its message. The only packet is both first and last.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Place {
    pub(crate) first: bool,
    pub(crate) last: bool,
}

/// What an opcode says about its packet.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Layout {
    pub(crate) kind: Kind,
    pub(crate) place: Place,
    pub(super) deth: bool,
    pub(super) reth: bool,
    pub(super) aeth: bool,
    /// Immediate data, or a key to invalidate.
    pub(super) word: bool,
    pub(super) payload: bool,
}

impl Opcode {
    const SEND: u8 = 0x00;
    const WRITE: u8 = 0x06;
    pub(crate) const READ_REQUEST: Self = Self(0x0c);
    pub(crate) const ACK: Self = Self(0x11);
    pub(crate) const ATOMIC_ACK: Self = Self(0x12);
    pub(crate) const COMPARE_SWAP: Self = Self(0x13);
    pub(crate) const FETCH_ADD: Self = Self(0x14);
    pub(crate) const ATOMIC_WRITE: Self = Self(0x1d);
    pub(super) const CNP: Self = Self(0x81);
    const UC: u8 = 0x20;
    const UD: u8 = 0x60;

    pub(crate) const fn datagram(immediate: bool) -> Self {
        Self(Self::UD | Self::send(Place { first: true, last: true }, immediate).0)
    }

    /// The last packet of a send that invalidates a key.
    pub(crate) const fn send_invalidate(is_first: bool) -> Self {
        Self(0x16 | is_first as u8)
    }

    /// The same send or write on the UC transport.
    pub(crate) const fn unreliable(self) -> Self {
        Self(self.0 | Self::UC)
    }

    #[inline]
    pub(crate) const fn send(place: Place, immediate: bool) -> Self {
        Self::in_family(Self::SEND, place, immediate)
    }

    #[inline]
    pub(crate) const fn write(place: Place, immediate: bool) -> Self {
        Self::in_family(Self::WRITE, place, immediate)
    }

    /// Sends and writes have six opcodes each, in the same order.
    #[inline]
    const fn in_family(base: u8, place: Place, immediate: bool) -> Self {
        Self(base.wrapping_add(match (place.first, place.last) {
            (true, false) => 0,
            (false, false) => 1,
            (false, true) => 2 | immediate as u8,
            (true, true) => 4 | immediate as u8,
        }))
    }

    #[inline]
    pub(crate) const fn read_response(place: Place) -> Self {
        Self(match (place.first, place.last) {
            (true, false) => 0x0d,
            (false, false) => 0x0e,
            (false, true) => 0x0f,
            (true, true) => 0x10,
        })
    }

    #[inline]
    pub(crate) const fn suits(self, qp_type: QpType) -> bool {
        match self.0 & 0xe0 {
            0 => matches!(qp_type, QpType::Rc),
            Self::UC => matches!(qp_type, QpType::Uc),
            Self::UD => qp_type.is_datagram(),
            _ => false,
        }
    }

    /// `None` for an opcode that is reserved, or of a transport that RoCE adapters do not have.
    #[inline]
    pub(super) fn layout(self) -> Option<Layout> {
        static LAYOUTS: [Option<Layout>; 0x20] = {
            let mut table = [None; 0x20];
            let (mut rest, mut code) = (table.as_mut_slice(), 0u8);
            while let [entry, later @ ..] = rest {
                (*entry, rest, code) = (Layout::of_rc(code), later, code.wrapping_add(1));
            }
            table
        };
        let as_rc = *LAYOUTS.get(usize::from(self.0 & 0x1f))?;
        match self.0 {
            // UC has RC's sends and writes.
            0x00..=0x2b => as_rc,
            0x64 | 0x65 => as_rc.map(|layout| Layout { deth: true, ..layout }),
            0x81 => as_rc.map(|layout| Layout { kind: Kind::Congestion, ..layout }),
            _ => None,
        }
    }
}

impl Layout {
    #[inline]
    pub(super) const fn is_atomic(self) -> bool {
        matches!(self.kind, Kind::CompareSwap | Kind::FetchAdd)
    }

    /// The bytes of headers after the BTH.
    pub(super) fn len(self) -> usize {
        let has_original = self.kind == Kind::AtomicAck;
        let headers = [
            (self.deth, 8),
            (self.reth, 16),
            (self.is_atomic(), 28),
            (self.aeth, 4),
            (has_original, 8),
            (self.word, 4),
        ];
        headers.into_iter().map(|(is_there, len)| if is_there { len } else { 0 }).sum()
    }

    const fn of_rc(code: u8) -> Option<Self> {
        let kind = match code {
            0x00..=0x05 => Kind::Send,
            0x06..=0x0b => Kind::Write,
            0x0c => Kind::ReadRequest,
            0x0d..=0x10 => Kind::ReadResponse,
            0x11 => Kind::Ack,
            0x12 => Kind::AtomicAck,
            0x13 => Kind::CompareSwap,
            0x14 => Kind::FetchAdd,
            0x16 | 0x17 => Kind::SendInvalidate,
            0x1d => Kind::AtomicWrite,
            _ => return None,
        };
        let first = !matches!(code, 0x01..=0x03 | 0x07..=0x09 | 0x0e | 0x0f | 0x16);
        let last = !matches!(code, 0x00 | 0x01 | 0x06 | 0x07 | 0x0d | 0x0e);
        Some(Self {
            kind,
            place: Place { first, last },
            deth: false,
            reth: first && matches!(kind, Kind::Write | Kind::ReadRequest | Kind::AtomicWrite),
            aeth: (first || last)
                && matches!(kind, Kind::ReadResponse | Kind::Ack | Kind::AtomicAck),
            word: matches!(code, 0x03 | 0x05 | 0x09 | 0x0b | 0x16 | 0x17),
            payload: matches!(
                kind,
                Kind::Send
                    | Kind::Write
                    | Kind::ReadResponse
                    | Kind::SendInvalidate
                    | Kind::AtomicWrite
            ),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn opcodes_that_we_make_read_back_as_made() {
        for bits in 0..8 {
            let place = Place { first: bits & 1 != 0, last: bits & 2 != 0 };
            let immediate = bits & 4 != 0 && place.last;
            for (opcode, kind, word) in [
                (Opcode::send(place, immediate), Kind::Send, immediate),
                (Opcode::write(place, immediate), Kind::Write, immediate),
                (Opcode::read_response(place), Kind::ReadResponse, false),
            ] {
                let layout = opcode.layout().unwrap();
                assert_eq!((layout.kind, layout.place, layout.word), (kind, place, word));
            }
        }
    }

    #[test]
    fn reserved_opcodes_have_no_layout() {
        for code in [0x15, 0x18, 0x1f, 0x2c, 0x44, 0x60, 0x66, 0x80, 0xa4, 0xff] {
            assert!(Opcode(code).layout().is_none(), "{code:#x}");
        }
    }
}
