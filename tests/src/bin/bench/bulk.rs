//! 64 KiB writes, and the least work that could carry them.

use std::hint::black_box;

use anyhow::{Context, Result, ensure};
use bareverbs::{Access, Buffer, Exposed, Refused, Request};

use crate::Work;
use crate::pair::Pair;

const MESSAGE: usize = 64 << 10;
const PACKET: usize = 4096;
/// Messages in one round: 128 MiB.
const MESSAGES: usize = 2048;
/// Both sides send from this many buffers in turn, to as many places.
const IN_FLIGHT: usize = 2;

fn pattern(round: u32) -> Vec<u8> {
    let words = (0u32..).map(|index| (index ^ round << 20).wrapping_mul(0x9e37_79b9));
    words.flat_map(u32::to_le_bytes).take(IN_FLIGHT * MESSAGE).collect()
}

/// RC writes through the safe API.
pub(crate) struct Writes {
    pair: Pair,
    /// Each with the offset that it is written to.
    sources: Vec<(Buffer, u64)>,
    sink: Exposed,
    expected: Vec<u8>,
}

impl Writes {
    pub(crate) fn new() -> Result<Self> {
        let mut pair = Pair::new()?;
        let Pair { sender, receiver, .. } = &mut pair;
        let sources = (0..IN_FLIGHT)
            .map(|n| Ok((sender.device.allocate(sender.pd, MESSAGE)?, (n * MESSAGE) as u64)))
            .collect::<Result<_>>()?;
        let sink = receiver.device.allocate(receiver.pd, IN_FLIGHT * MESSAGE)?;
        let sink = receiver.device.expose(sink, Access::REMOTE_WRITE).map_err(Refused::discard)?;
        Ok(Self { pair, sources, sink, expected: Vec::new() })
    }
}

impl Work for Writes {
    fn prepare(&mut self, round: u32) -> Result<()> {
        self.expected = pattern(round);
        for (buffer, offset) in &mut self.sources {
            buffer.copy_from_slice(&self.expected[usize::try_from(*offset)?..][..MESSAGE]);
        }
        Ok(())
    }

    fn run(&mut self) -> Result<usize> {
        let (mut posted, mut completed) = (0, 0);
        while completed < MESSAGES {
            let sender = &mut self.pair.sender;
            while let Some((buffer, offset)) = self.sources.pop_if(|_| posted < MESSAGES) {
                let write = Request::write(buffer, self.sink.remote().offset(offset));
                let posting = sender.device.post_send(sender.qp, write.with_context(offset));
                posting.map_err(Refused::discard)?;
                posted += 1;
            }
            self.pair.poll();
            let sender = &mut self.pair.sender;
            while let Some(mut done) = sender.device.poll_cq(sender.cq)? {
                done.result()?;
                self.sources.push((done.buffer().context("a buffer is missing")?, done.context()));
                completed += 1;
            }
        }
        Ok(MESSAGES * MESSAGE)
    }

    fn check(&mut self) -> Result<()> {
        let mut arrived = vec![0; self.sink.len()];
        self.sink.read(0, &mut arrived)?;
        ensure!(arrived == self.expected, "the writes did not arrive intact");
        self.pair.check()
    }
}

/// Copies each packet into a frame and takes its CRC, then checks the CRC and copies it out. It has
/// no headers and no ring, so its one frame never leaves the first-level cache.
pub(crate) struct Floor {
    source: Vec<u8>,
    sink: Vec<u8>,
    frame: Vec<u8>,
}

impl Floor {
    pub(crate) fn new() -> Self {
        Self { source: Vec::new(), sink: vec![0; IN_FLIGHT * MESSAGE], frame: vec![0; PACKET] }
    }
}

impl Work for Floor {
    fn prepare(&mut self, round: u32) -> Result<()> {
        self.source = pattern(round);
        Ok(())
    }

    fn run(&mut self) -> Result<usize> {
        for _ in 0..MESSAGES / IN_FLIGHT {
            for (from, to) in self.source.chunks(PACKET).zip(self.sink.chunks_mut(PACKET)) {
                self.frame.copy_from_slice(from);
                let crc = crc32fast::hash(black_box(&self.frame));
                ensure!(crc32fast::hash(black_box(&self.frame)) == crc, "the CRCs differ");
                black_box(to).copy_from_slice(&self.frame);
            }
        }
        Ok(MESSAGES * MESSAGE)
    }

    fn check(&mut self) -> Result<()> {
        ensure!(self.sink == self.source, "the copies did not arrive intact");
        Ok(())
    }
}
