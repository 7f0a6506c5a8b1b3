//! The rings that other processes write to this one.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::io::Errno;

use super::directory::Seat;
use super::line::{Line, token};
use super::ring::{Corrupt, Reader};
use crate::link::LinkCounters;

struct Source {
    line: Line,
    seat: Seat,
    ring: Reader,
    has_gone: bool,
}

pub(super) struct Inbound {
    listener: OwnedFd,
    has_callers: bool,
    /// Callers whose rings have not come yet.
    unknown: Vec<Line>,
    sources: Vec<Source>,
    /// The source that is read first next time.
    turn: usize,
    pub(super) departures: Vec<Seat>,
}

impl Inbound {
    pub(super) fn new(listener: OwnedFd) -> Self {
        let (unknown, sources, departures) = (Vec::new(), Vec::new(), Vec::new());
        Self { listener, has_callers: false, unknown, sources, turn: 0, departures }
    }

    /// Attends to a socket that is ready, if it is one of these.
    pub(super) fn on_ready(&mut self, ready: u64, set: BorrowedFd<'_>) {
        self.has_callers |= ready == token(&self.listener);
        if let Some(source) = self.sources.iter_mut().find(|it| it.line.token() == ready)
            && !source.line.drain()
        {
            source.line.hang_up(set);
            source.has_gone = true;
        }
    }

    /// Takes the calls and the rings that have come.
    pub(super) fn admit(&mut self, set: BorrowedFd<'_>, counters: &mut LinkCounters) {
        while self.has_callers {
            match Line::answer(self.listener.as_fd(), set) {
                Ok(line) => self.unknown.push(line),
                Err(Errno::AGAIN) => self.has_callers = false,
                Err(Errno::ACCESS) => counters.dropped.corrupt += 1,
                // There may be a descriptor to spare next time.
                Err(_) => break,
            }
        }
        for line in std::mem::take(&mut self.unknown) {
            match line.greeting() {
                Ok((seat, ring)) => self.sources.push(Source { line, seat, ring, has_gone: false }),
                Err(Errno::AGAIN) => self.unknown.push(line),
                Err(errno) => {
                    log::warn!("a process on the shm link has sent no usable ring: {errno}");
                    counters.dropped.corrupt += 1;
                    line.hang_up(set);
                }
            }
        }
    }

    /// Takes a frame from each source in turn.
    #[inline]
    pub(super) fn pop(
        &mut self,
        set: BorrowedFd<'_>,
        counters: &mut LinkCounters,
    ) -> Option<&[u8]> {
        for _ in 0..self.sources.len() {
            let index = if self.turn < self.sources.len() { self.turn } else { 0 };
            let source = self.sources.get_mut(index)?;
            self.turn = index + 1;
            match source.ring.peek() {
                Ok(None) if !source.has_gone => {}
                Ok(None) => self.remove(index, set),
                Ok(Some(len)) => return Some(self.sources.get_mut(index)?.ring.take(len)),
                Err(Corrupt) => {
                    counters.dropped.corrupt += 1;
                    self.remove(index, set);
                }
            }
        }
        None
    }

    #[cold]
    fn remove(&mut self, index: usize, set: BorrowedFd<'_>) {
        let Source { line, seat, .. } = self.sources.remove(index);
        line.hang_up(set);
        self.turn = index;
        // A newcomer to the seat must not lose its connections.
        if self.sources.iter().all(|it| it.seat != seat) && !self.departures.contains(&seat) {
            self.departures.push(seat);
        }
    }

    #[inline]
    pub(super) fn flush(&mut self) {
        for source in &mut self.sources {
            if source.ring.finish() {
                source.line.wake();
            }
        }
    }

    /// Asks to be woken for frames, and says whether there is work already.
    #[inline]
    pub(super) fn prepare_sleep(&self) -> bool {
        self.sources.iter().any(|source| source.ring.want_frames() || source.has_gone)
    }

    pub(super) fn hang_up(&self, set: BorrowedFd<'_>) {
        let lines = self.sources.iter().map(|source| &source.line).chain(&self.unknown);
        lines.for_each(|line| line.hang_up(set));
    }
}
