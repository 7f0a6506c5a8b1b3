//! Completion queues.

use bareverbs::provider::Block;
use bareverbs::{Arena, Arm, Capacity, Cq, Error, Result, Status, WorkCompletion};

use crate::turns::Turns;
use bareverbs::provider::Ring;

const STALE: Error = Error::new(Status::InvalidHandle, "cq");

pub(crate) struct Cqs {
    queues: Block<Option<Queue>>,
    /// Some queue has refused a completion since the last [`report_overflows`](Self::report_overflows).
    refused: bool,
    /// The slots of queues that have what they were armed for.
    notified: Turns,
    has_received: bool,
}

struct Queue {
    handle: Cq,
    entries: Ring<WorkCompletion>,
    overflowed: bool,
    reported: bool,
    /// A failure ends any kind of arming.
    armed: Option<Armed>,
}

#[derive(Clone, Copy, Default)]
struct Armed {
    for_solicited: bool,
    /// How many more completions of any kind it waits for, unless that is 0.
    countdown: u32,
}

impl Cqs {
    pub(crate) const fn bytes(capacity: &Capacity) -> usize {
        let rings = Ring::<WorkCompletion>::bytes(capacity.cq_depth())
            .saturating_mul(capacity.cqs() as usize);
        Arena::bytes_for::<Option<Queue>>(capacity.cqs() as usize)
            .saturating_add(rings)
            .saturating_add(Turns::bytes(capacity.cqs()))
    }

    pub(crate) fn new(arena: Arena, count: u32) -> Result<Self> {
        Ok(Self {
            queues: arena.block(count as usize, |_| None)?,
            refused: false,
            has_received: false,
            notified: Turns::new(arena, count)?,
        })
    }

    pub(crate) fn create(&mut self, arena: Arena, handle: Cq, depth: u32) -> Result<()> {
        let slot =
            self.queues.get_mut(handle.index()).filter(|slot| slot.is_none()).ok_or(STALE)?;
        let entries = Ring::new(arena, depth, WorkCompletion::ZERO)?;
        *slot = Some(Queue { handle, entries, overflowed: false, reported: false, armed: None });
        Ok(())
    }

    pub(crate) fn resize(&mut self, arena: Arena, cq: Cq, depth: u32) -> Result<()> {
        let queue = self.queues.get_mut(cq.index()).and_then(Option::as_mut).ok_or(STALE)?;
        let mut entries = Ring::new(arena, depth, WorkCompletion::ZERO)?;
        let moved = queue.entries.iter().try_for_each(|entry| entries.push(*entry).map(drop));
        moved.ok_or(Error::new(Status::BufferOverflow, "the CQ has more completions than that"))?;
        queue.entries = entries;
        Ok(())
    }

    pub(crate) fn entries(&self, cq: Cq) -> Result<&Ring<WorkCompletion>> {
        Ok(&self.queues.get(cq.index()).and_then(Option::as_ref).ok_or(STALE)?.entries)
    }

    pub(crate) fn destroy(&mut self, cq: Cq) -> Result<()> {
        self.queues.get_mut(cq.index()).and_then(Option::take).map(drop).ok_or(STALE)
    }

    #[inline]
    pub(crate) fn push(&mut self, cq: Cq, completion: WorkCompletion) {
        self.add(cq, completion, false);
    }

    #[inline]
    pub(crate) fn push_received(&mut self, cq: Cq, completion: WorkCompletion, solicited: bool) {
        self.has_received = true;
        self.add(cq, completion, solicited);
    }

    /// Whether a message has been received since this was last asked.
    #[inline]
    pub(crate) fn take_has_received(&mut self) -> bool {
        core::mem::take(&mut self.has_received)
    }

    /// A queue that overflows takes nothing more, so that no completion follows a lost one.
    #[inline]
    fn add(&mut self, cq: Cq, completion: WorkCompletion, solicited: bool) {
        let Some(Some(queue)) = self.queues.get_mut(cq.index()) else { return };
        if queue.overflowed || queue.entries.push(completion).is_none() {
            (queue.overflowed, self.refused) = (true, true);
        } else if let Some(armed) = &mut queue.armed {
            let is_awaited = solicited && armed.for_solicited || armed.countdown == 1;
            armed.countdown = armed.countdown.saturating_sub(1);
            if is_awaited || completion.status() != Status::Success {
                queue.armed = None;
                self.notified.push(cq.index());
            }
        }
    }

    pub(crate) fn arm(&mut self, cq: Cq, arm: Arm) -> Result<()> {
        let queue = self.queues.get_mut(cq.index()).and_then(Option::as_mut).ok_or(STALE)?;
        let armed = queue.armed.get_or_insert_default();
        match arm {
            Arm::Solicited => armed.for_solicited = true,
            Arm::After(count) if armed.countdown == 0 => armed.countdown = count,
            Arm::After(count) => armed.countdown = count.min(armed.countdown),
            _ => armed.countdown = 1,
        }
        Ok(())
    }

    #[inline]
    pub(crate) fn report_notified(&mut self, mut report: impl FnMut(Cq)) {
        while let Some(slot) = self.notified.pop() {
            if let Some(Some(queue)) = self.queues.get(slot) {
                report(queue.handle);
            }
        }
    }

    #[inline]
    pub(crate) const fn has_notified(&self) -> bool {
        !self.notified.is_empty()
    }

    #[inline]
    pub(crate) fn poll(&mut self, cq: Cq, into: &mut [WorkCompletion]) -> Result<usize> {
        let queue = self.queues.get_mut(cq.index()).and_then(Option::as_mut).ok_or(STALE)?;
        if queue.overflowed && queue.entries.is_empty() {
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
