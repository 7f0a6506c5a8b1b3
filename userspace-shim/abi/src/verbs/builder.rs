//! The `ibv_wr_*` calls of extended QPs, which build a batch and post it at the end.

use bareverbs::provider::Object;
use bareverbs::raw::{Operation, SendRequest, Sge};
use bareverbs::{Lkey, QpType, Rkey};
use bareverbs_shim::AnyDevice;

use super::address::{AhObject, datagram};
use super::batch::Batch;
use super::pair::QpObject;
use super::window::{MwObject, bind};
use crate::convert::work::{remote, send_flags};
use crate::entry::{Errno, Void, array, entries, slot};
use crate::failure::{Failure, Result, given, valid};
use crate::ffi::*;
use crate::field::field;
use crate::process::lock;
use crate::turn::Turn;

/// The adapter posts the requests before one that it refuses, and a batch must go whole or not at all.
/// So this looks for its reasons first.
fn check(device: &mut AnyDevice, qp: bareverbs::Qp, requests: &[SendRequest<'_>]) -> Result<()> {
    device.raw().check_send(qp, requests).map_err(|refused| refused.error())?;
    let [_, _, queued, ..] = device.provider_data(Object::Qp(qp))?;
    let depth = device.qp_config(qp)?.sizes().send_depth();
    if queued + requests.len() as u64 > depth.into() {
        return Err(Failure::new(libc::ENOMEM, "the send queue has no room for the batch"));
    }
    Ok(())
}

/// The `send_ops_flags` that a QP of this type can have.
pub(super) const fn operations(qp_type: QpType) -> u64 {
    let ud = IBV_QP_EX_WITH_SEND | IBV_QP_EX_WITH_SEND_WITH_IMM;
    let writes = IBV_QP_EX_WITH_RDMA_WRITE | IBV_QP_EX_WITH_RDMA_WRITE_WITH_IMM;
    let uc = ud | writes | IBV_QP_EX_WITH_BIND_MW | IBV_QP_EX_WITH_LOCAL_INV;
    let atomics = IBV_QP_EX_WITH_ATOMIC_CMP_AND_SWP | IBV_QP_EX_WITH_ATOMIC_FETCH_AND_ADD;
    let answered = atomics | IBV_QP_EX_WITH_ATOMIC_WRITE | IBV_QP_EX_WITH_RDMA_READ;
    match qp_type {
        QpType::Rc => uc | answered | IBV_QP_EX_WITH_SEND_WITH_INV,
        QpType::Uc => uc,
        _ => ud,
    }
}

pub(super) fn table() -> ibv_qp_ex {
    ibv_qp_ex {
        wr_atomic_cmp_swp: slot!(ibv_wr_atomic_cmp_swp),
        wr_atomic_fetch_add: slot!(ibv_wr_atomic_fetch_add),
        wr_bind_mw: slot!(ibv_wr_bind_mw),
        wr_local_inv: slot!(ibv_wr_local_inv),
        wr_rdma_read: slot!(ibv_wr_rdma_read),
        wr_rdma_write: slot!(ibv_wr_rdma_write),
        wr_rdma_write_imm: slot!(ibv_wr_rdma_write_imm),
        wr_send: slot!(ibv_wr_send),
        wr_send_imm: slot!(ibv_wr_send_imm),
        wr_send_inv: slot!(ibv_wr_send_inv),
        wr_send_tso: slot!(ibv_wr_lacking),
        wr_set_ud_addr: slot!(ibv_wr_set_ud_addr),
        wr_set_xrc_srqn: slot!(ibv_wr_lacking),
        wr_set_inline_data: slot!(ibv_wr_set_inline_data),
        wr_set_inline_data_list: slot!(ibv_wr_set_inline_data_list),
        wr_set_sge: slot!(ibv_wr_set_sge),
        wr_set_sge_list: slot!(ibv_wr_set_sge_list),
        wr_start: slot!(ibv_wr_start),
        wr_complete: slot!(ibv_wr_complete),
        wr_abort: slot!(ibv_wr_abort),
        wr_atomic_write: slot!(ibv_wr_atomic_write),
        ..Default::default()
    }
}

type Qp<'a> = Option<&'a QpObject>;

fn batch_of(qp: Qp<'_>) -> Result<&Turn<Batch>> {
    given(qp, "qp")?.batch.as_ref().ok_or_else(|| Failure::invalid("the QP is not an extended one"))
}

fn edit(qp: Qp<'_>, change: impl FnOnce(&mut Batch) -> Result<()>) -> Result<()> {
    batch_of(qp)?.with(|batch| {
        if batch.failure.is_none() {
            batch.failure = change(batch).err();
        }
    });
    Ok(())
}

fn add(qp: Qp<'_>, operation: Result<Operation>, immediate: Option<Be32>) -> Result<()> {
    let object = given(qp, "qp")?;
    let (wr_id, flags) = (field!(object, wr_id).get(), field!(object, wr_flags).get());
    edit(qp, |batch| {
        let (operation, flags, immediate) =
            (operation?, send_flags(flags)?, immediate.map(u32::from_be));
        batch.push(wr_id, flags, operation, immediate);
        Ok(())
    })
}

entries! {
    fn ibv_wr_complete(qp: Qp<'_>) -> Errno {
        let (handle, turn) = (given(qp, "qp")?.handle, batch_of(qp)?);
        let outcome = turn.with(|batch| {
            batch.failure.take().map_or(Ok(()), Err)?;
            let requests = Vec::from_iter(batch.requests());
            let mut state = lock();
            let device = state.device()?;
            if requests.len() > 1 {
                check(device, handle, &requests)?;
            }
            // SAFETY: the contract.
            Ok(unsafe { device.raw().post_send(handle, &requests) }.map_err(|it| it.error())?)
        });
        turn.with(Batch::clear);
        turn.end();
        outcome
    }
}

entries! {
    via run_in_memory;

    fn ibv_wr_start(qp: Qp<'_>) -> Void {
        batch_of(qp).map(Turn::take)
    }

    fn ibv_wr_abort(qp: Qp<'_>) -> Void {
        batch_of(qp)?.with(Batch::clear);
        batch_of(qp).map(Turn::end)
    }

    fn ibv_wr_send(qp: Qp<'_>) -> Void {
        add(qp, Ok(Operation::Send), None)
    }

    fn ibv_wr_send_imm(qp: Qp<'_>, immediate: Be32) -> Void {
        add(qp, Ok(Operation::Send), Some(immediate))
    }

    fn ibv_wr_send_inv(qp: Qp<'_>, rkey: u32) -> Void {
        add(qp, Ok(Operation::SendInvalidate(Rkey::new(rkey))), None)
    }

    fn ibv_wr_rdma_write(qp: Qp<'_>, rkey: u32, address: u64) -> Void {
        add(qp, Ok(Operation::Write(remote(address, rkey))), None)
    }

    fn ibv_wr_rdma_write_imm(qp: Qp<'_>, rkey: u32, address: u64, immediate: Be32) -> Void {
        add(qp, Ok(Operation::Write(remote(address, rkey))), Some(immediate))
    }

    fn ibv_wr_rdma_read(qp: Qp<'_>, rkey: u32, address: u64) -> Void {
        add(qp, Ok(Operation::Read(remote(address, rkey))), None)
    }

    fn ibv_wr_atomic_cmp_swp(qp: Qp<'_>, rkey: u32, address: u64, expected: u64, new: u64) -> Void {
        add(qp, Ok(Operation::CompareSwap { at: remote(address, rkey), expected, new }), None)
    }

    fn ibv_wr_atomic_fetch_add(qp: Qp<'_>, rkey: u32, address: u64, addend: u64) -> Void {
        add(qp, Ok(Operation::FetchAdd { at: remote(address, rkey), add: addend }), None)
    }

    fn ibv_wr_atomic_write(qp: Qp<'_>, rkey: u32, address: u64, bytes: Option<&[u8; 8]>) -> Void {
        let value = given(bytes, "atomic_wr").map(|bytes| u64::from_ne_bytes(*bytes));
        add(qp, value.map(|value| Operation::AtomicWrite { at: remote(address, rkey), value }), None)
    }

    fn ibv_wr_local_inv(qp: Qp<'_>, rkey: u32) -> Void {
        add(qp, Ok(Operation::Invalidate(Rkey::new(rkey))), None)
    }

    fn ibv_wr_bind_mw(qp: Qp<'_>, window: Option<&MwObject>, rkey: u32, info: Option<&ibv_mw_bind_info>) -> Void {
        // SAFETY: the contract.
        let binding = || unsafe { bind(given(window, "mw")?, rkey, given(info, "bind_info")?) };
        add(qp, binding(), None)
    }

    fn ibv_wr_lacking(qp: Qp<'_>) -> Void {
        edit(qp, |_| Err(Failure::unsupported("TSO and XRC")))
    }

    fn ibv_wr_set_ud_addr(qp: Qp<'_>, ah: Option<&AhObject>, qpn: u32, qkey: u32) -> Void {
        edit(qp, |batch| {
            let draft = batch.last()?;
            valid(draft.operation == Operation::Send, "only a send can have a UD address")?;
            draft.operation = datagram(given(ah, "ah")?, qpn, qkey);
            Ok(())
        })
    }

    fn ibv_wr_set_sge(qp: Qp<'_>, lkey: u32, address: u64, length: u32) -> Void {
        edit(qp, |batch| batch.set_segments(&[Sge::new(address, length, Lkey::new(lkey))]))
    }

    fn ibv_wr_set_sge_list(qp: Qp<'_>, count: usize, list: *const Sge) -> Void {
        // SAFETY: the contract.
        edit(qp, |batch| batch.set_segments(unsafe { array(list, count, "sg_list") }?))
    }

    fn ibv_wr_set_inline_data(qp: Qp<'_>, addr: *mut std::ffi::c_void, length: usize) -> Void {
        // SAFETY: the contract.
        edit(qp, |batch| unsafe { batch.set_inline(&[ibv_data_buf { addr, length }]) })
    }

    fn ibv_wr_set_inline_data_list(qp: Qp<'_>, count: usize, list: *const ibv_data_buf) -> Void {
        // SAFETY: the contract.
        edit(qp, |batch| unsafe { batch.set_inline(array(list, count, "buf_list")?) })
    }
}
