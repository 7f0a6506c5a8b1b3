//! The datagrams that wait to be sent. They lie end to end, so that a run of them is one message.

use std::collections::VecDeque;

use super::HEADROOM;
use crate::link::sys::batch::{Departure, Remote};

/// Small enough to stay in cache, and for the peer to start on a burst before all of it is built.
const BYTES: usize = 136 << 10;
const RUNS: usize = 128;
/// The most datagrams that every kernel with UDP segmentation takes in a message.
const RUN_DATAGRAMS: usize = 64;
/// The most that UDP over IPv4 carries.
const RUN_BYTES: usize = 65_507;

/// Datagrams for one destination. All have one length, except that the last may be shorter.
struct Run {
    start: usize,
    len: usize,
    count: usize,
    segment: usize,
    to: Option<Remote>,
}

impl Run {
    #[inline]
    fn takes(&self, len: usize, to: Option<Remote>) -> bool {
        to.is_some()
            && to == self.to
            && len <= self.segment
            && self.len == self.count * self.segment
            && self.count < RUN_DATAGRAMS
            && self.len + len <= RUN_BYTES
    }
}

pub(crate) struct Outbox {
    bytes: Box<[u8]>,
    end: usize,
    runs: VecDeque<Run>,
    /// Whether a whole run is one message. Otherwise each datagram is.
    pub(crate) sends_runs: bool,
}

impl Outbox {
    pub(super) fn new() -> Self {
        let (bytes, runs) = (vec![0; BYTES].into(), VecDeque::with_capacity(RUNS));
        Self { bytes, end: HEADROOM, runs, sends_runs: false }
    }

    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.runs.is_empty()
    }

    #[inline]
    pub(super) fn has_room(&self, len: usize) -> bool {
        len <= BYTES - self.end && self.runs.len() < RUNS
    }

    /// The place of the next datagram.
    #[inline]
    pub(super) fn next(&mut self, len: usize) -> &mut [u8] {
        &mut self.bytes[self.end..][..len]
    }

    /// Has `fill` write a frame such that all after its headers is the next datagram, and gives the
    /// headers. They cover the end of the datagram before, which is put back: that is far less to
    /// copy than a payload.
    #[inline]
    pub(crate) fn fill_beneath_headers(
        &mut self,
        frame_len: usize,
        fill: impl FnOnce(&mut [u8]),
    ) -> [u8; HEADROOM] {
        let room = &mut self.bytes[self.end - HEADROOM..];
        let mut kept = [0; HEADROOM];
        kept.copy_from_slice(&room[..HEADROOM]);
        fill(&mut room[..frame_len]);
        kept.swap_with_slice(&mut room[..HEADROOM]);
        kept
    }

    /// Queues the next `len` bytes as a datagram.
    #[inline]
    pub(crate) fn push(&mut self, len: usize, to: Option<Remote>) {
        match self.runs.back_mut() {
            Some(run) if run.takes(len, to) => {
                (run.len, run.count) = (run.len + len, run.count + 1)
            }
            _ => self.runs.push_back(Run { start: self.end, len, count: 1, segment: len, to }),
        }
        self.end += len;
    }

    /// The messages to send, oldest first.
    pub(crate) fn messages(&self) -> impl Iterator<Item = Departure<'_>> {
        self.runs.iter().flat_map(|&Run { start, len, segment, to, .. }| {
            let messages =
                self.bytes[start..][..len].chunks(if self.sends_runs { len } else { segment });
            messages.map(move |bytes| Departure { bytes, segment, to })
        })
    }

    /// Forgets the oldest messages. Gives how many datagrams they held.
    pub(super) fn remove(&mut self, messages: usize) -> u64 {
        let mut datagrams = 0;
        for _ in 0..messages {
            let Some(run) = self.runs.front_mut() else { break };
            if self.sends_runs || run.count == 1 {
                datagrams += run.count as u64;
                self.runs.pop_front();
            } else {
                datagrams += 1;
                run.start += run.segment;
                (run.len, run.count) = (run.len - run.segment, run.count - 1);
            }
        }
        if self.is_empty() {
            self.end = HEADROOM;
        }
        datagrams
    }
}
