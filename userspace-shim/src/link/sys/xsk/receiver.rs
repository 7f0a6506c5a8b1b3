//! The chunks that frames arrive in.

use std::ops::{Range, RangeInclusive};
use std::os::fd::BorrowedFd;
use std::sync::Arc;

use rustix::io::Errno;
use rustix::net::xdp::{
    XDP_PGOFF_RX_RING, XDP_UMEM_PGOFF_FILL_RING, XdpDesc, XdpDescOptions, XdpMmapOffsets,
};

use super::CHUNK;
use super::mapping::Mapping;
use super::ring::{Consumer, Producer};
use crate::link::LinkDrops;

/// They are the first in the memory.
pub(super) const CHUNKS: usize = 2048;

pub(crate) struct Receiver {
    memory: Arc<Mapping>,
    empty: Producer<u64, CHUNKS>,
    full: Consumer<XdpDesc, CHUNKS>,
    lens: RangeInclusive<usize>,
    /// The places of a frame that came in several chunks.
    parts: Vec<Range<usize>>,
    /// For one whose chunks are not neighbours.
    spare: Vec<u8>,
}

impl Receiver {
    /// `memory` is the socket's, and nothing else uses its first [`CHUNKS`].
    pub(super) fn new(
        socket: BorrowedFd<'_>,
        layout: &XdpMmapOffsets,
        memory: Arc<Mapping>,
        lens: RangeInclusive<usize>,
    ) -> Result<Self, Errno> {
        let mut empty = Producer::map(socket, XDP_UMEM_PGOFF_FILL_RING, layout.fr)?;
        // SAFETY: each chunk is given once.
        (0..CHUNKS).for_each(|chunk| unsafe { empty.push((chunk * CHUNK) as u64) });
        empty.publish();
        let full = Consumer::map(socket, XDP_PGOFF_RX_RING, layout.rx)?;
        Ok(Self { memory, empty, full, lens, parts: Vec::new(), spare: Vec::new() })
    }

    #[inline]
    pub(crate) fn is_empty(&mut self) -> bool {
        self.full.is_empty()
    }

    /// The next frame of a proper length, where it lies.
    #[inline]
    pub(crate) fn take(&mut self, drops: &mut LinkDrops) -> Option<&[u8]> {
        loop {
            let (place, goes_on) = self.next_part()?;
            let mut len = place.len();
            if goes_on {
                len = self.take_parts(place.clone());
            }
            if len < *self.lens.start() {
                drops.too_short += 1;
            } else if len > *self.lens.end() {
                drops.too_long += 1;
            } else if goes_on {
                return Some(self.join_parts(place.start, len));
            } else {
                // SAFETY: the chunk is ours until `give_back`, which the borrow holds off.
                return Some(unsafe { self.memory.at(place.start, len).as_ref() });
            }
        }
    }

    /// The place of what is in the next chunk, and whether the frame goes on in another.
    #[inline]
    fn next_part(&mut self) -> Option<(Range<usize>, bool)> {
        let XdpDesc { addr, len, options } = self.full.pop()?;
        // SAFETY: the kernel has just given us the chunk.
        unsafe { self.empty.push(addr - addr % CHUNK as u64) };
        let start = addr as usize;
        Some((start..start + len as usize, options.contains(XdpDescOptions::XDP_PKT_CONTD)))
    }

    /// Gives their length. The kernel shows all of a frame's parts at once.
    fn take_parts(&mut self, first: Range<usize>) -> usize {
        self.parts.clear();
        self.parts.push(first);
        while let Some((place, goes_on)) = self.next_part() {
            self.parts.push(place);
            if !goes_on {
                break;
            }
        }
        self.parts.iter().map(Range::len).sum()
    }

    /// Chunks come back in the order that they were given, so as a rule they are neighbours. Then the
    /// first part stays, and the others close the gaps that the kernel leaves before each.
    fn join_parts(&mut self, start: usize, len: usize) -> &[u8] {
        let mut chunks = self.parts.iter().zip(start / CHUNK..);
        if !chunks.all(|(part, chunk)| part.start / CHUNK == chunk) {
            self.spare.clear();
            for part in &self.parts {
                // SAFETY: the chunk is ours until `give_back`.
                self.spare.extend(unsafe { self.memory.at(part.start, part.len()).as_ref() });
            }
            return &self.spare;
        }
        let end = self.parts.last().map_or(start, |last| last.end);
        // SAFETY: these bytes are all in the parts' chunks, which are ours until `give_back`. The
        // borrow holds that off.
        let span = unsafe { self.memory.at(start, end - start).as_mut() };
        let mut joined = 0;
        for part in &self.parts {
            if part.start - start != joined {
                span.copy_within(part.start - start..part.end - start, joined);
            }
            joined += part.len();
        }
        &span[..len]
    }

    /// Gives the kernel the chunks that were taken. Says whether the driver must be woken for them.
    #[inline]
    pub(crate) fn give_back(&mut self) -> bool {
        self.full.release();
        self.empty.publish() && self.empty.needs_wakeup()
    }
}
