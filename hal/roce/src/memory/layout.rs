//! Where a region's bytes are.

use core::ops::Range;
use core::ptr::{NonNull, with_exposed_provenance_mut};

use bareverbs::provider::{Block, Physical};
use bareverbs::{Arena, Error, Result, Status};

pub(super) enum Layout {
    Flat(NonNull<u8>),
    Scattered(Block<Piece>),
}

// SAFETY: registered memory is promised to the adapter, not to a thread.
unsafe impl Send for Layout {}

#[derive(Clone, Copy)]
pub(super) struct Piece {
    start: NonNull<u8>,
    /// The offset in the region of its first byte, and of the one after its last.
    from: usize,
    end: usize,
}

impl Layout {
    /// The adapter is the CPU, so it takes physical addresses as its own.
    pub(super) fn physical(arena: Arena, list: &Physical<'_>) -> Result<Self> {
        let nowhere = Piece { start: NonNull::dangling(), from: 0, end: 0 };
        let (mut pieces, mut end) = (arena.block(list.runs().count(), |_| nowhere)?, 0usize);
        let placed = pieces.iter_mut().zip(list.runs()).try_for_each(|(piece, run)| {
            let (address, len) =
                (usize::try_from(run.address()).ok()?, usize::try_from(run.byte_len()).ok()?);
            address.checked_add(len)?;
            let (start, from) = (NonNull::new(with_exposed_provenance_mut(address))?, end);
            end = from.checked_add(len)?;
            *piece = Piece { start, from, end };
            Some(())
        });
        let error = Error::new(Status::InvalidParameter, "the CPU has no such address");
        placed.map(|()| Self::Scattered(pieces)).ok_or(error)
    }

    pub(super) fn copy(&self, arena: Arena) -> Result<Self> {
        match self {
            Self::Flat(start) => Ok(Self::Flat(*start)),
            Self::Scattered(pieces) => {
                let nowhere = Piece { start: NonNull::dangling(), from: 0, end: 0 };
                let piece = |index| pieces.get(index).copied().unwrap_or(nowhere);
                arena.block(pieces.len(), piece).map(Self::Scattered)
            }
        }
    }

    /// Shows `len` bytes from `offset` on, as contiguous runs in order: where each starts, and which of
    /// the `len` it has.
    ///
    /// # Safety
    ///
    /// They are within the region.
    #[inline]
    pub(super) unsafe fn each_run(
        &self,
        offset: usize,
        len: usize,
        mut each: impl FnMut(NonNull<u8>, Range<usize>),
    ) {
        match self {
            Self::Flat(start) => {
                // A region may have holes, so this is no offset within one allocation.
                let first = start.as_ptr().wrapping_add(offset);
                // SAFETY: `offset` is within the region, which does not wrap round.
                each(unsafe { NonNull::new_unchecked(first) }, 0..len);
            }
            Self::Scattered(pieces) => {
                each_piece(pieces, offset..offset.wrapping_add(len), &mut { each })
            }
        }
    }
}

#[inline(never)]
fn each_piece(
    pieces: &[Piece],
    bytes: Range<usize>,
    each: &mut dyn FnMut(NonNull<u8>, Range<usize>),
) {
    let first = pieces.partition_point(|piece| piece.end <= bytes.start);
    for piece in pieces.iter().skip(first).take_while(|piece| piece.from < bytes.end) {
        let (from, until) = (piece.from.max(bytes.start), piece.end.min(bytes.end));
        // SAFETY: `from` is within this piece.
        let start = unsafe { piece.start.add(from.wrapping_sub(piece.from)) };
        each(start, from.wrapping_sub(bytes.start)..until.wrapping_sub(bytes.start));
    }
}
