//! Completion queues.

use std::ffi::{c_int, c_void};
use std::mem::MaybeUninit;

use bareverbs::{Arm, CompletionHandler, Cq, WorkCompletion};

use super::channel::{ChannelObject, notify};
use super::destroy::destroy;
use crate::convert::work::completion_to_c;
use crate::entry::{Errno, Negated, Pointer, entries};
use crate::failure::{Result, fit, given, valid};
use crate::ffi::*;
use crate::field::field;
use crate::object::Object;
use crate::process::{lock, lock_to_receive, watch};
use crate::records::verbs::Resource;
use crate::state::State;
use crate::turn::Turn;

/// Programs spread their CQs over these, and some assume that there are several. They are all alike.
pub(super) const VECTORS: u8 = 16;
/// After this many empty polls in a row, a peer that shares the core gets a turn.
const POLLS_PER_YIELD: u32 = 64;

/// An `ibv_cq_ex` starts like an `ibv_cq`, so every CQ is one.
pub(crate) type CqObject = Object<ibv_cq_ex, Queue>;

pub(crate) struct Queue {
    pub(super) handle: Cq,
    /// The completion that an extended CQ's batch has got to.
    pub(super) cursor: Turn<ibv_wc>,
}

/// `c` has the fields that the program chose.
///
/// # Safety
///
/// Its channel is null or alive.
pub(crate) unsafe fn create(mut c: ibv_cq_ex) -> Result<*mut ibv_cq_ex> {
    valid(!c.context.is_null(), "context is NULL")?;
    let mut state = lock();
    let device = state.device()?;
    let handle = device.raw().create_cq(fit(c.cqe, "cqe")?)?;
    // SAFETY: the caller vouches for it.
    if let Ok(channel) = unsafe { ChannelObject::at(c.channel, "channel") } {
        let handler = CompletionHandler::new(notify, c.channel.expose_provenance() as u64);
        device.set_cq_handler(handle, Some(handler))?;
        field!(channel, refcnt).update(|count| count + 1);
    }
    c.handle = fit(handle.index(), "handle")?;
    let object = CqObject::leak(c, Queue { handle, cursor: Turn::default() });
    Ok(state.verbs.add(Resource::Cq(handle), c.context, object))
}

pub(super) fn check_vector(vector: i64) -> Result<()> {
    valid((0..VECTORS.into()).contains(&vector), "comp_vector is not below num_comp_vectors")
}

fn take(state: &mut State, cq: Cq, into: &mut [MaybeUninit<ibv_wc>]) -> Result<usize> {
    let older = state.verbs.leftovers.take(cq, into);
    let (mut raw, mut one) = (state.device()?.raw(), [WorkCompletion::ZERO]);
    for (count, slot) in into.iter_mut().enumerate().skip(older) {
        match raw.poll_cq(cq, &mut one) {
            Ok(1) => _ = slot.write(completion_to_c(&one[0])),
            // An overflow is still there for the next call.
            Err(error) if count == 0 => return Err(error.into()),
            _ => return Ok(count),
        }
    }
    Ok(into.len())
}

/// A program that polls runs the adapter itself, and so does not wait for the progress thread to wake.
pub(super) fn poll(cq: &CqObject, into: &mut [MaybeUninit<ibv_wc>]) -> Result<usize> {
    let mut state = lock_to_receive();
    watch().count_poll();
    let mut count = take(&mut state, cq.handle, into)?;
    if count == 0 {
        state.poll();
        count = take(&mut state, cq.handle, into)?;
    }
    let empty_polls = if count == 0 { state.verbs.empty_polls + 1 } else { 0 };
    state.verbs.empty_polls = empty_polls % POLLS_PER_YIELD;
    drop(state);
    if empty_polls == POLLS_PER_YIELD {
        std::thread::yield_now();
    }
    Ok(count)
}

entries! {
    fn ibv_create_cq(
        context: *mut ibv_context,
        cqe: c_int,
        cq_context: *mut c_void,
        channel: *mut ibv_comp_channel,
        vector: c_int,
    ) -> Pointer<ibv_cq> {
        check_vector(vector.into())?;
        // SAFETY: the contract.
        unsafe { create(ibv_cq_ex { context, cqe, cq_context, channel, ..Default::default() }) }
            .map(<*mut _>::cast)
    }

    fn ibv_resize_cq(cq: Option<&CqObject>, cqe: c_int) -> Errno {
        let cq = given(cq, "cq")?;
        lock().device()?.resize_cq(cq.handle, fit(cqe, "cqe")?)?;
        field!(cq, cqe).set(cqe);
        Ok(())
    }

    fn ibv_destroy_cq(cq: *mut ibv_cq) -> Errno {
        // SAFETY: the contract.
        let object = unsafe { CqObject::at(cq, "cq") }?;
        let _state = destroy(Resource::Cq(object.handle))?;
        let channel = field!(object, channel).get();
        // SAFETY: a channel cannot be destroyed while it has a CQ.
        if let Ok(channel) = unsafe { ChannelObject::at(channel, "channel") } {
            channel.borrow_mut().remove(|about| *about == object.handle);
            field!(channel, refcnt).update(|count| count - 1);
        }
        // SAFETY: the program has given it up.
        unsafe { CqObject::free(cq) };
        Ok(())
    }

    fn ibv_poll_cq(cq: Option<&CqObject>, room: c_int, into: *mut MaybeUninit<ibv_wc>) -> Negated {
        if room == 0 {
            return Ok(0);
        }
        valid(!into.is_null(), "wc is NULL")?;
        // SAFETY: the contract.
        let into = unsafe { std::slice::from_raw_parts_mut(into, fit(room, "num_entries")?) };
        fit(poll(given(cq, "cq")?, into)?, "the count")
    }

    fn ibv_req_notify_cq(cq: Option<&CqObject>, solicited_only: c_int) -> Errno {
        watch().call_to_duty();
        let arm = if solicited_only == 0 { Arm::Next } else { Arm::Solicited };
        Ok(lock().device()?.arm_cq(given(cq, "cq")?.handle, arm)?)
    }
}
