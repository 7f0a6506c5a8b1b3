//! Completion channels and asynchronous events.

use std::cell::RefCell;
use std::ffi::{c_int, c_uint, c_void};

use bareverbs::{Cq, EventKind};
use bareverbs_shim::AnyDevice;

use super::cq::CqObject;
use super::qp::QpObject;
use super::srq::SrqObject;
use super::tables::{Resource, Tables};
use crate::entry::{Errno, Pointer, Void, entries};
use crate::failure::{Failure, Result, given, valid};
use crate::ffi::*;
use crate::field::field;
use crate::mailbox::{Look, Mailbox, wait_for};
use crate::object::Object;
use crate::state::lock;

/// The mailbox is used only under the state's lock.
pub(crate) type ChannelObject = Object<ibv_comp_channel, RefCell<Mailbox<Cq>>>;

/// The handler of a CQ with a channel. The adapter calls it in a poll, and so under the lock.
pub(super) fn notify(channel: u64, cq: Cq) {
    let channel = std::ptr::with_exposed_provenance_mut::<c_void>(channel.try_into().unwrap_or(0));
    // SAFETY: a channel cannot be destroyed while it has a CQ.
    if let Ok(channel) = unsafe { ChannelObject::at(channel, "channel") } {
        channel.borrow_mut().push(cq);
    }
}

const fn event_type(kind: EventKind) -> Option<c_uint> {
    Some(match kind {
        EventKind::DeviceFatal(_) | EventKind::DeviceRemoved => IBV_EVENT_DEVICE_FATAL,
        EventKind::PortActive(_) => IBV_EVENT_PORT_ACTIVE,
        EventKind::PortError(_) => IBV_EVENT_PORT_ERR,
        EventKind::PkeyChange(_) => IBV_EVENT_PKEY_CHANGE,
        EventKind::CqError(_) => IBV_EVENT_CQ_ERR,
        EventKind::QpFatal(_) => IBV_EVENT_QP_FATAL,
        EventKind::QpRequestError(_) => IBV_EVENT_QP_REQ_ERR,
        EventKind::QpAccessError(_) => IBV_EVENT_QP_ACCESS_ERR,
        EventKind::CommEstablished(_) => IBV_EVENT_COMM_EST,
        EventKind::SendQueueDrained(_) => IBV_EVENT_SQ_DRAINED,
        EventKind::PathMigrated(_) => IBV_EVENT_PATH_MIG,
        EventKind::PathMigrationError(_) => IBV_EVENT_PATH_MIG_ERR,
        EventKind::LastWqeReached(_) => IBV_EVENT_QP_LAST_WQE_REACHED,
        EventKind::SrqError(_) => IBV_EVENT_SRQ_ERR,
        EventKind::SrqLimitReached(_) => IBV_EVENT_SRQ_LIMIT_REACHED,
        // The only change of GIDs is the opening of the adapter, and RoCE has no subnet manager.
        _ => return None,
    })
}

impl Tables {
    /// Gives an object's events to its context, and the port's to every context.
    pub(crate) fn deliver(&mut self, device: &mut AnyDevice) {
        while let Some(event) = device.next_event() {
            let kind = event.kind();
            device.ack_event(event);
            log::debug!("event: {kind:?}");
            let Some(event_type) = event_type(kind) else { continue };
            let queue = kind.cq().map(Resource::Cq).or(kind.srq().map(Resource::Srq));
            let about = kind.qp().map(Resource::Qp).or(queue);
            let mut event = ibv_async_event { event_type, ..Default::default() };
            if about.is_none() {
                event.element.port_num = 1;
                self.contexts.values_mut().for_each(|events| events.push((event, None)));
            } else if let Some(record) = about.and_then(|what| self.records.get(&what))
                && let Some(events) = self.contexts.get_mut(&record.context)
            {
                event.element.qp = record.object.cast();
                events.push((event, about));
            }
        }
    }
}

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

pub(crate) fn create_channel(context: *mut ibv_context) -> Result<*mut ibv_comp_channel> {
    valid(!context.is_null(), "context is NULL")?;
    let events = Mailbox::new()?;
    let c = ibv_comp_channel { context, fd: events.fd(), refcnt: 0 };
    let channel = ChannelObject::leak(c, events.into());
    lock().verbs.channels.insert(channel);
    Ok(channel)
}

entries! {
    fn ibv_create_comp_channel(context: *mut ibv_context) -> Pointer<ibv_comp_channel> {
        create_channel(context)
    }

    fn ibv_destroy_comp_channel(channel: *mut ibv_comp_channel) -> Errno {
        let mut state = lock();
        // SAFETY: the contract.
        let object = unsafe { ChannelObject::at(channel, "channel") }?;
        if field!(object, refcnt).get() > 0 {
            return Err(Failure::new(libc::EBUSY, "a CQ still has the channel"));
        }
        state.verbs.channels.remove(&channel);
        // SAFETY: the program has given it up.
        unsafe { ChannelObject::free(channel) };
        Ok(())
    }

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
