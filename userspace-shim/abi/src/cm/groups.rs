//! Joining and leaving multicast groups.

use std::ffi::c_void;

use libc::sockaddr;

use super::events::finish;
use crate::convert::socket::from_c;
use crate::entry::{Minus, entries};
use crate::failure::{Failure, Result, given, valid};
use crate::ffi::*;
use crate::process::lock;
use crate::records::cm::{Group, IdPtr, news};
use crate::state::State;
use crate::verbs::pair::QpObject;

/// # Safety
///
/// That of `rdma_join_multicast`.
unsafe fn join(
    pointer: IdPtr,
    group: *const sockaddr,
    context: *mut c_void,
    receives: bool,
) -> Result<()> {
    let mut state = lock();
    let State { adapter, cm, .. } = &mut *state;
    let id = cm.id(pointer)?;
    // SAFETY: the caller vouches for the address, and the identifier's QP is null or alive.
    let (address, qp) =
        unsafe { (given(from_c(group)?, "addr")?.ip(), QpObject::at(id.qp(), "qp").ok()) };
    valid(id.is_datagram(), "only RDMA_PS_UDP has groups")?;
    valid(!id.verbs().is_null(), "the id is not bound to the device")?;
    if id.groups.iter().any(|group| group.address == address) {
        return Err(Failure::new(libc::EADDRINUSE, "the id has joined that group"));
    }
    let params = id.params.with_local(id.local.map(|local| (local.ip(), 0).into()));
    let endpoint = adapter.open()?.join_multicast(
        qp.filter(|_| receives).map(|qp| qp.handle),
        address,
        &params,
    )?;
    id.groups.push(Group { address, endpoint, context, is_reported: false });
    news::note();
    drop(state);
    log::info!("joined {address}");
    finish(pointer)
}

entries! {
    fn rdma_join_multicast(id: IdPtr, group: *const sockaddr, context: *mut c_void) -> Minus {
        // SAFETY: the contract.
        unsafe { join(id, group, context, true) }
    }

    fn rdma_join_multicast_ex(id: IdPtr, attr: Option<&rdma_cm_join_mc_attr_ex>, context: *mut c_void) -> Minus {
        let attr = given(attr, "mc_join_attr")?;
        let both = RDMA_CM_JOIN_MC_ATTR_ADDRESS | RDMA_CM_JOIN_MC_ATTR_JOIN_FLAGS;
        valid(attr.comp_mask == both, "comp_mask must name the address and the flags")?;
        valid(attr.join_flags <= RDMA_MC_JOIN_FLAG_SENDONLY_FULLMEMBER, "join_flags is unknown")?;
        // SAFETY: the contract.
        unsafe { join(id, attr.addr, context, attr.join_flags != RDMA_MC_JOIN_FLAG_SENDONLY_FULLMEMBER) }
    }

    fn rdma_leave_multicast(id: IdPtr, group: *const sockaddr) -> Minus {
        // SAFETY: the contract.
        let (address, mut state) = (given(unsafe { from_c(group) }?, "addr")?.ip(), lock());
        let left = state.cm.id(id)?.groups.extract_if(.., |group| group.address == address).next();
        let left = left.ok_or_else(|| Failure::new(libc::EADDRNOTAVAIL, "the id has not joined that group"))?;
        // Its event has a context, which the program may free now.
        let channel = state.cm.id(id)?.channel();
        if let Some(events) = state.cm.channels.get_mut(&channel) {
            events.remove(|event| event.owner == id && event.group == Some(address));
        }
        Ok(state.device()?.destroy_endpoint(left.endpoint)?)
    }
}
