//! The rings that this process writes to others.

use std::os::fd::BorrowedFd;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use super::directory::Seat;
use super::line::Line;
use super::ring::{Corrupt, Draft, Writer};
use crate::link::LinkCounters;

/// How long a full ring may hold up the frames for everyone else.
const PATIENCE: Duration = Duration::from_millis(250);

struct Sink {
    line: Line,
    ring: Writer,
    is_written: bool,
    full_since: Option<Instant>,
}

pub(super) struct Outbound {
    own: Seat,
    /// By seat.
    sinks: Vec<Option<Sink>>,
    /// The seats that have been written to in this burst.
    written: Vec<Seat>,
}

impl Outbound {
    pub(super) fn new(own: Seat) -> Self {
        Self { own, sinks: (0..=u8::MAX).map(|_| None).collect(), written: Vec::new() }
    }

    fn slot(&mut self, seat: Seat) -> &mut Option<Sink> {
        &mut self.sinks[usize::from(seat.0)]
    }

    /// The place of the next frame for `seat`, if it has been dialled and has room. Follow a send
    /// with [`note_sent`](Self::note_sent).
    #[inline]
    pub(super) fn draft(&mut self, seat: Seat, len: usize) -> Option<Draft<'_>> {
        self.slot(seat).as_mut()?.ring.draft(len).ok()?
    }

    #[inline]
    pub(super) fn note_sent(&mut self, seat: Seat, counters: &mut LinkCounters) {
        counters.sent += 1;
        if let Some(sink) = self.slot(seat) {
            sink.full_since = None;
            if !std::mem::replace(&mut sink.is_written, true) {
                self.written.push(seat);
            }
        }
    }

    /// Sends or drops a frame, and says so, unless it has to wait for room.
    pub(super) fn push(
        &mut self,
        (seat, path): (Seat, impl FnOnce() -> PathBuf),
        frame: &[u8],
        set: BorrowedFd<'_>,
        counters: &mut LinkCounters,
    ) -> bool {
        if self.slot(seat).is_none() {
            self.dial(seat, &path(), set);
        }
        let Some(sink) = &mut self.sinks[usize::from(seat.0)] else {
            counters.dropped.unreachable += 1;
            return true;
        };
        match sink.ring.push(frame) {
            Ok(true) => self.note_sent(seat, counters),
            Ok(false) if sink.full_since.get_or_insert_with(Instant::now).elapsed() < PATIENCE => {
                return false;
            }
            Ok(false) => counters.dropped.overrun += 1,
            Err(Corrupt) => {
                counters.dropped.corrupt += 1;
                self.slot(seat).take().into_iter().for_each(|sink| sink.line.hang_up(set));
            }
        }
        true
    }

    #[cold]
    fn dial(&mut self, seat: Seat, path: &std::path::Path, set: BorrowedFd<'_>) {
        let dialled = Line::dial(path, self.own, set);
        let dialled = dialled.inspect_err(|errno| log::debug!("cannot reach {path:?}: {errno}"));
        let sink = |(line, ring)| Sink { line, ring, is_written: false, full_since: None };
        *self.slot(seat) = dialled.ok().map(sink);
    }

    /// Attends to a socket that is ready, if it is one of these.
    pub(super) fn on_ready(&mut self, ready: u64, set: BorrowedFd<'_>) {
        let has_gone = |sink: &mut Sink| sink.line.token() == ready && !sink.line.drain();
        if let Some(sink) = self.sinks.iter_mut().find_map(|slot| slot.take_if(has_gone)) {
            sink.line.hang_up(set);
        }
    }

    #[inline]
    pub(super) fn flush(&mut self) {
        while let Some(seat) = self.written.pop() {
            if let Some(sink) = self.slot(seat) {
                sink.is_written = false;
                if sink.ring.finish() {
                    sink.line.wake();
                }
            }
        }
    }

    /// Asks to be woken when a frame of `len` bytes can go, and says whether it need not wait.
    pub(super) fn want_room(&mut self, seat: Seat, len: usize) -> bool {
        self.slot(seat).as_mut().is_none_or(|sink| {
            sink.ring.want_room();
            sink.ring.has_room(len) != Ok(false)
        })
    }

    pub(super) fn hang_up(&self, set: BorrowedFd<'_>) {
        self.sinks.iter().flatten().for_each(|sink| sink.line.hang_up(set));
    }
}
