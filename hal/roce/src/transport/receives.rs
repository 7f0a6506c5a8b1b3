//! Receive queues: a QP's own, and shared ones.
//!
//! A QP with an SRQ has a queue of one, to which it moves a receive when a message needs it. From there
//! on the receive is like any other.

use bareverbs::provider::{Block, Part};
use bareverbs::raw::{Payload, RecvRequest};
use bareverbs::{Arena, Capacity, Error, Pd, Result, Srq, SrqAttr, Status};

use super::work_queue::{Shape, WorkQueue};
use crate::turns::Turns;

const STALE: Error = Error::new(Status::InvalidHandle, "srq");

#[derive(Clone, Copy)]
pub(super) struct Receive {
    pub(super) wr_id: u64,
    pub(super) len: u32,
}

impl Receive {
    pub(super) const FILLER: Self = Self { wr_id: 0, len: 0 };
}

impl WorkQueue<Receive> {
    #[inline]
    pub(super) fn post(&mut self, request: &RecvRequest<'_>, limit: &'static str) -> Result<()> {
        let payload = Payload::Segments(request.segments());
        let len = u32::try_from(payload.byte_len()).unwrap_or(u32::MAX);
        self.push(Receive { wr_id: request.wr_id(), len }, payload, limit)
    }
}

pub(crate) struct Srqs {
    queues: Block<Option<Shared>>,
    /// The slots of queues that have fallen below their limits.
    low: Turns,
}

struct Shared {
    handle: Srq,
    pd: Pd,
    attr: SrqAttr,
    receives: WorkQueue<Receive>,
}

const fn shape(depth: u32, segments: u32) -> Shape {
    Shape { depth, segments, inline: 0 }
}

impl Srqs {
    pub(crate) const fn bytes(capacity: &Capacity) -> usize {
        let each = WorkQueue::<Receive>::bytes(shape(capacity.queue_depth(), capacity.segments()));
        Arena::bytes_for::<Option<Shared>>(capacity.srqs() as usize)
            .saturating_add(each.saturating_mul(capacity.srqs() as usize))
            .saturating_add(Turns::bytes(capacity.srqs()))
    }

    pub(crate) fn new(arena: Arena, count: u32) -> Result<Self> {
        Ok(Self { queues: arena.block(count as usize, |_| None)?, low: Turns::new(arena, count)? })
    }

    pub(crate) fn create(
        &mut self,
        arena: Arena,
        handle: Srq,
        pd: Pd,
        attr: SrqAttr,
    ) -> Result<()> {
        let receives =
            WorkQueue::new(arena, shape(attr.depth(), attr.segments()), Receive::FILLER)?;
        *self.queues.get_mut(handle.index()).ok_or(STALE)? =
            Some(Shared { handle, pd, attr, receives });
        Ok(())
    }

    pub(crate) fn destroy(&mut self, srq: Srq) -> Result<()> {
        self.queues.get_mut(srq.index()).and_then(Option::take).map(drop).ok_or(STALE)
    }

    pub(crate) fn resize(&mut self, arena: Arena, srq: Srq, depth: u32) -> Result<()> {
        let queue = self.get_mut(srq)?;
        let shape = shape(depth, queue.attr.segments());
        queue.receives = queue.receives.reshaped(arena, shape, Receive::FILLER)?;
        queue.attr = queue.attr.with_depth(depth);
        Ok(())
    }

    pub(crate) fn arm(&mut self, srq: Srq, limit: u32) -> Result<()> {
        self.get_mut(srq).map(|queue| queue.attr = queue.attr.with_limit(limit))
    }

    pub(crate) fn query(&self, srq: Srq) -> Result<SrqAttr> {
        self.get(srq).map(|queue| queue.attr)
    }

    /// How many receives wait in it.
    pub(crate) fn len(&self, srq: Srq) -> Result<usize> {
        self.get(srq).map(|queue| queue.receives.len())
    }

    /// The PD of its receives' memory, and the shape of the queue that each of its QPs needs.
    pub(super) fn terms(&self, srq: Srq) -> Result<(Pd, Shape)> {
        self.get(srq).map(|queue| (queue.pd, shape(1, queue.attr.segments())))
    }

    #[inline]
    pub(crate) fn post(&mut self, srq: Srq, request: &RecvRequest<'_>) -> Result<()> {
        self.get_mut(srq)?.receives.post(request, "the SRQ's depth")
    }

    /// Moves the oldest receive, if there is one, to a QP's empty queue.
    #[inline]
    pub(super) fn lend(&mut self, srq: Srq, to: &mut WorkQueue<Receive>) {
        let Ok(queue) = self.get_mut(srq) else { return };
        let Some((receive, payload)) = queue.receives.get(0) else { return };
        if to.push(*receive, payload, "").is_ok() {
            queue.receives.pop();
            if queue.receives.len() < queue.attr.limit() as usize {
                queue.attr = queue.attr.with_limit(0);
                self.low.push(srq.index());
            }
        }
    }

    #[inline]
    pub(crate) fn report_low(&mut self, mut report: impl FnMut(Srq)) {
        while let Some(slot) = self.low.pop()
            && Part::Srqs.is_used()
        {
            if let Some(Some(queue)) = self.queues.get(slot) {
                report(queue.handle);
            }
        }
    }

    fn get(&self, srq: Srq) -> Result<&Shared> {
        self.queues.get(srq.index()).and_then(Option::as_ref).ok_or(STALE)
    }

    #[inline]
    fn get_mut(&mut self, srq: Srq) -> Result<&mut Shared> {
        self.queues.get_mut(srq.index()).and_then(Option::as_mut).ok_or(STALE)
    }
}
