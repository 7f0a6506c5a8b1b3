//! Event channels, and reading and acknowledging their events.

use std::ffi::{CStr, c_int};
use std::ptr;

use crate::entry::{Minus, Name, Pointer, Void, entries};
use crate::failure::{Failure, Result, valid};
use crate::ffi::*;
use crate::field::field;
use crate::mailbox::{Look, wait_for};
use crate::process::{lock, lock_when};
use crate::records::cm::{ChannelPtr, Event, IdPtr};
use crate::verbs::names::name;

/// # Safety
///
/// `event` is from `rdma_get_cm_event`, and is not used again.
pub(super) unsafe fn acknowledge(event: *mut rdma_cm_event) {
    // SAFETY: the caller vouches for it.
    let (event, mut state) = (unsafe { Box::from_raw(event.cast::<Event>()) }, lock());
    if let Ok(id) = state.cm.id(event.owner) {
        id.unacknowledged = id.unacknowledged.saturating_sub(1);
    }
    state.announce();
}

/// Acknowledges the event that a synchronous call left in the identifier.
pub(super) fn acknowledge_own(id: IdPtr) -> Result<()> {
    let event = lock().cm.id(id).map(|id| field!(id, event).take())?;
    if !event.is_null() {
        // SAFETY: only events from `rdma_get_cm_event` are left there.
        unsafe { acknowledge(event) };
    }
    Ok(())
}

/// Sleeps until the channel has an event.
fn next(channel: ChannelPtr) -> Result<*mut rdma_cm_event> {
    let mut event = ptr::null_mut();
    // SAFETY: there is room for the pointer.
    match unsafe { rdma_get_cm_event(channel, &mut event) } {
        0 => Ok(event),
        _ => Err(std::io::Error::last_os_error().into()),
    }
}

/// If the identifier is synchronous, waits for its next event and gives that outcome.
pub(super) fn finish(pointer: IdPtr) -> Result<()> {
    let own = lock().cm.id(pointer).map(|id| id.is_synchronous.then_some(id.channel()))?;
    let Some(channel) = own else { return Ok(()) };
    acknowledge_own(pointer)?;
    let event = next(channel)?;
    // SAFETY: it lives until it is acknowledged.
    let (kind, status) = unsafe { ((*event).event, (*event).status) };
    let errno = if status > 0 { libc::ECONNREFUSED } else { -status };
    let why = name(NAMES, kind.cast_signed()).to_string_lossy();
    lock().cm.id(pointer).map(|id| field!(id, event).set(event))?;
    if errno == 0 { Ok(()) } else { Err(Failure::new(errno, why)) }
}

#[unsafe(export_name = "bareverbs_rdma_get_cm_event")]
pub(super) unsafe extern "C-unwind" fn rdma_get_cm_event(
    channel: ChannelPtr,
    into: *mut *mut rdma_cm_event,
) -> c_int {
    wait_for("rdma_get_cm_event", move || {
        valid(!into.is_null(), "event is NULL")?;
        let mut state = lock();
        let Some(events) = state.cm.channels.get_mut(&channel) else {
            // An event thread that has acknowledged the last event races with the program's clean-up.
            let was_here = state.cm.last_destroyed == Some(channel);
            return Ok(if was_here { Look::Destroyed } else { Look::Gone("channel") });
        };
        let Some(event) = events.pop() else { return Ok(Look::Empty(events.fd())) };
        state.cm.id(event.owner)?.unacknowledged += 1;
        // SAFETY: the contract.
        unsafe { into.write(Box::into_raw(event).cast()) };
        Ok(Look::Taken)
    })
}

const NAMES: &[&CStr] = &[
    c"RDMA_CM_EVENT_ADDR_RESOLVED",
    c"RDMA_CM_EVENT_ADDR_ERROR",
    c"RDMA_CM_EVENT_ROUTE_RESOLVED",
    c"RDMA_CM_EVENT_ROUTE_ERROR",
    c"RDMA_CM_EVENT_CONNECT_REQUEST",
    c"RDMA_CM_EVENT_CONNECT_RESPONSE",
    c"RDMA_CM_EVENT_CONNECT_ERROR",
    c"RDMA_CM_EVENT_UNREACHABLE",
    c"RDMA_CM_EVENT_REJECTED",
    c"RDMA_CM_EVENT_ESTABLISHED",
    c"RDMA_CM_EVENT_DISCONNECTED",
    c"RDMA_CM_EVENT_DEVICE_REMOVAL",
    c"RDMA_CM_EVENT_MULTICAST_JOIN",
    c"RDMA_CM_EVENT_MULTICAST_ERROR",
    c"RDMA_CM_EVENT_ADDR_CHANGE",
    c"RDMA_CM_EVENT_TIMEWAIT_EXIT",
];

entries! {
    fn rdma_create_event_channel() -> Pointer<rdma_event_channel> {
        lock().cm.create_channel()
    }

    fn rdma_destroy_event_channel(channel: ChannelPtr) -> Void {
        lock().cm.destroy_channel(channel);
        Ok(())
    }

    fn rdma_ack_cm_event(event: *mut rdma_cm_event) -> Minus {
        valid(!event.is_null(), "event is NULL")?;
        // SAFETY: the contract.
        unsafe { acknowledge(event) };
        Ok(())
    }

    fn rdma_migrate_id(pointer: IdPtr, wanted: ChannelPtr) -> Minus {
        acknowledge_own(pointer)?;
        let mut state = lock_when(|state| state.cm.ids.get(&pointer).is_none_or(|id| id.unacknowledged == 0));
        valid(!(state.cm.id(pointer)?.is_synchronous && wanted.is_null()), "the id is synchronous already")?;
        state.cm.migrate(pointer, wanted)
    }

    fn rdma_event_str(event: c_int) -> Name {
        Ok(usize::try_from(event).ok().and_then(|event| NAMES.get(event)).map_or(c"UNKNOWN EVENT", |it| it))
    }
}
