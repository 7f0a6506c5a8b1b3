//! The firmware's numbered objects, and the memory that they live in.

#![allow(unsafe_code)]

use bareverbs::{Error, Result, Status};
use bareverbs_hal::{Mapped, PAGE_SIZE};
use heapless::Vec;

use super::state::Undo;
use super::{Bus, Card, Kind, List, Number};
use crate::ifc::*;
use crate::memory::Span;

const OVERFULL: Error = Error::new(Status::InternalError, "the driver's list of its own objects");

/// Zeroed DMA memory. Dropping it only leaks.
#[must_use]
pub(crate) struct Pages(Mapped);

impl Pages {
    pub(crate) const fn span(&self) -> Span {
        // SAFETY: whoever releases the pages promises that nothing uses them any more.
        unsafe { Span::of(&self.0) }
    }
}

impl Card {
    pub(crate) fn allocate(&mut self, bytes: usize) -> Result<Pages> {
        let pages = Pages(self.bus.dma().allocate(bytes.div_ceil(PAGE_SIZE).max(1))?);
        // SAFETY: the pages are ours, and the card does not know of them yet.
        unsafe { pages.0.memory().cast::<u8>().write_bytes(0, pages.0.memory().len()) };
        Ok(pages)
    }

    /// Frees pages, unless the card has been abandoned and so may do anything.
    ///
    /// # Safety
    ///
    /// A card that works has no more use for them, and no span of theirs is used again.
    pub(crate) unsafe fn release(&mut self, pages: Pages) {
        if self.ensure_heard().is_ok() {
            // SAFETY: they came from `allocate`, and the caller has promised the rest.
            unsafe { self.bus.dma().free(pages.0) };
        }
    }

    /// Memory that lasts until the card is shut down.
    pub(crate) fn allocate_for_good(&mut self, bytes: usize) -> Result<Span> {
        let pages = self.allocate(bytes)?;
        let span = pages.span();
        self.kept.push(pages.0).map(|()| span).map_err(|_| OVERFULL)
    }

    /// Gives `build` new memory, which is freed again if it fails.
    pub(crate) fn with_pages<T>(
        &mut self,
        bytes: usize,
        build: impl FnOnce(&mut Self, Span) -> Result<T>,
    ) -> Result<(T, Pages)> {
        let pages = self.allocate(bytes)?;
        match build(self, pages.span()) {
            Ok(built) => Ok((built, pages)),
            Err(error) => {
                // SAFETY: each builder's one command comes last, so the card never took the memory.
                unsafe { self.release(pages) };
                Err(error)
            }
        }
    }

    pub(crate) fn create(
        &mut self,
        kind: Kind,
        input: &mut [u8],
        list: List<'_>,
    ) -> Result<Number> {
        self.ensure_alive()?;
        let ((opcode, number), mut output) = (kind.create, nop_out::ZERO);
        self.run(opcode, (input, list), &mut output).map(|()| Number(output.number(number)))
    }

    /// Creates a queue, whose input ends with the addresses of its pages.
    pub(crate) fn create_in(&mut self, kind: Kind, input: &mut [u8], ring: Span) -> Result<Number> {
        let entry =
            |_: &dyn Bus, page: usize| ring.bus().offset(page.wrapping_mul(PAGE_SIZE)).get();
        self.create(kind, input, List { len: ring.pages(), entry: &entry })
    }

    /// Creates an object that has no context.
    pub(crate) fn create_plain(&mut self, kind: Kind) -> Result<Number> {
        self.create(kind, &mut { nop_in::ZERO }, List::EMPTY)
    }

    pub(crate) fn destroy(&mut self, kind: Kind, number: Number) -> Result<()> {
        let ((opcode, field), mut input) = (kind.destroy, nop_in::ZERO);
        self.tell(opcode, input.set(field, number))
    }

    /// Has an object destroyed when the card is shut down.
    pub(crate) fn keep(&mut self, kind: Kind, number: Number) -> Result<Number> {
        let ((opcode, field), mut input) = (kind.destroy, nop_in::ZERO);
        self.at_shutdown(opcode, input.set(field, number)).map(|()| number)
    }

    pub(crate) fn at_shutdown(&mut self, opcode: Opcode, input: &[u8]) -> Result<()> {
        let input = Vec::from_slice(input).map_err(|_| OVERFULL)?;
        self.undo.push(Undo { opcode, input }).map_err(|_| OVERFULL)
    }
}
