//! The requests in a send or receive queue, with their segments and inline bytes.

use bareverbs::provider::Block;
use bareverbs::raw::{Payload, Sge};
use bareverbs::{Arena, Error, Lkey, Result, Status};

use bareverbs::provider::Ring;

/// How large a queue is.
#[derive(Clone, Copy)]
pub(super) struct Shape {
    pub(super) depth: u32,
    pub(super) segments: u32,
    pub(super) inline: u32,
}

#[derive(Clone, Copy)]
enum Stored {
    Segments(usize),
    Inline(usize),
}

pub(super) struct WorkQueue<W> {
    entries: Ring<(W, Stored)>,
    segments: Stride<Sge>,
    inline: Stride<u8>,
}

/// The same number of values for each slot of the ring.
struct Stride<T> {
    values: Block<T>,
    width: usize,
}

impl<T: Copy> Stride<T> {
    const fn len(depth: u32, width: u32) -> usize {
        (depth as usize).saturating_mul(width as usize)
    }

    fn new(arena: Arena, depth: u32, width: u32, filler: T) -> Result<Self> {
        Ok(Self {
            values: arena.block(Self::len(depth, width), |_| filler)?,
            width: width as usize,
        })
    }

    #[inline]
    fn get(&self, slot: usize, len: usize) -> Option<&[T]> {
        self.values.get(slot.wrapping_mul(self.width)..)?.get(..len)
    }

    #[inline]
    fn set(&mut self, slot: usize, values: &[T]) {
        match (self.values.get_mut(slot.wrapping_mul(self.width)..), values) {
            (Some([to, ..]), [one]) => *to = *one,
            (room, _) => room
                .and_then(|room| room.get_mut(..values.len()))
                .into_iter()
                .for_each(|to| to.copy_from_slice(values)),
        }
    }
}

impl<W: Copy> WorkQueue<W> {
    pub(super) const fn bytes(shape: Shape) -> usize {
        Ring::<(W, Stored)>::bytes(shape.depth)
            .saturating_add(Arena::bytes_for::<Sge>(Stride::<Sge>::len(
                shape.depth,
                shape.segments,
            )))
            .saturating_add(Arena::bytes_for::<u8>(Stride::<u8>::len(shape.depth, shape.inline)))
    }

    pub(super) fn new(arena: Arena, shape: Shape, filler: W) -> Result<Self> {
        Ok(Self {
            entries: Ring::new(arena, shape.depth, (filler, Stored::Inline(0)))?,
            segments: Stride::new(
                arena,
                shape.depth,
                shape.segments,
                Sge::new(0, 0, Lkey::new(0)),
            )?,
            inline: Stride::new(arena, shape.depth, shape.inline, 0)?,
        })
    }

    /// A queue of another shape with the same requests.
    pub(super) fn reshaped(&self, arena: Arena, shape: Shape, filler: W) -> Result<Self> {
        let mut queue = Self::new(arena, shape, filler)?;
        let mut requests = (0..self.len()).filter_map(|position| self.get(position));
        requests.try_for_each(|(work, payload)| queue.push(*work, payload, "depth")).map_err(
            |_| Error::new(Status::BufferOverflow, "the queue's requests need more room"),
        )?;
        Ok(queue)
    }

    #[inline]
    pub(super) const fn len(&self) -> usize {
        self.entries.len()
    }

    /// `limit` names the depth, for when the queue is full.
    #[inline]
    pub(super) fn push(
        &mut self,
        work: W,
        payload: Payload<'_>,
        limit: &'static str,
    ) -> Result<()> {
        let stored = match payload {
            Payload::Segments(list) if list.len() <= self.segments.width => {
                Stored::Segments(list.len())
            }
            Payload::Inline(bytes) if bytes.len() <= self.inline.width => {
                Stored::Inline(bytes.len())
            }
            _ => {
                return Err(Error::new(
                    Status::InvalidParameter,
                    "the request is larger than the QP's sizes",
                ));
            }
        };
        let slot =
            self.entries.push((work, stored)).ok_or(Error::new(Status::NoMoreEntries, limit))?;
        match payload {
            Payload::Segments(list) => self.segments.set(slot, list),
            Payload::Inline(bytes) => self.inline.set(slot, bytes),
        }
        Ok(())
    }

    /// The request `position` places behind the oldest.
    #[inline]
    pub(super) fn work(&self, position: usize) -> Option<&W> {
        self.entries.get(position).map(|(work, _)| work)
    }

    /// The requests, oldest first.
    #[inline]
    pub(super) fn works(&self) -> impl Iterator<Item = &W> {
        self.entries.iter().map(|(work, _)| work)
    }

    /// The request `position` places behind the oldest, with its bytes.
    #[inline]
    pub(super) fn get(&self, position: usize) -> Option<(&W, Payload<'_>)> {
        let ((work, stored), slot) = (self.entries.get(position)?, self.entries.slot(position));
        let payload = match *stored {
            Stored::Segments(len) => Payload::Segments(self.segments.get(slot, len)?),
            Stored::Inline(len) => Payload::Inline(self.inline.get(slot, len)?),
        };
        Some((work, payload))
    }

    /// The oldest request, with the segments that it is to fill.
    #[inline]
    pub(super) fn target(&self) -> Option<(&W, &[Sge])> {
        match self.get(0)? {
            (work, Payload::Segments(list)) => Some((work, list)),
            (work, Payload::Inline(_)) => Some((work, &[])),
        }
    }

    #[inline]
    pub(super) fn pop(&mut self) -> Option<W> {
        self.entries.pop().map(|(work, _)| work)
    }

    /// Forgets the oldest `count`.
    #[inline]
    pub(super) fn discard(&mut self, count: usize) {
        self.entries.discard(count);
    }

    pub(super) fn clear(&mut self) {
        self.entries.clear();
    }
}
