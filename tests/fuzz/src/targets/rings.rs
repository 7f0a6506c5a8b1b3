//! A shared-memory ring whose other side scribbles on it between calls.
//!
//! Until then every frame comes out as it went in. After that each side finds the ring corrupt or
//! gets junk, but never a frame outside the ring's records.

use std::collections::VecDeque;
use std::fs::File;
use std::os::unix::fs::FileExt;

use bareverbs_shim::link::ring::{self, Corrupt, Reader, Writer};

use crate::Target;
use crate::guarded::is_all;
use crate::input::Input;

pub(super) const TARGET: Target = Target {
    name: "rings",
    milestones: &[
        "whole",
        "wrapped",
        "full",
        "junk",
        "reader found it corrupt",
        "writer found it corrupt",
    ],
    run,
};

/// The last page has the words by which the two sides talk.
const PAGE: usize = 4096;
const LINE: usize = 64;
const LENGTHS: [usize; 8] = [1, 54, 55, 60, 1514, 4214, 8191, 8192];
const WORDS: [u32; 8] = [0, 1, 64, 8192, 8193, 512 << 10, 1 << 31, u32::MAX];

/// The places of the frames that one side has been lent, which has a mapping of its own.
#[derive(Default)]
struct Places {
    first: Option<usize>,
    /// How far the latest is from the first, whose record starts the memory.
    latest: usize,
}

impl Places {
    /// Says whether the frame lies before the last one.
    fn note(&mut self, frame: &[u8], records: usize) -> bool {
        let offset = frame.as_ptr().addr() - *self.first.get_or_insert(frame.as_ptr().addr());
        assert!(offset + frame.len() < records, "{} bytes at {offset}", frame.len());
        offset < std::mem::replace(&mut self.latest, offset)
    }
}

struct Ring {
    writer: Writer,
    reader: Reader,
    file: File,
    /// How many bytes are for records.
    records: usize,
    places: [Places; 2],
    /// The length of each frame on its way, and the byte that fills it; `None` after a scribble.
    expected: Option<VecDeque<(usize, u8)>>,
}

impl Ring {
    fn write(&mut self, len: usize, fill: u8, input: &mut Input<'_>) -> Result<(), Corrupt> {
        // The first frame is written in place, which shows where the memory is.
        let had_room = if self.places[0].first.is_some() && fill > 0xe0 {
            self.writer.push(&vec![fill; len])?
        } else {
            let sent = self.writer.draft(len)?.map(|mut draft| {
                self.places[0].note(draft.frame(), self.records);
                draft.frame().fill(fill);
                draft.send();
            });
            sent.is_some()
        };
        if !had_room {
            input.reach("full");
            return Ok(());
        }
        self.expected.iter_mut().for_each(|frames| frames.push_back((len, fill)));
        Ok(())
    }

    fn read(&mut self, input: &mut Input<'_>) -> Result<bool, Corrupt> {
        let Some(len) = self.reader.peek()? else { return Ok(false) };
        let frame = self.reader.take(len);
        input.reach_if(self.places[1].note(frame, self.records), "wrapped");
        let is_plain = is_all(frame, frame[0]);
        match &mut self.expected {
            Some(frames) => {
                assert_eq!((frames.pop_front(), is_plain), (Some((frame.len(), frame[0])), true));
                input.reach("whole");
            }
            None => input.reach_if(!is_plain, "junk"),
        }
        Ok(true)
    }

    /// Sets a word near where either side is, or on the last page.
    fn scribble(&mut self, input: &mut Input<'_>) {
        let start = input.pick(&[self.places[0].latest, self.places[1].latest, self.records]);
        let at = start + LINE * input.pick(&[0, 0, 1, 2, 4, 24]) + input.pick(&[0, 0, 0, 4, 12]);
        let word = match input.below(3) {
            0 => input.pick(&WORDS),
            1 => u16::from_ne_bytes(input.array()).into(),
            _ => u32::from_ne_bytes(input.array()),
        };
        self.file.write_all_at(&word.to_ne_bytes(), at as u64).unwrap();
        self.expected = None;
    }

    fn note(&self, outcome: Result<(), Corrupt>, milestone: &'static str, input: &mut Input<'_>) {
        assert!(outcome.is_ok() || self.expected.is_none(), "a sound ring is called corrupt");
        input.reach_if(outcome.is_err(), milestone);
    }
}

fn run(input: &mut Input<'_>) {
    // SAFETY: each frame is done with before the next step.
    let (writer, reader, file) = unsafe { ring::both_ends() }.unwrap();
    let records = usize::try_from(file.metadata().unwrap().len()).unwrap() - PAGE;
    let (places, expected) = (Default::default(), Some(VecDeque::new()));
    let mut ring = Ring { writer, reader, file, records, places, expected };
    while !input.is_empty() {
        let count = input.pick(&[1, 1, 3, 40]);
        match input.below(32) {
            0..12 => {
                let (len, fill) = (input.pick(&LENGTHS), input.byte());
                let outcome = (0..count).try_for_each(|_| ring.write(len, fill, input));
                ring.note(outcome, "writer found it corrupt", input);
            }
            12..20 => {
                let outcome = (0..count).try_for_each(|_| ring.read(input).map(drop));
                ring.note(outcome, "reader found it corrupt", input);
            }
            20..24 => _ = ring.writer.finish(),
            24..29 => _ = ring.reader.finish(),
            29 => _ = ring.reader.want_frames(),
            30 => ring.writer.want_room(),
            _ => ring.scribble(input),
        }
    }
    if ring.expected.is_some() {
        ring.writer.finish();
        while ring.read(input).unwrap() {}
        assert_eq!(ring.expected, Some(VecDeque::new()), "these frames never came out");
    }
}
