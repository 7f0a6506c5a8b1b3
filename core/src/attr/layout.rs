//! The machinery behind attribute structs: how each kind of value is stored, and the macros that
//! declare structs, enums and flags.

use core::marker::PhantomData;

use zerocopy::little_endian::{U16, U32, U64};

use crate::handle::Key;
use crate::{
    AckTimeout, Cq, Guid, Lid, Lkey, Mtu, Pd, Pkey, Port, Psn, Qkey, Qpn, Rkey, RnrDelay, Srq,
    Status,
};

/// A value that an attribute struct can hold.
pub(crate) trait Field {
    /// Its bytes: unaligned, and valid whatever they are.
    type Stored;
}

/// Converts a [`Field`] to and from its bytes. Trait methods cannot be `const`, so these are
/// inherent.
pub(crate) struct Codec<T>(PhantomData<T>);

macro_rules! codec {
    ($ty:ty $(=> $read:ty)?, $stored:ty, |$bytes:pat_param| $load:expr, |$value:ident| $store:expr) => {
        impl $crate::attr::layout::Field for $ty {
            type Stored = $stored;
        }

        impl $crate::attr::layout::Codec<$ty> {
            #[inline(always)]
            pub(crate) const fn load($bytes: $stored) -> $crate::attr::layout::first!($($read,)? $ty) {
                $load
            }

            #[inline(always)]
            pub(crate) const fn store($value: $ty) -> $stored {
                $store
            }
        }
    };
}

macro_rules! first {
    ($first:ty $(, $rest:ty)?) => {
        $first
    };
}

codec!(u8, u8, |bytes| bytes, |value| value);
codec!(u16, U16, |bytes| bytes.get(), |value| U16::new(value));
codec!(u32, U32, |bytes| bytes.get(), |value| U32::new(value));
codec!(u64, U64, |bytes| bytes.get(), |value| U64::new(value));
codec!(bool, u8, |bytes| bytes != 0, |value| value as u8);
codec!(Guid, Guid, |bytes| bytes, |value| value);
codec!(Mtu => Option<Mtu>, u8, |bytes| Mtu::from_code(bytes), |value| value.code());
codec!(
    Status,
    U32,
    |bytes| match Status::from_code(bytes.get()) {
        Some(status) => status,
        None => Status::UnknownError,
    },
    |value| U32::new(value.code())
);

macro_rules! numbers {
    ($($ty:ident as $int:ty),*) => {$(
        codec!(
            $ty,
            <$int as Field>::Stored,
            |bytes| $ty::new(Codec::<$int>::load(bytes)),
            |value| Codec::<$int>::store(value.get())
        );
    )*};
}

numbers!(
    Qpn as u32,
    Psn as u32,
    Qkey as u32,
    Lkey as u32,
    Rkey as u32,
    Lid as u16,
    Pkey as u16,
    Port as u8,
    AckTimeout as u8,
    RnrDelay as u8
);

const fn load_key([device, index, generation]: [U32; 3]) -> Key {
    Key { device: device.get(), index: index.get(), generation: generation.get() }
}

const fn store_key(key: Key) -> [U32; 3] {
    [U32::new(key.device), U32::new(key.index), U32::new(key.generation)]
}

codec!(Pd, [U32; 3], |bytes| Pd(load_key(bytes)), |value| store_key(value.0));
codec!(Cq, [U32; 3], |bytes| Cq(load_key(bytes)), |value| store_key(value.0));
codec!(
    Srq => Option<Srq>,
    [U32; 3],
    |bytes| if bytes[0].get() == 0 { None } else { Some(Srq(load_key(bytes))) },
    |value| store_key(value.0)
);

/// Declares an attribute struct of `$size` bytes. Each field names its getter and its builder, and
/// may name the bit that the builder sets in the struct's `mask` field.
macro_rules! attributes {
    (
        $(#[$doc:meta])*
        pub struct $name:ident[$size:literal] {
            $(
                $(#[$field_doc:meta])*
                $get:ident, $with:ident: $ty:ty $(=> $read:ty)? $(, sets $bit:path)?;
            )*
        }
    ) => {
        $(#[$doc])*
        ///
        #[doc = concat!("It is ", $size, " bytes: the fields in the order of their methods, little-endian")]
        /// and unpadded, then reserved zeros.
        #[derive(Clone, Copy, PartialEq, Eq)]
        #[derive(zerocopy::FromBytes, zerocopy::IntoBytes, zerocopy::Immutable)]
        #[derive(zerocopy::KnownLayout, zerocopy::Unaligned)]
        #[repr(C)]
        pub struct $name {
            $($get: <$ty as $crate::attr::layout::Field>::Stored,)*
            reserved: [u8; $size $(- size_of::<<$ty as $crate::attr::layout::Field>::Stored>())*],
        }

        const _: () = assert!(size_of::<$name>() == $size);

        impl $name {
            /// Every field zero.
            pub const ZERO: Self = zerocopy::transmute!([0u8; $size]);

            $(
                $(#[$field_doc])*
                #[inline(always)]
                pub const fn $get(&self) -> $crate::attr::layout::first!($($read,)? $ty) {
                    $crate::attr::layout::Codec::<$ty>::load(self.$get)
                }

                #[doc = concat!("Sets [`", stringify!($get), "`](Self::", stringify!($get), ").")]
                #[inline(always)]
                #[must_use]
                pub const fn $with(mut self, value: $ty) -> Self {
                    self.$get = $crate::attr::layout::Codec::<$ty>::store(value);
                    $(self = self.with_mask(self.mask().union($bit));)?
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

/// Lets an attribute struct be a field of another.
macro_rules! nested {
    ($($ty:ty),*) => {$(
        $crate::attr::layout::codec!($ty, $ty, |bytes| bytes, |value| value);
    )*};
}

/// Declares an enum that is stored in a byte. Any other byte reads as `Unknown`.
macro_rules! coded_enum {
    ($(#[$doc:meta])* pub enum $name:ident { $($(#[$variant_doc:meta])* $variant:ident = $code:literal,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[cfg_attr(feature = "defmt", derive(defmt::Format))]
        #[non_exhaustive]
        #[repr(u8)]
        pub enum $name {
            $($(#[$variant_doc])* $variant = $code,)*
            /// A code that this version does not know. Verbs refuse it.
            Unknown = 0xff,
        }

        impl $name {
            /// The value with this code. The codes are those of libibverbs.
            #[inline(always)]
            pub const fn from_code(code: u8) -> Self {
                match code {
                    $($code => Self::$variant,)*
                    _ => Self::Unknown,
                }
            }

            /// The code.
            #[inline(always)]
            pub const fn code(self) -> u8 {
                self as u8
            }
        }

        $crate::attr::layout::codec!($name, u8, |bytes| $name::from_code(bytes), |value| value.code());
    };
}

/// Declares a set of flags that keeps unknown bits. `stored` lets it be an attribute.
macro_rules! flags {
    ($(#[$doc:meta])* pub struct $name:ident: $int:ident $body:tt) => {
        bitflags::bitflags! {
            $(#[$doc])*
            #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
            pub struct $name: $int $body
        }

        #[cfg(feature = "defmt")]
        impl defmt::Format for $name {
            fn format(&self, out: defmt::Formatter<'_>) {
                defmt::write!(out, "{=str}({:#x})", stringify!($name), self.bits());
            }
        }
    };
    (stored $(#[$doc:meta])* pub struct $name:ident: $int:ident $body:tt) => {
        $crate::attr::layout::flags! { $(#[$doc])* pub struct $name: $int $body }

        $crate::attr::layout::codec!(
            $name,
            <$int as $crate::attr::layout::Field>::Stored,
            |bytes| $name::from_bits_retain($crate::attr::layout::Codec::<$int>::load(bytes)),
            |value| $crate::attr::layout::Codec::<$int>::store(value.bits())
        );
    };
}

pub(crate) use {attributes, codec, coded_enum, first, flags, nested};
