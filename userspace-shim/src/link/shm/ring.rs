//! Frames on their way from one process to another.
//!
//! A record starts on a cache line with the length of its frame, which the writer sets last; zero
//! means that there is none yet. So a short frame's arrival costs the reader no look at any index.
//! Each side keeps its own position, and checks whatever it reads of the other's.

use std::os::fd::{BorrowedFd, OwnedFd};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicU32, fence};

use rustix::io::Errno;

use crate::link::sys::shared::SharedMemory;

/// Nearly twice a QP's window of the largest packets.
const CAPACITY: u32 = 512 << 10;
const LINE: u32 = 64;
const RECORD_HEADER: u32 = 8;

/// The words after the records. Neighbouring lines are prefetched in pairs, so each has two.
const TAKEN: usize = CAPACITY as usize;
const WANTS_FRAMES: usize = TAKEN + 128;
const WANTS_ROOM: usize = TAKEN + 256;

type Memory = SharedMemory<{ CAPACITY as usize + 4096 }>;

/// The other side has written what it cannot have meant.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct Corrupt;

const fn offset(position: u32) -> usize {
    (position % CAPACITY) as usize
}

const fn record_len(frame_len: u32) -> u32 {
    (RECORD_HEADER + frame_len).next_multiple_of(LINE)
}

/// Where the frame of the record at `position` starts, and how much of it lies before the ring's end.
fn frame_at(position: u32, len: usize) -> (usize, usize) {
    let start = offset(position.wrapping_add(RECORD_HEADER));
    (start, len.min(CAPACITY as usize - start))
}

/// Asks for a signal. Either the caller's next look sees the other side's work, or the other side's
/// [`is_wanted`] sees this.
#[inline]
fn want(flag: &AtomicU32) {
    if flag.load(Relaxed) == 0 {
        flag.store(1, Relaxed);
    }
    fence(SeqCst);
}

#[inline]
fn is_wanted(flag: &AtomicU32) -> bool {
    fence(SeqCst);
    flag.load(Relaxed) != 0 && flag.swap(0, Relaxed) != 0
}

pub(super) struct Writer {
    memory: Memory,
    written: u32,
    /// The reader's position when it was last looked at.
    taken: u32,
}

impl Writer {
    /// With the descriptor from which to make its [`Reader`].
    pub(super) fn new() -> Result<(Self, OwnedFd), Errno> {
        Memory::create().map(|(memory, file)| (Self { memory, written: 0, taken: 0 }, file))
    }

    #[inline]
    pub(super) fn has_room(&mut self, frame_len: usize) -> Result<bool, Corrupt> {
        let len = u16::try_from(frame_len).map_err(|_| Corrupt)?;
        // The next record's length is cleared with this one.
        let most_used = CAPACITY - record_len(len.into()) - LINE;
        if self.written.wrapping_sub(self.taken) > most_used {
            self.taken = self.memory.word(TAKEN).load(Acquire);
        }
        let used = self.written.wrapping_sub(self.taken);
        if used > CAPACITY { Err(Corrupt) } else { Ok(used <= most_used) }
    }

    /// Says whether there was room. The frame is not empty.
    #[inline]
    pub(super) fn push(&mut self, frame: &[u8]) -> Result<bool, Corrupt> {
        if !self.has_room(frame.len())? {
            return Ok(false);
        }
        let len = u32::try_from(frame.len()).map_err(|_| Corrupt)?;
        let (start, before_end) = frame_at(self.written, frame.len());
        let next = self.written.wrapping_add(record_len(len));
        self.memory.word(offset(next)).store(0, Relaxed);
        self.memory.write(start, &frame[..before_end]);
        if before_end < frame.len() {
            self.memory.write(0, &frame[before_end..]);
        }
        self.memory.word(offset(self.written)).store(len, Release);
        self.written = next;
        Ok(true)
    }

    /// Ends a burst, and says whether the reader has asked for a signal.
    #[inline]
    pub(super) fn finish(&self) -> bool {
        is_wanted(self.memory.word(WANTS_FRAMES))
    }

    pub(super) fn want_room(&self) {
        want(self.memory.word(WANTS_ROOM));
    }
}

pub(super) struct Reader {
    memory: Memory,
    taken: u32,
    /// What the writer has been told of that.
    told: u32,
}

impl Reader {
    pub(super) fn new(file: BorrowedFd<'_>) -> Result<Self, Errno> {
        Memory::map(file).map(|memory| Self { memory, taken: 0, told: 0 })
    }

    #[inline]
    fn next_len(&self) -> u32 {
        self.memory.word(offset(self.taken)).load(Acquire)
    }

    /// Copies the oldest frame out, so that it cannot change while it is parsed, and gives its length.
    #[inline]
    pub(super) fn pop(&mut self, into: &mut [u8]) -> Result<Option<usize>, Corrupt> {
        let len = u16::try_from(self.next_len()).map_err(|_| Corrupt)?;
        if len == 0 {
            return Ok(None);
        }
        let frame = into.get_mut(..len.into()).ok_or(Corrupt)?;
        let (start, before_end) = frame_at(self.taken, frame.len());
        self.memory.read(start, &mut frame[..before_end]);
        if before_end < frame.len() {
            self.memory.read(0, &mut frame[before_end..]);
        }
        self.taken = self.taken.wrapping_add(record_len(len.into()));
        Ok(Some(frame.len()))
    }

    /// Ends a burst, and says whether the writer has asked for a signal.
    #[inline]
    pub(super) fn finish(&mut self) -> bool {
        if self.told == self.taken {
            return false;
        }
        self.told = self.taken;
        self.memory.word(TAKEN).store(self.taken, Release);
        is_wanted(self.memory.word(WANTS_ROOM))
    }

    /// Asks for a signal, and says whether a frame waits already.
    #[inline]
    pub(super) fn want_frames(&self) -> bool {
        want(self.memory.word(WANTS_FRAMES));
        self.next_len() != 0
    }
}

#[cfg(test)]
mod tests {
    use std::os::fd::AsFd;

    use rustix::fs::{MemfdFlags, fstat, ftruncate, memfd_create};

    use super::*;
    use crate::sim::dice::Dice;

    fn ring() -> (Writer, Reader) {
        let (writer, file) = Writer::new().unwrap();
        (writer, Reader::new(file.as_fd()).unwrap())
    }

    #[test]
    fn frames_of_every_length_come_out_whole_across_the_end() {
        let ((mut writer, mut reader), mut into) = (ring(), [0; 5000]);
        let frame = |len: usize| Vec::from_iter((0..len).map(|at| (at * 7 + len).to_le_bytes()[0]));
        let (mut sent, mut received) = (1, 1);
        while received < into.len() {
            while sent < into.len() && writer.push(&frame(sent)).unwrap() {
                sent += 1;
            }
            while let Some(len) = reader.pop(&mut into).unwrap() {
                assert_eq!(into[..len], frame(received));
                received += 1;
            }
            assert_eq!(received, sent);
            reader.finish();
        }
    }

    #[test]
    fn a_signal_is_given_once_and_only_when_asked_for() {
        let (mut writer, reader) = ring();
        assert!(!writer.finish());
        assert!(!reader.want_frames());
        writer.push(&[1]).unwrap();
        assert_eq!([writer.finish(), writer.finish()], [true, false]);
        assert!(reader.want_frames());
    }

    #[test]
    fn a_scribbled_ring_is_found_corrupt_or_gives_junk() {
        let (mut dice, mut corrupt, mut junk) = (Dice(1), 0, 0);
        for limit in [4000, 6000, 1 << 20, 1 << 32] {
            let (mut writer, mut reader) = ring();
            for at in (0..=WANTS_ROOM).step_by(LINE as usize) {
                writer.memory.word(at).store(u32::try_from(dice.roll() % limit).unwrap(), Relaxed);
            }
            for _ in 0..1000 {
                match reader.pop(&mut [0; 4096]) {
                    Ok(len) => junk += usize::from(len.is_some()),
                    Err(Corrupt) => corrupt += 1,
                }
            }
            writer.memory.word(TAKEN).store(1 << 31, Relaxed);
            assert!((0..1000).any(|_| writer.push(&[0; 4096]) == Err(Corrupt)));
        }
        assert!(corrupt > 0 && junk > 0);
    }

    #[test]
    fn memory_that_could_shrink_is_refused() {
        let file = memfd_create("unsealed", MemfdFlags::CLOEXEC).unwrap();
        let len = fstat(Writer::new().unwrap().1).unwrap().st_size;
        ftruncate(&file, len.try_into().unwrap()).unwrap();
        assert!(Reader::new(file.as_fd()).is_err());
    }
}
