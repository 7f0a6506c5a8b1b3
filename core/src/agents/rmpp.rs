//! The packets of RMPP, the protocol for messages of several datagrams (the InfiniBand
//! specification, volume 1, section 13.6).

use zerocopy::network_endian::U32;
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout, Unaligned};

use crate::mad::{Class, Datagram, Header, MAD_LEN};

/// What a segment's length counts: all that follows the RMPP header, the class's own header too.
pub(super) const PAYLOAD_LEN: u32 = 220;
const _: () = assert!(Header::LEN + size_of::<Rmpp>() + PAYLOAD_LEN as usize == MAD_LEN);

const VERSION: u8 = 1;
const ACTIVE: u8 = 1;
const FIRST: u8 = 1 << 1;
const LAST: u8 = 1 << 2;
/// The response time that promises nothing.
const NO_TIME: u8 = 0x1f << 3;

#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
#[repr(C)]
struct Rmpp {
    version: u8,
    kind: u8,
    flags: u8,
    status: u8,
    segment: U32,
    /// A payload's length, or the last segment that may be sent.
    bound: U32,
}

/// Why a transfer is given up.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Reason {
    NoRoom = 1,
    TooSlow = 118,
    BadLength = 119,
    BadSegment = 120,
    BadType = 121,
    WindowTooSmall = 122,
    SegmentTooLarge = 123,
    BadStatus = 124,
    BadVersion = 125,
    TooManyRetries = 126,
}

/// Segments count from 1.
#[derive(Clone, Copy)]
pub(super) enum Packet {
    /// `len` is that of the whole payload in a first segment, or 0 if that is unknown, and of its own
    /// in a last one.
    Data {
        segment: u32,
        is_last: bool,
        len: u32,
    },
    Ack {
        segment: u32,
        window: u32,
    },
    /// The peer has stopped or aborted the transfer.
    End,
}

/// Whether a message of a class with RMPP says that it uses it.
pub(super) fn is_active(after_header: &[u8]) -> bool {
    after_header.get(2).is_some_and(|flags| flags & ACTIVE != 0)
}

/// The packet in a datagram, unless its class has no RMPP or it does not use that.
pub(super) fn parse(class: Class, mad: &Datagram) -> Option<Result<Packet, Reason>> {
    class.rmpp_header_len()?;
    let (rmpp, _) = Rmpp::read_from_prefix(mad.get(Header::LEN..)?).ok()?;
    let (segment, bound) = (rmpp.segment.get(), rmpp.bound.get());
    (rmpp.flags & ACTIVE != 0).then_some(match rmpp.kind {
        3 | 4 => Ok(Packet::End),
        _ if rmpp.version != VERSION => Err(Reason::BadVersion),
        1 | 2 if rmpp.status != 0 => Err(Reason::BadStatus),
        1 if segment == 0 || (segment == 1) != (rmpp.flags & FIRST != 0) => Err(Reason::BadSegment),
        1 => Ok(Packet::Data { segment, is_last: rmpp.flags & LAST != 0, len: bound }),
        2 if bound < segment => Err(Reason::WindowTooSmall),
        2 => Ok(Packet::Ack { segment, window: bound }),
        _ => Err(Reason::BadType),
    })
}

impl Rmpp {
    fn write(kind: u8, flags: u8, status: u8, words: [u32; 2], mad: &mut Datagram) {
        let ([segment, bound], flags) = (words.map(U32::new), flags | ACTIVE | NO_TIME);
        let rmpp = Self { version: VERSION, kind, flags, status, segment, bound };
        mad.iter_mut().skip(Header::LEN).zip(rmpp.as_bytes()).for_each(|(to, from)| *to = *from);
    }
}

/// Makes `mad` one of `total` segments, of which the last has `last_len` bytes of payload.
pub(super) fn mark(mad: &mut Datagram, segment: u32, total: u32, last_len: u32) {
    let full = total.saturating_sub(1).saturating_mul(PAYLOAD_LEN);
    let (flags, len) = match (segment == 1, segment == total) {
        (true, is_last) => {
            (if is_last { FIRST | LAST } else { FIRST }, full.saturating_add(last_len))
        }
        (false, true) => (LAST, last_len),
        (false, false) => (0, 0),
    };
    Rmpp::write(1, flags, 0, [segment, len], mad);
}

/// The headers of `mad`, for a packet that goes the same way or back.
fn headers(mad: &Datagram, goes_back: bool) -> Datagram {
    let (header, mut copy) = (Header::of_datagram(mad), *mad);
    copy.iter_mut().skip(header.class().rmpp_header_len().unwrap_or(0)).for_each(|byte| *byte = 0);
    if goes_back {
        header.with_method(header.method().reversed()).write(&mut copy);
    }
    copy
}

/// The answer to `mad` that acknowledges all up to `segment`, and allows all up to `window`.
pub(super) fn ack(mad: &Datagram, segment: u32, window: u32) -> Datagram {
    let mut ack = headers(mad, true);
    Rmpp::write(2, 0, 0, [segment, window], &mut ack);
    ack
}

/// Ends the transfer that `mad` is of, which the peer sent unless `is_ours`.
pub(super) fn end(mad: &Datagram, is_ours: bool, reason: Reason) -> Datagram {
    let mut end = headers(mad, !is_ours);
    Rmpp::write(if reason == Reason::NoRoom { 3 } else { 4 }, 0, reason as u8, [0; 2], &mut end);
    end
}
