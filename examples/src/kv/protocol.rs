//! What client and server agree on: where the table is, which slots a key may have, and what a slot
//! holds.

use bareverbs::{Error, RemoteAddr, Result, Status};
use siphasher::sip::SipHasher13;
use zerocopy::network_endian::{U16, U32, U64};
use zerocopy::{FromBytes, Immutable, IntoBytes};

/// The most bytes in a key. It has at least one.
pub const MAX_KEY_LEN: usize = 32;

/// The most bytes in a value.
pub const MAX_VALUE_LEN: usize = 2000;

pub(super) const SLOT_LEN: usize = 2048;

/// The start of a slot that is enough to tell whose it is.
pub(super) const HEAD_LEN: usize = size_of::<Header>() + MAX_KEY_LEN;

const _: () = assert!(HEAD_LEN + MAX_VALUE_LEN <= SLOT_LEN);

/// The one byte that answers a put.
pub(super) const STORED: u8 = 0;
pub(super) const FULL: u8 = 1;

/// The private data with which the server accepts.
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(super) struct Table {
    place: [u8; 12],
    pub(super) slots: U32,
}

impl Table {
    pub(super) fn new(place: RemoteAddr, slots: u32) -> Self {
        Self { place: place.to_bytes(), slots: slots.into() }
    }

    pub(super) fn place(&self) -> RemoteAddr {
        RemoteAddr::from_bytes(self.place)
    }

    /// The offset of the slot to try for `key` after `misses` others, unless all have been tried.
    pub(super) fn offset(&self, key: &[u8], misses: u32) -> Option<u64> {
        let slots = u64::from(self.slots.get());
        let first = hash(key).checked_rem(slots).filter(|_| misses < self.slots.get())?;
        Some((first + u64::from(misses)) % slots * SLOT_LEN as u64)
    }
}

/// The key and the value follow it. All zeros is a free slot.
#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct Header {
    /// Of the rest of the entry.
    checksum: U64,
    key_len: U16,
    value_len: U16,
}

/// What a put sends and a slot holds.
pub(super) struct Entry<'a> {
    pub(super) key: &'a [u8],
    pub(super) value: &'a [u8],
}

impl<'a> Entry<'a> {
    pub(super) fn new(key: &'a [u8], value: &'a [u8]) -> Result<Self> {
        let fault = match (key.len(), value.len()) {
            (1..=MAX_KEY_LEN, 0..=MAX_VALUE_LEN) => return Ok(Self { key, value }),
            (1..=MAX_KEY_LEN, _) => "a value has up to 2000 bytes",
            _ => "a key has 1 to 32 bytes",
        };
        Err(Error::new(Status::InvalidParameter, fault))
    }

    /// The key at the start of `slot`, unchecked; empty if the slot is free.
    pub(super) fn key_in(slot: &[u8]) -> Option<&[u8]> {
        let (header, rest) = Header::read_from_prefix(slot).ok()?;
        rest.get(..header.key_len.into())
    }

    /// The entry at the start of `slot`, if it is whole.
    pub(super) fn read(slot: &'a [u8]) -> Option<Self> {
        let (header, rest) = Header::read_from_prefix(slot).ok()?;
        let (key, rest) = rest.split_at_checked(header.key_len.into())?;
        let entry = Self::new(key, rest.get(..header.value_len.into())?).ok()?;
        (header.checksum == hash(&slot[size_of::<U64>()..entry.len()])).then_some(entry)
    }

    /// Writes it to the start of `slot`, which has [`SLOT_LEN`] bytes.
    #[expect(clippy::cast_possible_truncation, reason = "`new` has checked the lengths")]
    pub(super) fn write(&self, slot: &mut [u8]) {
        let [key_len, value_len] = [self.key, self.value].map(|part| U16::new(part.len() as u16));
        let header = Header { checksum: U64::ZERO, key_len, value_len };
        let bytes = header.as_bytes().iter().chain(self.key).chain(self.value);
        slot.iter_mut().zip(bytes).for_each(|(to, from)| *to = *from);
        let (checksum, rest) = slot[..self.len()].split_at_mut(size_of::<U64>());
        checksum.copy_from_slice(&hash(rest).to_be_bytes());
    }

    pub(super) fn len(&self) -> usize {
        size_of::<Header>() + self.key.len() + self.value.len()
    }
}

fn hash(bytes: &[u8]) -> u64 {
    SipHasher13::new().hash(bytes)
}
