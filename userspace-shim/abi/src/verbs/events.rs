//! Reading and acknowledging completion events and asynchronous events.

use std::ffi::{c_int, c_uint, c_void};

use super::channel::ChannelObject;
use super::cq::CqObject;
use super::pair::QpObject;
use super::srq::SrqObject;
use crate::entry::{Void, entries};
use crate::failure::{Result, given, valid};
use crate::ffi::*;
use crate::field::field;
use crate::mailbox::{Look, wait_for};
use crate::process::lock;
use crate::records::verbs::Resource;

/// # Safety
///
/// The event is from `ibv_get_async_event`, and not yet acknowledged.
unsafe fn subject(event: &ibv_async_event) -> Result<Option<Resource>> {
    // SAFETY: the type says which member is set, and its object lives until this is done.
    unsafe {
        Ok(Some(match event.event_type {
            IBV_EVENT_CQ_ERR => Resource::Cq(CqObject::at(event.element.cq, "cq")?.handle),
            IBV_EVENT_SRQ_ERR | IBV_EVENT_SRQ_LIMIT_REACHED => {
                Resource::Srq(SrqObject::at(event.element.srq, "srq")?.handle)
            }
            IBV_EVENT_QP_FATAL..=IBV_EVENT_PATH_MIG_ERR | IBV_EVENT_QP_LAST_WQE_REACHED => {
                Resource::Qp(QpObject::at(event.element.qp, "qp")?.handle)
            }
            _ => return Ok(None),
        }))
    }
}

fn acknowledge(what: Resource, count: u32) {
    let mut state = lock();
    state.verbs.count_unacknowledged(what, -i64::from(count));
    state.announce();
}

entries! {
    /// A thread that waits to destroy the CQ may free it before this returns, so it takes no reference.
    fn ibv_ack_cq_events(cq: *mut ibv_cq, count: c_uint) -> Void {
        // SAFETY: the contract.
        let handle = unsafe { CqObject::at(cq, "cq") }?.handle;
        acknowledge(Resource::Cq(handle), count);
        Ok(())
    }

    fn ibv_ack_async_event(event: Option<&ibv_async_event>) -> Void {
        // SAFETY: the contract.
        if let Some(what) = unsafe { subject(given(event, "event")?) }? {
            acknowledge(what, 1);
        }
        Ok(())
    }
}

#[unsafe(export_name = "bareverbs_ibv_get_cq_event")]
unsafe extern "C-unwind" fn ibv_get_cq_event(
    channel: *mut ibv_comp_channel,
    cq: *mut *mut ibv_cq,
    cq_context: *mut *mut c_void,
) -> c_int {
    wait_for("ibv_get_cq_event", move || {
        valid(!cq.is_null() && !cq_context.is_null(), "cq or cq_context is NULL")?;
        let mut state = lock();
        if !state.verbs.channels.contains(&channel) {
            return Ok(Look::Gone("channel"));
        }
        // SAFETY: it is in the table, so it lives.
        let mut events = unsafe { ChannelObject::at(channel, "channel") }?.borrow_mut();
        // A CQ that went with its context has no record.
        let mut unread = std::iter::from_fn(|| events.pop().map(Resource::Cq));
        let found = unread.find_map(|what| Some((what, state.verbs.records.get(&what)?.object)));
        let Some((what, object)) = found else { return Ok(Look::Empty(events.fd())) };
        state.verbs.count_unacknowledged(what, 1);
        // SAFETY: an object has a record only while it lives.
        let queue = unsafe { CqObject::at(object, "cq") }?;
        let context = field!(queue, cq_context).get();
        // SAFETY: the contract.
        unsafe {
            cq.write(object.cast());
            cq_context.write(context);
        }
        Ok(Look::Taken)
    })
}

#[unsafe(export_name = "bareverbs_ibv_get_async_event")]
unsafe extern "C-unwind" fn ibv_get_async_event(
    context: *mut ibv_context,
    into: *mut ibv_async_event,
) -> c_int {
    wait_for("ibv_get_async_event", move || {
        valid(!into.is_null(), "event is NULL")?;
        let mut state = lock();
        let Some(events) = state.verbs.contexts.get_mut(&context) else {
            return Ok(Look::Gone("context"));
        };
        let Some((event, about)) = events.pop() else { return Ok(Look::Empty(events.fd())) };
        if let Some(what) = about {
            state.verbs.count_unacknowledged(what, 1);
        }
        // SAFETY: the contract.
        unsafe { into.write(event) };
        Ok(Look::Taken)
    })
}
