//! Making and ending identifiers, their options, and the device that they share.

use std::ffi::{c_int, c_uint, c_void};

use bareverbs::AckTimeout;

use super::events::acknowledge_own;
use crate::entry::{Minus, Out, Plain, Pointer, Void, entries};
use crate::failure::{Failure, Result, given, valid};
use crate::ffi::*;
use crate::process::{lock, lock_when};
use crate::records::cm::{ChannelPtr, IdPtr};
use crate::state::State;
use crate::verbs::{context, domain};

/// The context and the PD that all identifiers share.
pub(super) fn shared(state: &mut State) -> Result<(*mut ibv_context, *mut ibv_pd)> {
    if let Some(shared) = state.cm.shared {
        return Ok(shared);
    }
    state.device()?;
    let context = context::open(state)?;
    let pd = domain::alloc_pd(state, context)?;
    Ok(*state.cm.shared.insert((context, pd)))
}

pub(super) fn destroy(id: IdPtr) -> Result<()> {
    acknowledge_own(id)?;
    let mut state =
        lock_when(|state| state.cm.ids.get(&id).is_none_or(|id| id.unacknowledged == 0));
    let State { adapter, cm, .. } = &mut *state;
    cm.destroy(adapter.if_open().map(|device| &mut **device), id)
}

/// # Safety
///
/// `value` is null or has `len` bytes.
unsafe fn option<const N: usize>(value: *const u8, len: usize) -> Result<[u8; N]> {
    valid(len == N, "optlen is not that option's")?;
    // SAFETY: the caller vouches for it.
    given(unsafe { value.cast::<[u8; N]>().as_ref() }, "optval").copied()
}

entries! {
    fn rdma_create_id(channel: ChannelPtr, into: Out<'_, IdPtr>, context: *mut c_void, ps: c_uint) -> Minus {
        given(into, "id")?.write(lock().cm.create(channel, context, ps)?.pointer);
        Ok(())
    }

    fn rdma_destroy_id(id: IdPtr) -> Minus {
        destroy(id)
    }

    fn rdma_set_option(id: IdPtr, level: c_int, name: c_int, value: *const u8, len: usize) -> Minus {
        let mut state = lock();
        let id = state.cm.id(id)?;
        // SAFETY: the contract.
        let (byte, int) = unsafe { (option::<1>(value, len), option::<4>(value, len)) };
        match (level, name) {
            (RDMA_OPTION_ID, RDMA_OPTION_ID_TOS) => id.params = id.params.with_traffic_class(byte?[0]),
            (RDMA_OPTION_ID, RDMA_OPTION_ID_REUSEADDR) => id.reuses_address = int? != [0; 4],
            (RDMA_OPTION_ID, RDMA_OPTION_ID_AFONLY) => id.is_ipv6_only = int? != [0; 4],
            (RDMA_OPTION_ID, RDMA_OPTION_ID_ACK_TIMEOUT) => {
                let [code] = byte?;
                valid(code < 32, "the timeout is above 31")?;
                id.params = id.params.with_ack_timeout(AckTimeout::new(code));
            }
            _ => return Err(Failure::unsupported("that option")),
        }
        Ok(())
    }

    fn rdma_get_src_port(id: IdPtr) -> Plain<Be16> {
        Ok(lock().cm.id(id)?.local.map_or(0, |address| address.port().to_be()))
    }

    fn rdma_get_dst_port(id: IdPtr) -> Plain<Be16> {
        Ok(lock().cm.id(id)?.peer.map_or(0, |address| address.port().to_be()))
    }

    fn rdma_get_devices(count: Out<'_, c_int>) -> Pointer<*mut ibv_context> {
        Ok(context::list_of(shared(&mut lock())?.0, count))
    }

    fn rdma_free_devices(list: *mut *mut ibv_context) -> Void {
        // SAFETY: the contract.
        unsafe { context::free_list(list) };
        Ok(())
    }
}
