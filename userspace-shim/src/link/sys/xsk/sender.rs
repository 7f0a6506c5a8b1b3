//! The chunks that frames leave from.

use std::collections::VecDeque;
use std::os::fd::BorrowedFd;
use std::sync::Arc;

use rustix::io::Errno;
use rustix::net::xdp::{
    XDP_PGOFF_TX_RING, XDP_UMEM_PGOFF_COMPLETION_RING, XdpDesc, XdpDescOptions, XdpMmapOffsets,
};

use super::mapping::Mapping;
use super::ring::{Consumer, Producer};
use super::{CHUNK, receiver};

/// They follow the receiver's.
pub(super) const CHUNKS: usize = 1024;
const START: usize = receiver::CHUNKS * CHUNK;

/// A frame is built in a slot: as many neighbouring chunks as the longest one needs.
pub(crate) struct Sender {
    memory: Arc<Mapping>,
    queued: Producer<XdpDesc, CHUNKS>,
    done: Consumer<u64, CHUNKS>,
    slot_len: usize,
    /// The last was used most recently, and is the likeliest to be in the cache.
    free: Vec<usize>,
    /// How many of each slot's chunks the kernel has. They can come back in any order.
    lent: Box<[u8]>,
    /// For each frame that the kernel has not taken, the ring's index after it.
    ends: VecDeque<u32>,
}

impl Sender {
    /// `memory` is the socket's, and nothing else uses its chunks from [`START`] on.
    pub(super) fn new(
        socket: BorrowedFd<'_>,
        layout: &XdpMmapOffsets,
        memory: Arc<Mapping>,
        max_len: usize,
    ) -> Result<Self, Errno> {
        let slots = CHUNKS / max_len.div_ceil(CHUNK);
        Ok(Self {
            memory,
            queued: Producer::map(socket, XDP_PGOFF_TX_RING, layout.tx)?,
            done: Consumer::map(socket, XDP_UMEM_PGOFF_COMPLETION_RING, layout.cr)?,
            slot_len: max_len.next_multiple_of(CHUNK),
            free: (0..slots).rev().collect(),
            lent: vec![0; slots].into(),
            ends: VecDeque::with_capacity(slots),
        })
    }

    #[inline]
    pub(crate) fn has_room(&self) -> bool {
        !self.free.is_empty()
    }

    /// Queues the frame that `fill` writes. Panics if there is no room, or it is too long.
    #[inline]
    pub(crate) fn push(&mut self, len: usize, fill: impl FnOnce(&mut [u8])) {
        assert!(len <= self.slot_len);
        let slot = self.free.pop().expect("the caller has made room");
        let start = START + slot * self.slot_len;
        // SAFETY: the kernel has none of a free slot's chunks.
        fill(unsafe { self.memory.at(start, len).as_mut() });
        for offset in (0..len).step_by(CHUNK) {
            let mut options = XdpDescOptions::empty();
            options.set(XdpDescOptions::XDP_PKT_CONTD, len - offset > CHUNK);
            let (addr, len) = ((start + offset) as u64, CHUNK.min(len - offset) as u32);
            // SAFETY: the chunk is ours, and is not used again before it has come back.
            unsafe { self.queued.push(XdpDesc { addr, len, options }) };
            self.lent[slot] += 1;
        }
        self.ends.push_back(self.queued.pushed());
    }

    /// Shows the kernel the queued frames. Says whether it must be told to send them.
    #[inline]
    pub(crate) fn publish(&mut self) -> bool {
        self.queued.publish();
        !self.ends.is_empty() && self.queued.needs_wakeup()
    }

    /// The frames that the kernel had not taken at the last [`reclaim`](Self::reclaim), or are newer.
    #[inline]
    pub(crate) fn waiting(&self) -> usize {
        self.ends.len()
    }

    /// Frees the slots that the kernel is done with. Gives how many more frames it has taken.
    #[inline]
    pub(crate) fn reclaim(&mut self) -> u64 {
        if self.free.len() == self.lent.len() && self.ends.is_empty() {
            return 0;
        }
        while let Some(address) = self.done.pop() {
            let slot = (address as usize).wrapping_sub(START) / self.slot_len;
            if let Some(lent @ 1..) = self.lent.get_mut(slot) {
                *lent -= 1;
                self.free.extend((*lent == 0).then_some(slot));
            }
        }
        self.done.release();
        let taken = self.queued.taken();
        let frames = self.ends.partition_point(|&end| taken.wrapping_sub(end).cast_signed() >= 0);
        self.ends.drain(..frames);
        frames as u64
    }
}
