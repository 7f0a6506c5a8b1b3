//! Frames on their way from one process to another.
//!
//! A record starts on a cache line with the length of its frame; zero means that there is none yet. So a
//! short frame's arrival costs the reader no look at any index. The writer sets the first length of a
//! batch last, so that the two do not fight over a cache line for every frame.
//! Each side keeps its own position, and checks whatever it reads of the other's.
//!
//! Frames are written and read in place. So each side trusts the other to leave alone a record that it
//! has handed over, as it would a MAC. The other is the same user's, who can write this process's memory
//! anyway.

#![allow(unsafe_code)]

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicU32, fence};

use rustix::io::Errno;

use crate::link::sys::shared::SharedMemory;

/// Nearly twice a QP's window of the largest packets.
const CAPACITY: u32 = 512 << 10;
const LINE: u32 = 64;
/// The reader gets a long burst in parts of about this many bytes.
const BATCH: u32 = 64 << 10;
/// With this, most payloads start on a cache line.
const RECORD_HEADER: u32 = 10;
/// The longest frame. One that does not fit before the ring's end goes on into as much spare room.
const SPARE: usize = 8 << 10;

/// The words after the records. Neighbouring lines are prefetched in pairs, so each has two.
const TAKEN: usize = CAPACITY as usize + SPARE;
const WANTS_FRAMES: usize = TAKEN + 128;
const WANTS_ROOM: usize = TAKEN + 256;

type Memory = SharedMemory<{ TAKEN + 4096 }>;

/// The other side has written what it cannot have meant.
#[derive(Debug, PartialEq, Eq)]
pub struct Corrupt;

const fn offset(position: u32) -> usize {
    (position % CAPACITY) as usize
}

const fn record_len(frame_len: u32) -> u32 {
    (RECORD_HEADER + frame_len).next_multiple_of(LINE)
}

const fn frame_at(position: u32) -> usize {
    offset(position) + RECORD_HEADER as usize
}

fn checked(frame_len: usize) -> Result<u32, Corrupt> {
    u32::try_from(frame_len).ok().filter(|_| frame_len <= SPARE).ok_or(Corrupt)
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

/// A ring and its memory, for the fuzz target. Nothing else outside this crate makes either end.
///
/// # Safety
///
/// While a frame is lent, neither the other end nor the file is used.
pub unsafe fn both_ends() -> io::Result<(Writer, Reader, File)> {
    let (writer, file) = Writer::new()?;
    Ok((writer, Reader::new(file.as_fd())?, file.into()))
}

pub struct Writer {
    memory: Memory,
    written: u32,
    /// The position and length of the first frame that the reader has not been shown.
    unshown: Option<(u32, u32)>,
    /// The reader's position when it was last looked at.
    taken: u32,
}

impl Writer {
    /// With the descriptor from which to make its [`Reader`].
    pub(super) fn new() -> Result<(Self, OwnedFd), Errno> {
        Memory::create()
            .map(|(memory, file)| (Self { memory, written: 0, unshown: None, taken: 0 }, file))
    }

    #[inline]
    pub fn has_room(&mut self, frame_len: usize) -> Result<bool, Corrupt> {
        // The next record's length is cleared with this one.
        let most_used = CAPACITY - record_len(checked(frame_len)?) - LINE;
        if self.written.wrapping_sub(self.taken) > most_used {
            self.taken = self.memory.word(TAKEN).load(Acquire);
        }
        let used = self.written.wrapping_sub(self.taken);
        if used > CAPACITY { Err(Corrupt) } else { Ok(used <= most_used) }
    }

    /// Lends the place of the next frame, if there is room. It counts once it is [sent](Draft::send).
    #[inline]
    pub fn draft(&mut self, len: usize) -> Result<Option<Draft<'_>>, Corrupt> {
        let len32 = checked(len)?;
        Ok(self.has_room(len)?.then_some(Draft { writer: self, len: len32 }))
    }

    /// Says whether there was room. The frame is not empty.
    pub fn push(&mut self, frame: &[u8]) -> Result<bool, Corrupt> {
        let Some(mut draft) = self.draft(frame.len())? else { return Ok(false) };
        draft.frame().copy_from_slice(frame);
        draft.send();
        Ok(true)
    }

    /// Ends a burst, and says whether the reader has asked for a signal.
    #[inline]
    pub fn finish(&mut self) -> bool {
        self.show();
        is_wanted(self.memory.word(WANTS_FRAMES))
    }

    #[inline]
    fn show(&mut self) {
        if let Some((position, len)) = self.unshown.take() {
            self.memory.word(offset(self.written)).store(0, Relaxed);
            self.memory.word(offset(position)).store(len, Release);
        }
    }

    pub fn want_room(&self) {
        want(self.memory.word(WANTS_ROOM));
    }
}

pub struct Draft<'a> {
    writer: &'a mut Writer,
    len: u32,
}

impl Draft<'_> {
    #[inline]
    pub fn frame(&mut self) -> &mut [u8] {
        // SAFETY: the reader has given these bytes back, or never had them. Only one record at a time
        // reaches into the spare room.
        unsafe { self.writer.memory.bytes_mut(frame_at(self.writer.written), self.len as usize) }
    }

    #[inline]
    pub fn send(self) {
        let Self { writer, len } = self;
        let (first, _) = *writer.unshown.get_or_insert((writer.written, len));
        if first != writer.written {
            writer.memory.word(offset(writer.written)).store(len, Relaxed);
        }
        writer.written = writer.written.wrapping_add(record_len(len));
        if writer.written.wrapping_sub(first) >= BATCH {
            writer.show();
        }
    }
}

pub struct Reader {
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

    /// The length of the oldest frame.
    #[inline]
    pub fn peek(&self) -> Result<Option<u32>, Corrupt> {
        checked(self.next_len() as usize).map(|len| (len > 0).then_some(len))
    }

    /// Takes the oldest frame, whose length [`peek`](Self::peek) gave.
    #[inline]
    pub fn take(&mut self, len: u32) -> &[u8] {
        let start = frame_at(self.taken);
        self.taken = self.taken.wrapping_add(record_len(len));
        // SAFETY: the writer gets these bytes back only in `finish`, which ends this borrow.
        unsafe { self.memory.bytes(start, len as usize) }
    }

    /// Ends a burst, and says whether the writer has asked for a signal.
    #[inline]
    pub fn finish(&mut self) -> bool {
        if self.told == self.taken {
            return false;
        }
        self.told = self.taken;
        self.memory.word(TAKEN).store(self.taken, Release);
        is_wanted(self.memory.word(WANTS_ROOM))
    }

    /// Asks for a signal, and says whether a frame waits already.
    #[inline]
    pub fn want_frames(&self) -> bool {
        want(self.memory.word(WANTS_FRAMES));
        self.next_len() != 0
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sim::dice::Dice;

    fn ring() -> (Writer, Reader) {
        let (writer, file) = Writer::new().unwrap();
        (writer, Reader::new(file.as_fd()).unwrap())
    }

    #[test]
    fn frames_of_every_length_come_out_whole_across_the_end() {
        let (mut writer, mut reader) = ring();
        let frame = |len: usize| Vec::from_iter((0..len).map(|at| (at * 7 + len).to_le_bytes()[0]));
        let (mut sent, mut received) = (1, 1);
        while received <= SPARE {
            while sent <= SPARE && writer.push(&frame(sent)).unwrap() {
                sent += 1;
            }
            writer.finish();
            while let Some(len) = reader.peek().unwrap() {
                assert_eq!(reader.take(len), frame(received));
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
        for limit in [4000, 10_000, 1 << 20, 1 << 32] {
            let (mut writer, mut reader) = ring();
            for at in (0..=WANTS_ROOM).step_by(LINE as usize) {
                writer.memory.word(at).store(u32::try_from(dice.roll() % limit).unwrap(), Relaxed);
            }
            for _ in 0..1000 {
                match reader.peek() {
                    Ok(len) => junk += len.map_or(0, |len| reader.take(len).len()),
                    Err(Corrupt) => corrupt += 1,
                }
            }
            writer.memory.word(TAKEN).store(1 << 31, Relaxed);
            assert!((0..1000).any(|_| writer.push(&[0; 4096]) == Err(Corrupt)));
        }
        assert!(corrupt > 0 && junk > 0);
    }
}
