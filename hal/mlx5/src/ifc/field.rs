//! Reading and writing a field of a command.

use core::ops::Range;

/// Bits of a struct, counted from the top bit of its first byte.
#[derive(Clone, Copy)]
pub(crate) struct Field {
    offset: usize,
    width: u32,
}

impl Field {
    pub(super) const fn new(offset: usize, width: u32) -> Self {
        Self { offset, width }
    }

    const fn end(self) -> usize {
        self.offset.wrapping_add(self.width as usize)
    }

    const fn bytes(self) -> Range<usize> {
        self.offset / 8..self.end().div_ceil(8)
    }

    /// The bits of the last byte that come after it.
    const fn shift(self) -> u32 {
        let [low, ..] = self.end().wrapping_neg().to_le_bytes();
        (low & 7) as u32
    }

    const fn mask(self) -> u64 {
        u64::MAX.unbounded_shr(u64::BITS.saturating_sub(self.width))
    }
}

/// The bytes of a struct. A number's field lies within 8 of them.
pub(crate) trait Fields {
    fn field(&self, field: Field) -> u64;

    /// Bits of `value` that do not fit are left out.
    fn set(&mut self, field: Field, value: impl Into<u64>) -> &mut Self;

    /// A nested struct, or an address.
    fn part(&self, field: Field) -> &Self;

    fn part_mut(&mut self, field: Field) -> &mut Self;

    /// A field of up to 32 bits.
    fn number(&self, field: Field) -> u32 {
        (self.field(field) & 0xffff_ffff) as u32
    }

    fn is_set(&self, field: Field) -> bool {
        self.field(field) != 0
    }

    fn set_bytes(&mut self, field: Field, bytes: &[u8]) -> &mut Self;
}

fn big_endian(bytes: &[u8]) -> u64 {
    bytes.iter().fold(0, |word, &byte| word << 8 | u64::from(byte))
}

fn set(bytes: &mut [u8], field: Field, value: u64) {
    let bytes = bytes.part_mut(field);
    let [mask, value] = [field.mask(), value].map(|bits| bits.wrapping_shl(field.shift()));
    let word = big_endian(bytes) & !mask | value & mask;
    bytes.iter_mut().rev().zip(word.to_le_bytes()).for_each(|(byte, new)| *byte = new);
}

impl Fields for [u8] {
    fn field(&self, field: Field) -> u64 {
        big_endian(self.part(field)).wrapping_shr(field.shift()) & field.mask()
    }

    fn set(&mut self, field: Field, value: impl Into<u64>) -> &mut Self {
        set(self, field, value.into());
        self
    }

    fn part(&self, field: Field) -> &Self {
        debug_assert!(field.bytes().end <= self.len(), "the field is of another struct");
        self.get(field.bytes()).unwrap_or_default()
    }

    fn part_mut(&mut self, field: Field) -> &mut Self {
        debug_assert!(field.bytes().end <= self.len(), "the field is of another struct");
        self.get_mut(field.bytes()).unwrap_or_default()
    }

    fn set_bytes(&mut self, field: Field, bytes: &[u8]) -> &mut Self {
        self.part_mut(field).iter_mut().zip(bytes).for_each(|(byte, new)| *byte = *new);
        self
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_field_that_crosses_bytes_leaves_its_neighbours_alone() {
        let (mut bytes, field) = ([0xff; 4], Field::new(11, 10));
        bytes.set(field, 0x1_0201u32);
        assert_eq!(bytes, [0xff, 0b1111_0000, 0b0000_1111, 0xff]);
        assert_eq!(bytes.field(field), 0x201);
    }

    #[test]
    fn a_field_can_be_64_bits_wide() {
        let (mut bytes, field) = ([0; 10], Field::new(8, 64));
        bytes.set(field, 0x8102_0304_0506_0708u64);
        assert_eq!(bytes, [0, 0x81, 2, 3, 4, 5, 6, 7, 8, 0]);
        assert_eq!(bytes.field(field), 0x8102_0304_0506_0708);
    }
}
