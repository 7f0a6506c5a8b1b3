//! Listing and opening the device.

use std::ffi::{c_char, c_int};
use std::mem::offset_of;
use std::ptr;
use std::sync::LazyLock;

use bareverbs::Lid;
use bareverbs_shim::SOFTWARE_ADAPTER;

use super::pair::QpObject;
use super::{cq, device_memory, domain, extended_cq, memory, post, qp, query, window};
use crate::entry::{Errno, Minus, Number, Out, Plain, Pointer, Void, c_text, entries, slot};
use crate::failure::{Failure, Result, valid};
use crate::ffi::*;
use crate::mailbox::Mailbox;
use crate::process::lock;
use crate::records::verbs::Resource;
use crate::state::State;

struct TheDevice(ibv_device);

// SAFETY: nothing writes to it, and its pointers are null.
unsafe impl Sync for TheDevice {}
// SAFETY: as above.
unsafe impl Send for TheDevice {}

static DEVICE: LazyLock<TheDevice> = LazyLock::new(|| {
    TheDevice(ibv_device {
        node_type: IBV_NODE_CA,
        transport_type: IBV_TRANSPORT_IB,
        name: c_text(SOFTWARE_ADAPTER),
        dev_name: c_text(SOFTWARE_ADAPTER),
        ..Default::default()
    })
});

fn the_device() -> *mut ibv_device {
    ptr::from_ref(&DEVICE.0).cast_mut()
}

fn check_device(device: *mut ibv_device) -> Result<()> {
    valid(device == the_device(), "device is not from ibv_get_device_list")
}

/// A list of one, as the libraries return them.
pub(crate) fn list_of<T>(only: *mut T, count: Out<'_, c_int>) -> *mut *mut T {
    if let Some(count) = count {
        count.write(1);
    }
    Box::into_raw(Box::new([only, ptr::null_mut()])).cast()
}

/// # Safety
///
/// `list` is null or from [`list_of`].
pub(crate) unsafe fn free_list<T>(list: *mut *mut T) {
    if !list.is_null() {
        // SAFETY: the caller vouches for it.
        drop(unsafe { Box::from_raw(list.cast::<[*mut T; 2]>()) });
    }
}

fn operations() -> ibv_context_ops {
    ibv_context_ops {
        alloc_mw: slot!(window::ibv_alloc_mw),
        bind_mw: slot!(window::ibv_bind_mw),
        dealloc_mw: slot!(window::ibv_dealloc_mw),
        poll_cq: slot!(cq::ibv_poll_cq),
        req_notify_cq: slot!(cq::ibv_req_notify_cq),
        post_srq_recv: slot!(post::ibv_post_srq_recv),
        post_send: slot!(post::ibv_post_send),
        post_recv: slot!(post::ibv_post_recv),
        ..Default::default()
    }
}

/// The header's inline functions fail with `EOPNOTSUPP` for the entries that are left null.
pub(crate) fn open(state: &mut State) -> Result<*mut ibv_context> {
    state.adapter.describe()?;
    let events = Mailbox::new()?;
    let whole = Box::into_raw(Box::new(verbs_context {
        query_port: slot!(query::query_port),
        advise_mr: slot!(memory::ibv_advise_mr),
        reg_dm_mr: slot!(device_memory::ibv_reg_dm_mr),
        alloc_dm: slot!(device_memory::ibv_alloc_dm),
        free_dm: slot!(device_memory::ibv_free_dm),
        alloc_parent_domain: slot!(domain::ibv_alloc_parent_domain),
        dealloc_td: slot!(domain::ibv_dealloc_td),
        alloc_td: slot!(domain::ibv_alloc_td),
        create_cq_ex: slot!(extended_cq::ibv_create_cq_ex),
        query_device_ex: slot!(query::ibv_query_device_ex),
        create_qp_ex: slot!(qp::ibv_create_qp_ex),
        sz: size_of::<verbs_context>(),
        context: ibv_context {
            device: the_device(),
            ops: operations(),
            // Programs duplicate it for `ibv_import_device`, and expect any refusal from that.
            cmd_fd: events.fd(),
            async_fd: events.fd(),
            num_comp_vectors: cq::VECTORS.into(),
            // This says that the rest of the `verbs_context` is there.
            abi_compat: ptr::without_provenance_mut(usize::MAX),
            ..Default::default()
        },
        ..Default::default()
    }));
    let context = whole.wrapping_byte_add(offset_of!(verbs_context, context)).cast();
    state.verbs.contexts.insert(context, events);
    Ok(context)
}

/// Ends the objects that a context still has, as Linux does. The program's structs stay allocated.
fn destroy_objects(state: &mut State, context: *mut ibv_context) -> Result<()> {
    let left = state.verbs.records.extract_if(.., |_, record| record.context == context);
    for (what, record) in Vec::from_iter(left) {
        if let Resource::Qp(handle) = what {
            state.release_qp(handle);
            // SAFETY: it had a record, so it lives.
            for (group, lid) in unsafe { QpObject::at(record.object, "qp") }?.groups.take() {
                // The connection manager may have detached it already.
                let _ = state.device()?.detach_multicast(handle, group, Lid::new(lid));
            }
        }
        if let Err(error) = state.destroy(what) {
            log::warn!("ibv_close_device: another context still uses {what:?}: {error}");
        }
    }
    Ok(())
}

entries! {
    fn ibv_get_device_list(count: Out<'_, c_int>) -> Pointer<*mut ibv_device> {
        Ok(list_of(the_device(), count))
    }

    fn ibv_free_device_list(list: *mut *mut ibv_device) -> Void {
        // SAFETY: the contract.
        unsafe { free_list(list) };
        Ok(())
    }

    fn ibv_get_device_name(device: *mut ibv_device) -> Plain<*const c_char> {
        check_device(device).map(|()| DEVICE.0.name.as_ptr())
    }

    fn ibv_get_device_guid(device: *mut ibv_device) -> Plain<Be64> {
        check_device(device)?;
        Ok(lock().adapter.describe()?.query_device()?.node_guid().get().to_be())
    }

    /// The index is the kernel's, and -1 says that there is none.
    fn ibv_get_device_index(device: *mut ibv_device) -> Number {
        check_device(device).map(|()| -1)
    }

    fn ibv_open_device(device: *mut ibv_device) -> Pointer<ibv_context> {
        check_device(device)?;
        open(&mut lock())
    }

    fn ibv_close_device(context: *mut ibv_context) -> Minus {
        let mut state = lock();
        if state.cm.is_shared(context) {
            // Identifiers still show it, and so will later ones.
            return Ok(());
        }
        state.verbs.contexts.remove(&context).ok_or_else(|| Failure::foreign("context"))?;
        destroy_objects(&mut state, context)?;
        state.announce();
        let whole = context.wrapping_byte_sub(offset_of!(verbs_context, context));
        // SAFETY: it was in the table, so `open` made it.
        drop(unsafe { Box::from_raw(whole.cast::<verbs_context>()) });
        Ok(())
    }

    /// The adapter uses virtual addresses, so a fork cannot take pages from under it.
    fn ibv_is_fork_initialized() -> Number {
        Ok(IBV_FORK_UNNEEDED)
    }

    fn ibv_fork_init() -> Errno {
        Ok(())
    }
}
