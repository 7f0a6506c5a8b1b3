//! The machinery behind typed messages: structures whose fields are given by their places in bits, as
//! the specification's tables give them.

#![allow(
    clippy::arithmetic_side_effects,
    clippy::indexing_slicing,
    clippy::cast_possible_truncation,
    reason = "every place is a constant that is checked against its structure and its type"
)]

use core::marker::PhantomData;

use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::{Attribute, Header, MAD_LEN, MadStatus, Oui};
use crate::error::ensure;
use crate::{
    Error, Gid, Guid, Lid, Mtu, Pkey, Port, PortCapabilities, PortState, Qkey, Qpn, Result, Status,
};

/// A structure that a MAD carries. Only this crate's have it.
pub trait Payload: FromBytes + IntoBytes + Immutable + Copy + sealed::Sealed {
    /// The message that carries it.
    type Message;
    /// Its number in that message's class.
    const ATTRIBUTE: Attribute;
}

pub(super) mod sealed {
    #[allow(unreachable_pub, reason = "a public trait names it")]
    pub trait Sealed {}
}

macro_rules! payloads {
    ($message:ty: $($name:ty = $attribute:literal),*) => {$(
        impl $crate::mad::layout::sealed::Sealed for $name {}

        impl $crate::mad::Payload for $name {
            type Message = $message;
            const ATTRIBUTE: $crate::mad::Attribute = $crate::mad::Attribute::new($attribute);
        }
    )*};
}

/// The `width` bits that start `at` bits into `bytes`.
pub(super) const fn load(bytes: &[u8], at: usize, width: usize) -> u128 {
    let (mut value, mut index, end) = (0, at / 8, (at + width).div_ceil(8));
    while index < end {
        value = value << 8 | bytes[index] as u128;
        index += 1;
    }
    value >> (end * 8 - at - width) & u128::MAX >> (128 - width)
}

/// Sets those bits to the low bits of `value`.
pub(super) const fn store(bytes: &mut [u8], at: usize, width: usize, value: u128) {
    let mut index = (at + width).div_ceil(8);
    let after = index * 8 - at - width;
    let (mut mask, mut value) = (u128::MAX >> (128 - width) << after, value << after);
    while index > at / 8 {
        index -= 1;
        bytes[index] = bytes[index] & !(mask as u8) | (value & mask) as u8;
        (mask, value) = (mask >> 8, value >> 8);
    }
}

/// Converts a field's type to and from its bits. Trait methods cannot be `const`, so these are
/// inherent.
pub(super) struct Bits<T>(PhantomData<T>);

macro_rules! bits {
    ($($ty:ty $(=> $read:ty)?, $int:ty, |$raw:ident| $load:expr, |$value:ident| $store:expr;)*) => {$(
        #[allow(clippy::cast_possible_truncation, reason = "no field is wider than its type")]
        impl $crate::mad::layout::Bits<$ty> {
            pub(in crate::mad) const WIDEST: usize = <$int>::BITS as usize;

            pub(in crate::mad) const fn load(
                bits: u128,
            ) -> $crate::attr::layout::first!($($read,)? $ty) {
                let $raw = bits as $int;
                $load
            }

            pub(in crate::mad) const fn store($value: $ty) -> u128 {
                $store as u128
            }
        }
    )*};
}

bits! {
    u8, u8, |raw| raw, |value| value;
    u16, u16, |raw| raw, |value| value;
    u32, u32, |raw| raw, |value| value;
    u64, u64, |raw| raw, |value| value;
    bool, u8, |raw| raw != 0, |value| value;
    Port, u8, |raw| Port::new(raw), |value| value.get();
    Lid, u16, |raw| Lid::new(raw), |value| value.get();
    Pkey, u16, |raw| Pkey::new(raw), |value| value.get();
    Qkey, u32, |raw| Qkey::new(raw), |value| value.get();
    Qpn, u32, |raw| Qpn::new(raw), |value| value.get();
    Oui, u32, |raw| Oui::new(raw), |value| value.get();
    Guid, u64, |raw| Guid::new(raw), |value| value.get();
    Gid, u128, |raw| Gid::new(raw.to_be_bytes()), |value| u128::from_be_bytes(value.octets());
    Mtu => Option<Mtu>, u8, |raw| Mtu::from_code(raw), |value| value.code();
    PortState, u8, |raw| PortState::from_code(raw), |value| value.code();
    PortCapabilities, u32, |raw| PortCapabilities::from_bits_retain(raw), |value| value.bits();
}

/// Declares a structure of `$size` bytes. Each field has its first bit and its width.
macro_rules! structure {
    (
        $(#[$doc:meta])*
        pub struct $name:ident[$size:literal] {
            $(
                $(#[$field_doc:meta])*
                $get:ident, $with:ident: $ty:ty $(=> $read:ty)?, $at:literal + $width:literal;
            )*
        }
    ) => {
        $(#[$doc])*
        ///
        #[doc = concat!("It is ", $size, " bytes, as on the wire.")]
        /// A builder keeps as many low bits of its value as the field has.
        #[derive(Clone, Copy, PartialEq, Eq)]
        #[derive(zerocopy::FromBytes, zerocopy::IntoBytes, zerocopy::Immutable)]
        #[derive(zerocopy::KnownLayout, zerocopy::Unaligned)]
        #[repr(transparent)]
        pub struct $name([u8; $size]);

        const _: () = {
            let mut end = 0;
            $(
                assert!(end <= $at && $width <= $crate::mad::layout::Bits::<$ty>::WIDEST);
                end = $at + $width;
            )*
            assert!(end <= $size * 8);
        };

        impl $name {
            /// Every field zero.
            pub const ZERO: Self = Self([0; $size]);

            $(
                $(#[$field_doc])*
                #[inline]
                pub const fn $get(&self) -> $crate::attr::layout::first!($($read,)? $ty) {
                    let bits = $crate::mad::layout::load(&self.0, $at, $width);
                    $crate::mad::layout::Bits::<$ty>::load(bits)
                }

                #[doc = concat!("Sets [`", stringify!($get), "`](Self::", stringify!($get), "), of ", $width, " bits.")]
                #[inline]
                #[must_use]
                pub const fn $with(mut self, value: $ty) -> Self {
                    let bits = $crate::mad::layout::Bits::<$ty>::store(value);
                    $crate::mad::layout::store(&mut self.0, $at, $width, bits);
                    self
                }
            )*
        }

        impl core::fmt::Debug for $name {
            fn fmt(&self, out: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
                out.debug_struct(stringify!($name))$(.field(stringify!($get), &self.$get()))*.finish()
            }
        }

        #[cfg(feature = "defmt")]
        impl defmt::Format for $name {
            fn format(&self, out: defmt::Formatter<'_>) {
                defmt::write!(out, "{=str} {{", stringify!($name));
                $(defmt::write!(out, " {=str}: {},", stringify!($get), self.$get());)*
                defmt::write!(out, " }}");
            }
        }
    };
}

/// Gives a message of one datagram, which has a `header`, what they all have.
macro_rules! message {
    ($name:ident) => {
        const _: () = assert!(size_of::<$name>() == $crate::mad::MAD_LEN);

        impl $name {
            /// Its header.
            pub const fn header(&self) -> $crate::mad::Header {
                self.header
            }

            /// Gives it another header.
            #[must_use]
            pub const fn with_header(mut self, header: $crate::mad::Header) -> Self {
                self.header = header;
                self
            }

            /// Its bytes, to send.
            pub const fn bytes(&self) -> &[u8; $crate::mad::MAD_LEN] {
                zerocopy::transmute_ref!(self)
            }
        }

        impl core::fmt::Debug for $name {
            fn fmt(&self, out: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
                write!(out, "{}({:?})", stringify!($name), self.header)
            }
        }

        #[cfg(feature = "defmt")]
        impl defmt::Format for $name {
            fn format(&self, out: defmt::Formatter<'_>) {
                defmt::write!(out, "{=str}({})", stringify!($name), self.header);
            }
        }
    };
}

pub(super) use {bits, message, payloads, structure};

pub(super) const TRUNCATED: Error = Error::new(Status::InvalidParameter, "the MAD is cut short");
pub(super) const OTHER_CLASS: Error =
    Error::new(Status::InvalidParameter, "the MAD is of another class");

/// The first datagram of `message`.
pub(super) fn datagram(message: &[u8]) -> Result<[u8; MAD_LEN]> {
    message.first_chunk().copied().ok_or(TRUNCATED)
}

/// `payload`, and then zeros.
pub(super) fn padded<const LEN: usize, A: Payload>(payload: &A) -> [u8; LEN] {
    const { assert!(size_of::<A>() <= LEN) };
    let mut data = [0; LEN];
    data[..size_of::<A>()].copy_from_slice(payload.as_bytes());
    data
}

/// The payload at the start of `data`.
pub(super) fn prefix<A: Payload>(data: &[u8]) -> Result<A> {
    A::read_from_prefix(data).map(|(payload, _)| payload).map_err(|_| TRUNCATED)
}

/// Checks that a message has succeeded, and is about `A`.
pub(super) fn expect<A: Payload>(header: &Header, status: MadStatus) -> Result<()> {
    let (failure, subject) = match status {
        MadStatus::SUCCESS => {
            let subject = "the MAD has another attribute";
            return ensure(header.attribute() == A::ATTRIBUTE, Status::BadResponse, subject);
        }
        MadStatus::BUSY => (Status::Busy, "the agent is busy"),
        MadStatus::BAD_VERSION => (Status::NotSupported, "the agent lacks the class or version"),
        MadStatus::UNSUPPORTED_METHOD => (Status::NotSupported, "the agent lacks the method"),
        MadStatus::UNSUPPORTED_ATTRIBUTE => {
            (Status::NotSupported, "the agent lacks the attribute, or that method for it")
        }
        MadStatus::INVALID_FIELD => (Status::RemoteInvalidRequest, "a field or the modifier"),
        _ => (Status::RemoteError, "the response's status"),
    };
    Err(Error::new(failure, subject))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_field_changes_its_own_bits_only() {
        let mut bytes = [0xff; 5];
        store(&mut bytes, 4, 20, 0xf1_2340);
        assert_eq!(bytes, [0xf1, 0x23, 0x40, 0xff, 0xff]);
        store(&mut bytes, 27, 2, 0b100);
        assert_eq!(bytes[3], 0b1110_0111);
        assert_eq!([load(&bytes, 4, 20), load(&bytes, 26, 4)], [0x1_2340, 0b1001]);
    }
}
