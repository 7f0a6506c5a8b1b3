//! The command interface's numbers, under the names that Linux's `mlx5_ifc.h` gives them.

use std::ops::Range;

/// Some bits of a big-endian struct. Its methods panic if the struct is too short to have them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Field {
    offset: usize,
    width: usize,
}

impl Field {
    /// The bytes that it touches.
    pub const fn range(self) -> Range<usize> {
        self.offset / 8..(self.offset + self.width).div_ceil(8)
    }

    const fn shift(self) -> usize {
        (self.offset + self.width).wrapping_neg() % 8
    }

    const fn mask(self) -> u128 {
        u128::MAX >> (128 - self.width)
    }

    fn word(self, of: &[u8]) -> u128 {
        of[self.range()].iter().fold(0, |word, &byte| word << 8 | u128::from(byte))
    }

    /// Its value, as a type that is wide enough.
    pub fn get<T: TryFrom<u128>>(self, of: &[u8]) -> T {
        let value = T::try_from(self.word(of) >> self.shift() & self.mask());
        value.unwrap_or_else(|_| panic!("{self:?} is too wide for its type"))
    }

    /// Its value, if it has up to 32 bits.
    pub fn of(self, of: &[u8]) -> u32 {
        self.get(of)
    }

    /// Whether any of its bits is set.
    pub fn is_set(self, of: &[u8]) -> bool {
        self.get::<u128>(of) != 0
    }

    /// Stores the low bits of `value`.
    pub fn set(self, of: &mut [u8], value: impl Into<u128>) {
        let kept = self.word(of) & !(self.mask() << self.shift());
        let word = (kept | (value.into() & self.mask()) << self.shift()).to_be_bytes();
        of[self.range()].copy_from_slice(&word[16 - self.range().len()..]);
    }

    /// The bytes from its start to the end of `of`: a nested struct or an array, and what follows.
    pub fn within(self, of: &[u8]) -> &[u8] {
        &of[self.offset / 8..]
    }

    /// As [`within`](Self::within), to change them.
    pub fn within_mut(self, of: &mut [u8]) -> &mut [u8] {
        &mut of[self.offset / 8..]
    }

    /// The 64-bit entries of an array that runs to the end of `of`.
    pub fn entries(self, of: &[u8]) -> Vec<u64> {
        self.within(of).as_chunks().0.iter().map(|&entry| u64::from_be_bytes(entry)).collect()
    }

    pub(crate) const fn width(self) -> usize {
        self.width
    }
}

/// A struct, with those of its fields that the model knows.
#[derive(Debug)]
pub struct Layout {
    pub(crate) name: &'static str,
    /// Its size in bytes, without any array at its end.
    pub len: usize,
    pub(crate) fields: &'static [(&'static str, Field)],
}

macro_rules! layouts {
    ($($name:ident[$bits:literal] { $($field:ident = $offset:literal, $width:literal;)* })*) => {
        $(
            #[allow(missing_docs, reason = "the names are the header's")]
            pub mod $name {
                use super::*;

                $(pub const $field: Field = Field { offset: $offset, width: $width };)*
                pub const LAYOUT: Layout = Layout {
                    name: stringify!($name),
                    len: $bits / 8,
                    fields: &[$((stringify!($field), $field)),*],
                };
            }
        )*
    };
}

include!("layouts.rs");

/// The commands that the model has. `TO_ERR_QP` and `TO_RST_QP` are the header's `2ERR_QP` and `2RST_QP`.
#[allow(missing_docs, reason = "the names are the header's")]
pub mod opcode {
    macro_rules! opcodes {
        ($($name:ident = $code:literal;)*) => {
            $(pub const $name: u16 = $code;)*
            pub(crate) const NAMES: &[(u16, &str)] = &[$(($code, stringify!($name))),*];
        };
    }

    include!("opcodes.rs");
}

/// The statuses of commands.
#[allow(missing_docs, reason = "the names are Linux's")]
pub mod status {
    pub const OK: u8 = 0;
    pub const INTERNAL_ERROR: u8 = 0x01;
    pub const BAD_OP: u8 = 0x02;
    pub const BAD_PARAM: u8 = 0x03;
    pub const BAD_SYS_STATE: u8 = 0x04;
    pub const BAD_RESOURCE: u8 = 0x05;
    pub const RESOURCE_BUSY: u8 = 0x06;
    pub const LIMIT: u8 = 0x08;
    pub const BAD_RESOURCE_STATE: u8 = 0x09;
    pub const NO_RESOURCES: u8 = 0x0f;
    pub const BAD_QP_STATE: u8 = 0x10;
    pub const BAD_INPUT_LEN: u8 = 0x50;
    pub const BAD_OUTPUT_LEN: u8 = 0x51;
}

/// The syndromes of error CQEs.
#[allow(missing_docs, reason = "the names are Linux's")]
pub mod syndrome {
    pub const LOCAL_LENGTH: u8 = 0x01;
    pub const LOCAL_QP_OP: u8 = 0x02;
    pub const LOCAL_PROTECTION: u8 = 0x04;
    pub const FLUSHED: u8 = 0x05;
    pub const BAD_RESPONSE: u8 = 0x10;
    pub const LOCAL_ACCESS: u8 = 0x11;
    pub const REMOTE_INVALID_REQUEST: u8 = 0x12;
    pub const REMOTE_ACCESS: u8 = 0x13;
    pub const REMOTE_OP: u8 = 0x14;
    pub const RETRY_EXCEEDED: u8 = 0x15;
    pub const RNR_RETRY_EXCEEDED: u8 = 0x16;
}

/// The `N` bytes at `offset`, for the formats that the header does not describe.
pub(crate) fn array<const N: usize>(of: &[u8], offset: usize) -> [u8; N] {
    std::array::from_fn(|at| of[offset + at])
}

pub(crate) fn be16(of: &[u8], offset: usize) -> u16 {
    u16::from_be_bytes(array(of, offset))
}

pub(crate) fn be32(of: &[u8], offset: usize) -> u32 {
    u32::from_be_bytes(array(of, offset))
}

pub(crate) fn be64(of: &[u8], offset: usize) -> u64 {
    u64::from_be_bytes(array(of, offset))
}

pub(crate) fn put(into: &mut [u8], offset: usize, bytes: impl AsRef<[u8]>) {
    into[offset..][..bytes.as_ref().len()].copy_from_slice(bytes.as_ref());
}
