//! The firmware's commands: big-endian fields at bit offsets.
//!
//! Each struct is a module with a constant for each field, and a `ZERO` to start from.

mod field;

pub(crate) use field::{Field, Fields};

/// A command.
#[derive(Clone, Copy)]
pub(crate) struct Opcode {
    pub(crate) code: u16,
    pub(crate) name: &'static str,
}

macro_rules! layouts {
    ($($layout:ident[$bits:literal] { $($field:ident = $offset:literal, $width:literal;)* })*) => {$(
        pub(crate) mod $layout {
            #[allow(dead_code, reason = "a nested struct starts from its parent's")]
            pub(crate) const ZERO: [u8; $bits / 8] = [0; $bits / 8];
            $(pub(crate) const $field: super::Field = super::Field::new($offset, $width);)*
        }
    )*};
}

macro_rules! opcodes {
    ($($name:ident = $code:literal;)*) => {
        pub(crate) mod op {
            use super::Opcode;
            $(pub(crate) const $name: Opcode = Opcode { code: $code, name: stringify!($name) };)*
        }
    };
}

include!("layouts.rs");
include!("opcodes.rs");
