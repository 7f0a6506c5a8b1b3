//! Completion queues.

use std::ffi::c_int;
use std::ptr::{self, NonNull};
use std::sync::atomic::Ordering;

use bareverbs::provider::Notice;
use bareverbs::{Cq, Error, Result, Status, WorkCompletion};

use super::errno::{check, created};
use super::ffi::*;
use super::objects::{Armed, CqRecord, MARKERS};
use super::paths::Paths;
use super::sent::{POLL_BURST, all_sent};
use super::state::RdmaCore;
use super::work::completion;

fn entries(depth: u32) -> c_int {
    depth.saturating_add(MARKERS).try_into().unwrap_or(c_int::MAX)
}

impl RdmaCore {
    pub(super) fn add_cq(&mut self, cq: Cq, depth: u32) -> Result<()> {
        let (create, index) =
            (self.context.verbs.ibv_create_cq, ptr::without_provenance_mut(cq.index()));
        // SAFETY: the context and the channel are open.
        let raw = unsafe {
            create(self.context.as_ptr(), entries(depth), index, self.channel.as_ptr(), 0)
        };
        let record = CqRecord {
            raw: created(raw, "cq")?,
            handle: cq,
            taken: Default::default(),
            armed: Armed::No,
            has_overflowed: Default::default(),
            is_in_lane: false,
        };
        self.paths.cqs.insert(cq.index(), record);
        Ok(())
    }

    pub(super) fn set_cq_depth(&mut self, cq: Cq, depth: u32) -> Result<()> {
        if self.collect(cq)? > depth as usize {
            return Err(Error::new(
                Status::BufferOverflow,
                "the CQ has more completions than that",
            ));
        }
        let raw = self.paths.cqs.get(cq.index())?.raw.as_ptr();
        // SAFETY: the CQ is alive.
        check(unsafe { (self.context.verbs.ibv_resize_cq)(raw, entries(depth)) }, "depth")
    }

    pub(super) fn remove_cq(&mut self, cq: Cq) -> Result<()> {
        let raw = self.paths.cqs.get(cq.index())?.raw;
        // SAFETY: the CQ is alive, and is forgotten next.
        unsafe { self.destroy(self.context.verbs.ibv_destroy_cq, raw, "cq") }?;
        self.paths.cqs.remove(cq.index());
        self.events.forget(|notice| match notice {
            Notice::Object(kind) => kind.cq() == Some(cq),
            _ => notice == Notice::Completion(cq),
        });
        Ok(())
    }

    /// Moves a CQ's completions to where the next poll finds them, and says how many are there.
    pub(super) fn collect(&mut self, cq: Cq) -> Result<usize> {
        let count = self.paths.collect_but(cq, |_| false);
        self.resolve_doubts();
        count
    }
}

impl Paths {
    /// Mostly one call to the driver does, and what it gives goes straight to the caller.
    #[inline(always)]
    pub(super) fn next_completions(
        &mut self,
        cq: Cq,
        into: &mut [WorkCompletion],
    ) -> Result<usize> {
        let record = self.cqs.get(cq.index())?;
        if into.len() > POLL_BURST
            || !record.taken.is_empty()
            || self.windows.has_pending()
            || record.has_overflowed.load(Ordering::Relaxed)
        {
            return self.gather(cq, into);
        }
        let count = self.poll_driver(record.raw, into.len())?;
        let into = &mut into[..count];
        if count == 0 || self.qp_contexts.is_empty() && all_sent(into, &self.polled) {
            return Ok(count);
        }
        Ok(self.translate_polled(into))
    }

    /// The way for any case.
    #[inline(never)]
    fn gather(&mut self, cq: Cq, into: &mut [WorkCompletion]) -> Result<usize> {
        let record = self.cqs.get_mut(cq.index())?;
        let mut count = 0;
        if !record.taken.is_empty() {
            count = record.taken.len().min(into.len());
            into.iter_mut().zip(record.taken.drain(..count)).for_each(|(slot, done)| *slot = done);
        }
        let (raw, has_overflowed) = (record.raw, record.has_overflowed.load(Ordering::Relaxed));
        match self.take_completions(raw, &mut into[count..]) {
            Ok(0) if count == 0 && has_overflowed && !into.is_empty() => {
                Err(Error::new(Status::BufferOverflow, "the CQ has overflowed"))
            }
            Ok(taken) => Ok(count + taken),
            Err(_) if count > 0 => Ok(count),
            Err(error) => Err(error),
        }
    }

    /// Moves a CQ's completions to where the next poll finds them, and says how many are there.
    /// Those that `is_ours` picks are dropped.
    pub(super) fn collect_but(
        &mut self,
        cq: Cq,
        mut is_ours: impl FnMut(&WorkCompletion) -> bool,
    ) -> Result<usize> {
        let raw = self.cqs.get(cq.index())?.raw;
        let mut burst = [WorkCompletion::ZERO; POLL_BURST];
        loop {
            let count = self.take_completions(raw, &mut burst)?;
            let taken = &mut self.cqs.get_mut(cq.index())?.taken;
            taken.extend(burst[..count].iter().filter(|done| !is_ours(done)));
            if count < POLL_BURST {
                return Ok(taken.len());
            }
        }
    }

    /// Fills `into` from the device, as far as that has completions.
    #[inline]
    fn take_completions(
        &mut self,
        cq: NonNull<ibv_cq>,
        into: &mut [WorkCompletion],
    ) -> Result<usize> {
        let mut count = 0;
        while count < into.len() {
            let room = (into.len() - count).min(POLL_BURST);
            let polled = match self.poll_driver(cq, room) {
                Err(_) if count > 0 => break,
                polled => polled?,
            };
            if polled > 0 {
                count += self.translate_polled(&mut into[count..][..polled]);
            }
            if polled < room {
                break;
            }
        }
        Ok(count)
    }

    /// Has the driver put up to `room` completions in `polled`, and says how many it has.
    #[inline(always)]
    fn poll_driver(&mut self, cq: NonNull<ibv_cq>, room: usize) -> Result<usize> {
        let room = room.min(POLL_BURST);
        let entries = c_int::try_from(room).unwrap_or(0);
        // SAFETY: the CQ is alive, and `polled` holds a whole burst.
        let count = unsafe { (self.ops.poll_cq)(cq.as_ptr(), entries, self.polled.as_mut_ptr()) };
        // A failure is negative.
        let count = Some(count.cast_unsigned() as usize).filter(|&count| count <= room);
        count.ok_or(Error::new(Status::InternalError, "the driver cannot read the CQ"))
    }

    /// Translates as many of `polled` as `into` holds, and says how many of them the caller gets.
    #[inline(never)]
    fn translate_polled(&mut self, into: &mut [WorkCompletion]) -> usize {
        let mut count = 0;
        for c in self.polled.iter_mut().take(into.len()) {
            // Soft-RoCE hands over the kernel's flag, which has another meaning in libibverbs.
            if c.wc_flags & IBV_WC_IP_CSUM_OK != 0 && self.is_soft_roce {
                c.wc_flags |= IBV_WC_WITH_INV;
            }
            into[count] = completion(c, self.qp_contexts.get(c.qp_num));
            count += usize::from(self.windows.observe(&mut into[count]));
        }
        count
    }
}
