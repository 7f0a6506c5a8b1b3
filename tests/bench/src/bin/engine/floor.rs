//! The least work that could carry large writes.

use std::hint::black_box;

use anyhow::{Result, ensure};

use crate::Work;
use crate::writes::Shape;

const PACKET: usize = 4096;

/// Copies each packet into a frame and takes its CRC, then checks the CRC and copies it out. It has
/// no headers and no ring, so its one frame never leaves the first-level cache.
pub(crate) struct Floor {
    shape: Shape,
    source: Vec<u8>,
    sink: Vec<u8>,
    frame: Vec<u8>,
}

impl Floor {
    pub(crate) fn new(shape: Shape) -> Self {
        Self { shape, source: Vec::new(), sink: vec![0; shape.bytes()], frame: vec![0; PACKET] }
    }
}

impl Work for Floor {
    fn prepare(&mut self, round: u32) -> Result<()> {
        self.source = self.shape.pattern(round);
        Ok(())
    }

    fn run(&mut self, messages: usize) -> Result<()> {
        for _ in 0..messages / self.shape.batch {
            for (from, to) in self.source.chunks(PACKET).zip(self.sink.chunks_mut(PACKET)) {
                self.frame.copy_from_slice(from);
                let crc = crc32fast::hash(black_box(&self.frame));
                ensure!(crc32fast::hash(black_box(&self.frame)) == crc, "the CRCs differ");
                black_box(to).copy_from_slice(&self.frame);
            }
        }
        Ok(())
    }

    fn check(&mut self) -> Result<()> {
        ensure!(self.sink == self.source, "the copies did not arrive intact");
        Ok(())
    }
}
