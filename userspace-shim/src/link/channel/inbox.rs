//! The datagrams that one system call read, taken one by one where they lie.

use std::ops::{Range, RangeInclusive};
use std::os::fd::BorrowedFd;

use rustix::io::Errno;
use rustix::net::AddressFamily;

use super::HEADROOM;
use crate::link::LinkDrops;
use crate::link::sys::batch::{self, Arrival, BATCH, Remote};

/// What lies before each buffer: the headroom, rounded up to a cache line.
const GAP: usize = HEADROOM.next_multiple_of(64);

pub(crate) struct Inbox {
    bytes: Box<[u8]>,
    /// The bytes of one gap and one buffer.
    stride: usize,
    lens: RangeInclusive<usize>,
    arrivals: [Arrival; BATCH],
    /// The buffers that still hold something.
    unread: Range<usize>,
    /// How far the first of those has been taken.
    offset: usize,
    /// Whether the last read left nothing in the kernel.
    was_drained: bool,
    /// Nobody sleeps, so a read may leave something in the kernel without saying so.
    pub(super) is_polled: bool,
}

impl Inbox {
    /// For messages of up to `message_len` bytes, made of datagrams with one of `lens`.
    pub(crate) fn new(lens: RangeInclusive<usize>, message_len: usize) -> Self {
        // A byte to spare shows up a message that is too long, on a device that cuts it silently.
        let stride = GAP + (message_len + 1).next_multiple_of(GAP);
        Self {
            bytes: vec![0; stride * BATCH].into(),
            stride,
            lens,
            arrivals: [Arrival::single(0); BATCH],
            unread: 0..0,
            offset: 0,
            was_drained: true,
            is_polled: false,
        }
    }

    pub(super) const fn lens(&self) -> &RangeInclusive<usize> {
        &self.lens
    }

    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.unread.is_empty()
    }

    #[inline]
    pub(super) const fn was_drained(&self) -> bool {
        self.was_drained
    }

    pub(crate) fn read_socket(
        &mut self,
        socket: BorrowedFd<'_>,
        family: AddressFamily,
    ) -> Result<(), Errno> {
        let buffers = self.bytes.chunks_exact_mut(self.stride).map(|slot| &mut slot[GAP..]);
        // After a silence a message usually comes alone, and asking for a second would delay it.
        let filled = if self.is_polled && self.unread.end == 0 {
            batch::receive::<1>(socket, family, buffers, &mut self.arrivals)
        } else {
            batch::receive::<BATCH>(socket, family, buffers, &mut self.arrivals)
        };
        self.unread = 0..filled.unwrap_or(0);
        self.was_drained = self.unread.end < BATCH;
        filled.map(drop)
    }

    /// Reads one frame, which is all that a device gives at a time.
    pub(crate) fn read_device(&mut self, device: BorrowedFd<'_>) -> Result<(), Errno> {
        let len = rustix::io::read(device, &mut self.bytes[GAP..self.stride]);
        self.was_drained = len.is_err();
        (self.arrivals[0], self.unread) = (Arrival::single(len?), 0..1);
        Ok(())
    }

    /// Takes the next datagram of a proper length. Gives its place, and who sent it.
    #[inline]
    pub(super) fn take(&mut self, drops: &mut LinkDrops) -> Option<(Range<usize>, Remote)> {
        while !self.is_empty() {
            let Arrival { len: whole, segment, from } = self.arrivals[self.unread.start];
            let start = self.unread.start * self.stride + GAP + self.offset;
            let len = segment.min(whole - self.offset);
            self.offset += len;
            let was_cut = self.offset > self.stride - GAP;
            if self.offset == whole {
                (self.unread.start, self.offset) = (self.unread.start + 1, 0);
            }
            if len < *self.lens.start() {
                drops.too_short += 1;
            } else if len > *self.lens.end() || was_cut {
                drops.too_long += 1;
            } else {
                return Some((start..start + len, from));
            }
        }
        None
    }

    /// The datagram that was just taken, after its headroom. That is a gap, or the end of a
    /// datagram that is done with.
    #[inline]
    pub(super) fn with_headroom(&mut self, place: Range<usize>) -> &mut [u8] {
        &mut self.bytes[place.start - HEADROOM..place.end]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Every length of message, to well past its buffer, joined from datagrams of every length.
    #[test]
    fn each_datagram_is_taken_whole_from_its_own_buffer_or_counted() {
        let mut inbox = Inbox::new(4..=20, 50);
        let room = inbox.stride - GAP;
        for len in 0..3 * room {
            for segment in len.min(1)..=len {
                inbox.arrivals.fill(Arrival { segment, ..Arrival::single(len) });
                inbox.unread = 0..BATCH;
                let (mut places, mut drops) = (Vec::new(), LinkDrops::default());
                places
                    .extend(std::iter::from_fn(|| inbox.take(&mut drops)).map(|(place, _)| place));

                let starts = (0..len.max(1)).step_by(segment.max(1));
                let datagrams = starts.map(|start| start..len.min(start + segment));
                let sound =
                    datagrams.clone().filter(|it| (4..=20).contains(&it.len()) && it.end <= room);
                let buffers = (0..BATCH).map(|buffer| buffer * inbox.stride + GAP);
                let expected =
                    buffers.flat_map(|at| sound.clone().map(move |it| at + it.start..at + it.end));
                assert_eq!(places, Vec::from_iter(expected), "{len} bytes in parts of {segment}");
                assert_eq!(drops.total(), (BATCH * datagrams.count() - places.len()) as u64);
            }
        }
    }
}
