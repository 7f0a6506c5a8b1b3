//! Completion queues.

use bareverbs::provider::Block;
use bareverbs::{Arena, Capacity, Cq, Error, Result, Status, WorkCompletion};

use crate::ring::Ring;

const STALE: Error = Error::new(Status::InvalidHandle, "cq");

pub(crate) struct Cqs {
    queues: Block<Option<Queue>>,
    /// Some queue has refused a completion since the last [`report_overflows`](Self::report_overflows).
    refused: bool,
}

struct Queue {
    handle: Cq,
    entries: Ring<WorkCompletion>,
    overflowed: bool,
    reported: bool,
}

impl Cqs {
    pub(crate) const fn bytes(capacity: &Capacity) -> usize {
        let rings = Ring::<WorkCompletion>::bytes(capacity.cq_depth())
            .saturating_mul(capacity.cqs() as usize);
        Arena::bytes_for::<Option<Queue>>(capacity.cqs() as usize).saturating_add(rings)
    }

    pub(crate) fn new(arena: Arena, count: u32) -> Result<Self> {
        Ok(Self { queues: arena.block(count as usize, |_| None)?, refused: false })
    }

    pub(crate) fn create(&mut self, arena: Arena, handle: Cq, depth: u32) -> Result<()> {
        let slot =
            self.queues.get_mut(handle.index()).filter(|slot| slot.is_none()).ok_or(STALE)?;
        let entries = Ring::new(arena, depth, WorkCompletion::ZERO)?;
        *slot = Some(Queue { handle, entries, overflowed: false, reported: false });
        Ok(())
    }

    pub(crate) fn destroy(&mut self, cq: Cq) -> Result<()> {
        self.queues.get_mut(cq.index()).and_then(Option::take).map(drop).ok_or(STALE)
    }

    /// A queue that overflows takes nothing more, so that no completion follows a lost one.
    #[inline]
    pub(crate) fn push(&mut self, cq: Cq, completion: WorkCompletion) {
        if let Some(Some(queue)) = self.queues.get_mut(cq.index())
            && (queue.overflowed || queue.entries.push(completion).is_none())
        {
            (queue.overflowed, self.refused) = (true, true);
        }
    }

    #[inline]
    pub(crate) fn poll(&mut self, cq: Cq, into: &mut [WorkCompletion]) -> Result<usize> {
        let queue = self.queues.get_mut(cq.index()).and_then(Option::as_mut).ok_or(STALE)?;
        if queue.overflowed && queue.entries.len() == 0 {
            return Err(Error::new(Status::BufferOverflow, "the CQ overflowed"));
        }
        Ok(into.iter_mut().map_while(|to| queue.entries.pop().map(|entry| *to = entry)).count())
    }

    pub(crate) fn has_overflowed(&self, cq: Cq) -> bool {
        matches!(self.queues.get(cq.index()), Some(Some(queue)) if queue.overflowed)
    }

    /// Names each queue that has newly overflowed, and says whether any completion was refused.
    #[inline]
    pub(crate) fn report_overflows(&mut self, mut report: impl FnMut(Cq)) -> bool {
        if self.refused {
            for queue in
                self.queues.iter_mut().flatten().filter(|queue| queue.overflowed && !queue.reported)
            {
                queue.reported = true;
                report(queue.handle);
            }
        }
        core::mem::take(&mut self.refused)
    }
}
