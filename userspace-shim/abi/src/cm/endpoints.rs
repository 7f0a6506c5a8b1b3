//! The synchronous calls that do several steps at once.

use std::ffi::c_int;
use std::ptr;

use super::{events, id, queues, resolve};
use crate::convert::socket::from_c;
use crate::entry::{Minus, Out, Pointer, Void, entries, run};
use crate::failure::{Result, given, valid};
use crate::ffi::*;
use crate::field::field;
use crate::process::lock;
use crate::records::cm::{IdPtr, Stage};

/// # Safety
///
/// That of `rdma_create_ep`.
unsafe fn prepare(
    id: IdPtr,
    info: &rdma_addrinfo,
    pd: *mut ibv_pd,
    mut init: Option<&mut ibv_qp_init_attr>,
) -> Result<()> {
    // SAFETY: the caller vouches for them.
    let (source, peer) = unsafe { (from_c(info.ai_src_addr)?, from_c(info.ai_dst_addr)?) };
    if let Some(init) = &mut init {
        init.qp_type = info.ai_qp_type;
    }
    if info.ai_flags & RAI_PASSIVE != 0 {
        let mut state = lock();
        let listener = state.cm.id(id)?;
        field!(listener, pd).set(pd);
        listener.qp_template = init.copied();
        return resolve::bind(&mut state, id, given(source, "ai_src_addr")?);
    }
    resolve::resolve_address(id, source, given(peer, "ai_dst_addr")?)?;
    resolve::resolve_route(id)?;
    // SAFETY: the caller vouches for the objects.
    init.map_or(Ok(()), |init| unsafe { queues::create_qp(id, pd, init) })
}

entries! {
    fn rdma_create_ep(
        into: Out<'_, IdPtr>,
        info: Option<&rdma_addrinfo>,
        pd: *mut ibv_pd,
        init: Option<&mut ibv_qp_init_attr>,
    ) -> Minus {
        let (into, info) = (given(into, "id")?, given(info, "res")?);
        let id = lock().cm.create(ptr::null_mut(), ptr::null_mut(), info.ai_port_space)?.pointer;
        // SAFETY: the contract.
        unsafe { prepare(id, info, pd, init) }.or_else(|failure| id::destroy(id).and(Err(failure)))?;
        into.write(id);
        Ok(())
    }

    fn rdma_destroy_ep(id: IdPtr) -> Void {
        queues::destroy_qp(id)?;
        queues::destroy_srq(id)?;
        id::destroy(id)
    }
}

/// Programs cancel a thread that waits here, so the wait is outside [`run`].
#[unsafe(export_name = "bareverbs_rdma_get_request")]
unsafe extern "C-unwind" fn rdma_get_request(listener: IdPtr, into: *mut IdPtr) -> c_int {
    let channel = run::<Pointer<rdma_event_channel>>("rdma_get_request", || {
        valid(!into.is_null(), "id is NULL")?;
        let mut state = lock();
        let id = state.cm.id(listener)?;
        let is_ready = id.is_synchronous && id.stage == Stage::Listening;
        valid(is_ready, "listen is not a synchronous id that listens").map(|()| id.channel())
    });
    let mut request = ptr::null_mut();
    // SAFETY: there is room for the pointer.
    if channel.is_null() || unsafe { events::rdma_get_cm_event(channel, &mut request) } != 0 {
        return -1;
    }
    run::<Minus>("rdma_get_request", || {
        // SAFETY: it lives until it is acknowledged.
        let id = unsafe { (*request).id };
        let (pd, template) =
            lock().cm.id(listener).map(|it| (field!(it, pd).get(), it.qp_template))?;
        lock().cm.id(id).map(|id| field!(id, event).set(request))?;
        if let Some(mut init) = template {
            // SAFETY: the contract of `rdma_create_ep`, which was given these.
            let created = unsafe { queues::create_qp(id, pd, &mut init) };
            created.or_else(|failure| id::destroy(id).and(Err(failure)))?;
        }
        // SAFETY: the contract.
        unsafe { into.write(id) };
        Ok(())
    })
}
