//! RC writes through the safe API.

use anyhow::{Context, Result, ensure};
use bareverbs::{Access, Buffer, Exposed, Qp, Refused, Request};

use crate::Work;
use crate::pair::Pair;

/// Each of the `active` among `qps` connections writes `batch` messages of `size` bytes at a time.
#[derive(Clone, Copy)]
pub(crate) struct Shape {
    pub(crate) size: usize,
    pub(crate) batch: usize,
    pub(crate) active: usize,
    pub(crate) qps: u32,
}

impl Shape {
    /// Of all the messages that are in flight at once.
    pub(crate) const fn bytes(&self) -> usize {
        self.size * self.batch * self.active
    }

    pub(crate) fn pattern(&self, round: u32) -> Vec<u8> {
        let words = (0u32..).map(|index| (index ^ round << 20).wrapping_mul(0x9e37_79b9));
        words.flat_map(u32::to_le_bytes).take(self.bytes()).collect()
    }
}

pub(crate) struct Writes {
    shape: Shape,
    pair: Pair,
    active: Vec<Qp>,
    /// Each with the offset that it is written to.
    sources: Vec<(Buffer, u64)>,
    sink: Exposed,
    expected: Vec<u8>,
}

impl Writes {
    pub(crate) fn new(shape: Shape) -> Result<Self> {
        let mut pair = Pair::new(shape.qps, shape.batch.try_into()?)?;
        let Pair { sender, receiver, .. } = &mut pair;
        let active = sender.qps.iter().copied().step_by(sender.qps.len() / shape.active).collect();
        let sources = (0..shape.bytes() as u64)
            .step_by(shape.size)
            .map(|offset| Ok((sender.device.allocate(sender.pd, shape.size)?, offset)))
            .collect::<Result<_>>()?;
        let sink = receiver.device.allocate(receiver.pd, shape.bytes())?;
        let sink = receiver.device.expose(sink, Access::REMOTE_WRITE).map_err(Refused::discard)?;
        Ok(Self { shape, pair, active, sources, sink, expected: Vec::new() })
    }

    fn post(&mut self) -> Result<()> {
        let (mut sources, sink) = (self.sources.drain(..), self.sink.remote());
        for &qp in &self.active {
            let mut batch = self.pair.sender.device.batch(qp)?;
            for (buffer, offset) in sources.by_ref().take(self.shape.batch) {
                let write = Request::write(buffer, sink.offset(offset)).with_context(offset);
                batch.post_send(write).map_err(Refused::discard)?;
            }
        }
        Ok(())
    }
}

impl Work for Writes {
    fn prepare(&mut self, round: u32) -> Result<()> {
        self.expected = self.shape.pattern(round);
        for (buffer, offset) in &mut self.sources {
            buffer.copy_from_slice(&self.expected[usize::try_from(*offset)?..][..self.shape.size]);
        }
        Ok(())
    }

    fn run(&mut self, messages: usize) -> Result<()> {
        let in_flight = self.sources.len();
        ensure!(messages.is_multiple_of(in_flight), "the count must be a multiple of {in_flight}");
        for _ in 0..messages / in_flight {
            self.post()?;
            while self.sources.len() < in_flight {
                self.pair.poll();
                let sender = &mut self.pair.sender;
                while let Some(mut done) = sender.device.poll_cq(sender.cq)? {
                    done.result()?;
                    self.sources
                        .push((done.take_buffer().context("a buffer is missing")?, done.context()));
                }
            }
        }
        Ok(())
    }

    fn check(&mut self) -> Result<()> {
        let mut arrived = vec![0; self.sink.len()];
        self.sink.read(0, &mut arrived)?;
        ensure!(arrived == self.expected, "the writes did not arrive intact");
        self.pair.check()
    }
}
