//! Damaging a sound message.

use std::ops::Range;

use crate::input::Input;

const EDGES: [u32; 8] = [0, 1, 0xff, 0xffff, 0xff_ffff, 0x7fff_ffff, 0x8000_0000, u32::MAX];

/// Makes one to three changes in place, each within one of `areas`. An area starts on a word of the
/// message's. `other` is a message like it, whose fields it may take.
pub(crate) fn mutate(
    bytes: &mut [u8],
    areas: &[Range<usize>],
    other: &[u8],
    input: &mut Input<'_>,
) {
    for _ in 0..input.pick(&[1, 1, 2, 3]) {
        let area = &areas[input.below(areas.len())];
        let offset = input.below(area.end.min(bytes.len()).saturating_sub(area.start));
        let (at, word_at) = (area.start + offset, area.start + offset / 4 * 4);
        let Some(&byte) = bytes.get(at) else { continue };
        let word = bytes[word_at..].first_chunk().map_or(0, |&word| u32::from_be_bytes(word));
        match input.below(8) {
            0 | 1 => bytes[at] = byte ^ 1 << input.below(8),
            2 => bytes[at] = input.byte(),
            3 => bytes[at] = byte.wrapping_add_signed(input.pick(&[1, -1, 2, -2])),
            4 => {
                let near = word.wrapping_add_signed(input.byte().cast_signed().into());
                overwrite(bytes, word_at, &near.to_be_bytes());
            }
            5 => overwrite(bytes, word_at, &input.pick(&EDGES).to_be_bytes()),
            6 => overwrite(bytes, at, input.bytes(8)),
            _ => {
                let theirs = other.get(word_at..).unwrap_or_default();
                overwrite(bytes, word_at, &theirs[..theirs.len().min(4 << input.below(3))]);
            }
        }
    }
}

/// Copies as much of `new` as fits.
pub(crate) fn overwrite(bytes: &mut [u8], at: usize, new: &[u8]) {
    bytes.iter_mut().skip(at).zip(new).for_each(|(to, from)| *to = *from);
}

/// Puts the second of a pair wherever the first of it stands.
pub(crate) fn substitute(bytes: &mut [u8], pairs: &[([u8; 4], [u8; 4])]) {
    let mut at = 0;
    while let Some(found) = bytes.get_mut(at..).and_then(|rest| rest.first_chunk_mut()) {
        let new = pairs.iter().find(|(old, _)| old == found).map(|&(_, new)| new);
        *found = new.unwrap_or(*found);
        at += if new.is_some() { 4 } else { 1 };
    }
}
