//! Short text in a fixed field.

use core::fmt;

use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout, Unaligned};

/// Up to 64 bytes of UTF-8, padded with zeros: a name, a version or a description.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
#[derive(FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
#[repr(transparent)]
pub struct Text([u8; 64]);

impl Text {
    /// `text`, or `None` if it is longer than 64 bytes.
    pub const fn new(text: &str) -> Option<Self> {
        let mut bytes = [0; 64];
        let Some((start, _)) = bytes.split_at_mut_checked(text.len()) else { return None };
        start.copy_from_slice(text.as_bytes());
        Some(Self(bytes))
    }

    /// The text, up to the first byte that is zero or not UTF-8.
    pub fn as_str(&self) -> &str {
        let bytes = self.0.split(|&byte| byte == 0).next().unwrap_or_default();
        bytes.utf8_chunks().next().map_or("", |chunk| chunk.valid())
    }
}

impl Default for Text {
    fn default() -> Self {
        Self([0; 64])
    }
}

impl fmt::Display for Text {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.as_str().fmt(out)
    }
}

impl fmt::Debug for Text {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.as_str().fmt(out)
    }
}

#[cfg(feature = "defmt")]
impl defmt::Format for Text {
    fn format(&self, out: defmt::Formatter<'_>) {
        self.as_str().format(out);
    }
}

super::layout::nested!(Text);
