//! An SA MAD, as the InfiniBand specification lays it out (volume 1, section 15.2).

use zerocopy::network_endian::{U16, U32, U64};
use zerocopy::{FromBytes, FromZeros, Immutable, IntoBytes, KnownLayout, Unaligned};

use crate::error::ensure;
use crate::mad::layout::{OTHER_CLASS, TRUNCATED, bits, expect, message, padded, prefix};
use crate::mad::{Class, Header, MAD_LEN, MadStatus, Method, Payload};
use crate::{Result, Status};

/// The bytes before the first record.
const HEADERS_LEN: usize = 56;
/// Those of them that RMPP does not count in a payload's length.
const UNCOUNTED_LEN: usize = 36;
/// RMPP's flags: active, first and last.
const ONLY_SEGMENT: u8 = 0b111;
const FIRST_OF_MANY: u8 = 0b011;

/// A record of the subnet administrator's. Only this crate's have it.
pub trait Record: Payload<Message = SaMad> {
    /// Says which of its fields count in a request.
    type Mask: bitflags::Flags<Bits = u64>;
}

/// How a request's MTU, rate or lifetime bounds that of a record.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub enum Selector {
    /// The record's is greater.
    Above = 0,
    /// The record's is less.
    Below = 1,
    /// They are the same. A response has this.
    Exactly = 2,
    /// The record's is the best that there is.
    Best = 3,
}

bits! {
    Selector, u8, |raw| match raw {
        0 => Selector::Above,
        1 => Selector::Below,
        2 => Selector::Exactly,
        _ => Selector::Best,
    }, |value| value;
}

/// A MAD of [`Class::ADMINISTRATION`]. An agent that asks for tables needs
/// [RMPP](crate::mad::AgentConfig::with_rmpp).
#[derive(Clone, Copy, PartialEq, Eq)]
#[derive(FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
#[repr(C)]
pub struct SaMad {
    header: Header,
    rmpp_kind: [u8; 2],
    rmpp_flags: u8,
    rmpp_progress: [u8; 5],
    payload_len: U32,
    sm_key: U64,
    /// From one record to the next, in units of 8 bytes.
    stride: U16,
    reserved: U16,
    mask: U64,
    data: [u8; 200],
}

message!(SaMad);

impl SaMad {
    /// The version of its class.
    pub const CLASS_VERSION: u8 = 2;
    /// The status of a get that no record matches.
    pub const NO_RECORDS: MadStatus = MadStatus::new(3 << 8);
    /// The status of a get that several match.
    pub const TOO_MANY_RECORDS: MadStatus = MadStatus::new(4 << 8);

    /// A request with any method, about the fields of `record` that `mask` names. A set of a
    /// [`MemberRecord`](super::MemberRecord) joins a group, and a delete leaves it.
    pub fn new<R: Record>(method: Method, record: &R, mask: R::Mask) -> Self {
        Self {
            header: Header::new(Class::ADMINISTRATION, Self::CLASS_VERSION, method, R::ATTRIBUTE),
            mask: bitflags::Flags::bits(&mask).into(),
            data: padded(record),
            ..Self::new_zeroed()
        }
    }

    /// A request for the one record that is like `record` in the fields that `mask` names.
    pub fn get<R: Record>(record: &R, mask: R::Mask) -> Self {
        Self::new(Method::GET, record, mask)
    }

    /// A request for all such records.
    pub fn get_table<R: Record>(record: &R, mask: R::Mask) -> Self {
        Self::new(Method::GET_TABLE, record, mask)
    }

    /// The start of a message that was received. A table may be shorter than a datagram.
    ///
    /// # Errors
    ///
    /// `InvalidParameter` if it is shorter than its headers or of another class.
    pub fn of(message: &[u8]) -> Result<Self> {
        let mut mad = Self::new_zeroed();
        mad.as_mut_bytes().iter_mut().zip(message).for_each(|(to, from)| *to = *from);
        match mad.header.class() {
            _ if message.len() < HEADERS_LEN => Err(TRUNCATED),
            Class::ADMINISTRATION => Ok(mad),
            _ => Err(OTHER_CLASS),
        }
    }

    /// The key that makes a request a trusted one, or 0.
    pub const fn sm_key(&self) -> u64 {
        self.sm_key.get()
    }

    /// Sets [`sm_key`](Self::sm_key).
    #[must_use]
    pub const fn with_sm_key(mut self, key: u64) -> Self {
        self.sm_key = U64::new(key);
        self
    }

    /// The bits of its [`Record::Mask`].
    pub const fn mask(&self) -> u64 {
        self.mask.get()
    }

    /// The records in a whole message: those of a table, none for [`NO_RECORDS`](Self::NO_RECORDS), and
    /// otherwise one.
    ///
    /// # Errors
    ///
    /// Those of [`of`](Self::of) and of [`Smp::read`](crate::mad::smp::Smp::read). `BufferOverflow` for
    /// the mere start of a table, which is what an agent without RMPP gets, and `BadResponse` if a
    /// table's records overlap.
    pub fn records<R: Record>(message: &[u8]) -> Result<impl Iterator<Item = R>> {
        let mad = Self::of(message)?;
        let (data, stride) = if mad.header.status() == Self::NO_RECORDS {
            (&[][..], 1)
        } else {
            expect::<R>(&mad.header, mad.header.status())?;
            mad.table::<R>(message)?
        };
        Ok(data.chunks(stride).filter_map(|record| prefix(record).ok()))
    }

    /// The bytes of the records, and how far apart they are.
    fn table<'a, R: Record>(&self, message: &'a [u8]) -> Result<(&'a [u8], usize)> {
        if self.header.method() != Method::GET_TABLE.response() {
            let record = message.get(HEADERS_LEN..).and_then(|data| data.get(..size_of::<R>()));
            return Ok((record.ok_or(TRUNCATED)?, size_of::<R>()));
        }
        let flags = self.rmpp_flags & ONLY_SEGMENT;
        let is_whole = flags != FIRST_OF_MANY || message.len() > MAD_LEN;
        ensure(is_whole, Status::BufferOverflow, "the table needs RMPP")?;
        let announced = UNCOUNTED_LEN.saturating_add(self.payload_len.get() as usize);
        let end = if flags == ONLY_SEGMENT { announced.min(message.len()) } else { message.len() };
        let stride = usize::from(self.stride.get()).saturating_mul(8);
        // An empty table need not say how long its records would be.
        let data = message.get(HEADERS_LEN..end).filter(|_| stride != 0).unwrap_or_default();
        let are_apart = data.is_empty() || stride >= size_of::<R>();
        ensure(are_apart, Status::BadResponse, "the table's records overlap")?;
        Ok((data, stride.max(1)))
    }
}
