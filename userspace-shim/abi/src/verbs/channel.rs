//! Completion channels.

use std::cell::RefCell;
use std::ffi::c_void;

use bareverbs::Cq;

use crate::entry::{Errno, Pointer, entries};
use crate::failure::{Failure, Result, valid};
use crate::ffi::*;
use crate::field::field;
use crate::mailbox::Mailbox;
use crate::object::Object;
use crate::process::lock;

/// The mailbox is used only under the state's lock.
pub(super) type ChannelObject = Object<ibv_comp_channel, RefCell<Mailbox<Cq>>>;

/// The handler of a CQ with a channel. The adapter calls it in a poll, and so under the lock.
pub(super) fn notify(channel: u64, cq: Cq) {
    let channel = std::ptr::with_exposed_provenance_mut::<c_void>(channel.try_into().unwrap_or(0));
    // SAFETY: a channel cannot be destroyed while it has a CQ.
    if let Ok(channel) = unsafe { ChannelObject::at(channel, "channel") } {
        channel.borrow_mut().push(cq);
    }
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
}
