//! Posting lists of work requests.

use std::ffi::c_int;
use std::ptr;

use bareverbs::raw::{Operation, Payload, RecvRequest, SendRequest, Sge};
use bareverbs::{QpType, Rkey};
use bareverbs_shim::AnyDevice;

use super::address::{AhObject, datagram};
use super::pair::QpObject;
use super::srq::SrqObject;
use super::window::{MwObject, bind};
use crate::convert::work::{MAX_INLINE, remote, send_flags};
use crate::entry::{Errno, Out, array, entries};
use crate::failure::{Failure, Result, fit, given, valid};
use crate::ffi::*;
use crate::field::field;
use crate::lock::Locked;
use crate::process::{lock, lock_to_receive, watch};

/// Whether the request's segments count, and whether `IBV_SEND_INLINE` does.
const fn payload_of(operation: &Operation) -> (bool, bool) {
    match operation {
        Operation::Bind(_) | Operation::Invalidate(_) | Operation::AtomicWrite { .. } => {
            (false, false)
        }
        _ => (true, !operation.fetches()),
    }
}

/// # Safety
///
/// `list` is null or has `count` segments.
#[inline]
unsafe fn segments<'a>(list: *const ibv_sge, count: c_int) -> Result<&'a [Sge]> {
    const { assert!(size_of::<Sge>() == size_of::<ibv_sge>()) };
    // SAFETY: the caller vouches for it, and `Sge` has the layout of `ibv_sge`.
    unsafe { array(list.cast(), fit(count, "num_sge")?, "sg_list") }
}

/// # Safety
///
/// The bytes that it points at can be read.
#[inline]
unsafe fn bytes_of(sge: &Sge) -> Result<&[u8]> {
    let start = ptr::with_exposed_provenance(fit(sge.address(), "addr")?);
    // SAFETY: the caller vouches for them.
    unsafe { array(start, sge.byte_len() as usize, "addr") }
}

/// Adds the bytes that segments point at to `into`, whatever their keys.
///
/// # Safety
///
/// They can be read.
unsafe fn gather(list: &[Sge], into: &mut Vec<u8>) -> Result<()> {
    list.iter().try_for_each(|sge| {
        valid(
            into.len() + sge.byte_len() as usize <= MAX_INLINE,
            "the data is longer than max_inline_data",
        )?;
        // SAFETY: the caller vouches for them.
        into.extend_from_slice(unsafe { bytes_of(sge) }?);
        Ok(())
    })
}

/// # Safety
///
/// The members that the opcode needs are set, and what they point at is alive.
#[inline]
unsafe fn operation(qp: &QpObject, wr: &ibv_send_wr) -> Result<Operation> {
    // SAFETY: each arm reads only the members of its own opcode.
    unsafe {
        let rdma = || remote(wr.wr.rdma.remote_addr, wr.wr.rdma.rkey);
        let word = || remote(wr.wr.atomic.remote_addr, wr.wr.atomic.rkey);
        Ok(match wr.opcode {
            IBV_WR_SEND | IBV_WR_SEND_WITH_IMM if qp.qp_type == QpType::Ud => {
                let to = wr.wr.ud;
                datagram(AhObject::at(to.ah, "wr.ud.ah")?, to.remote_qpn, to.remote_qkey)
            }
            IBV_WR_SEND | IBV_WR_SEND_WITH_IMM => Operation::Send,
            IBV_WR_RDMA_WRITE | IBV_WR_RDMA_WRITE_WITH_IMM => Operation::Write(rdma()),
            IBV_WR_RDMA_READ => Operation::Read(rdma()),
            IBV_WR_ATOMIC_CMP_AND_SWP => {
                let (expected, new) = (wr.wr.atomic.compare_add, wr.wr.atomic.swap);
                Operation::CompareSwap { at: word(), expected, new }
            }
            IBV_WR_ATOMIC_FETCH_AND_ADD => {
                Operation::FetchAdd { at: word(), add: wr.wr.atomic.compare_add }
            }
            IBV_WR_LOCAL_INV => Operation::Invalidate(Rkey::new(wr.imm_data)),
            IBV_WR_SEND_WITH_INV => Operation::SendInvalidate(Rkey::new(wr.imm_data)),
            IBV_WR_BIND_MW => {
                let request = wr.bind_mw.assume_init_ref();
                let window = MwObject::at(request.mw, "bind_mw.mw")?;
                valid(field!(window, r#type).get() == 2, "a type 1 window needs ibv_bind_mw")?;
                bind(window, request.rkey, &request.bind_info)?
            }
            IBV_WR_ATOMIC_WRITE => {
                let mut bytes = Vec::new();
                gather(segments(wr.sg_list, wr.num_sge)?, &mut bytes)?;
                let bytes = bytes
                    .try_into()
                    .map_err(|_| Failure::invalid("an atomic write has 8 bytes"))?;
                Operation::AtomicWrite { at: rdma(), value: u64::from_ne_bytes(bytes) }
            }
            other => {
                return Err(Failure::invalid(format!("opcode {other} is not one of this QP's")));
            }
        })
    }
}

/// # Safety
///
/// That of `ibv_post_send`.
#[inline]
unsafe fn send(device: &mut AnyDevice, qp: &QpObject, wr: &ibv_send_wr) -> Result<()> {
    let mut bytes = Vec::new();
    // SAFETY: the caller vouches for the request and its memory.
    unsafe {
        let operation = operation(qp, wr)?;
        let (has_segments, may_be_inline) = payload_of(&operation);
        let list = if has_segments { segments(wr.sg_list, wr.num_sge)? } else { &[] };
        let payload = match list {
            _ if !may_be_inline || wr.send_flags & IBV_SEND_INLINE == 0 => Payload::Segments(list),
            [only] => Payload::Inline(bytes_of(only)?),
            _ => gather(list, &mut bytes).map(|()| Payload::Inline(&bytes))?,
        };
        let has_immediate = matches!(wr.opcode, IBV_WR_SEND_WITH_IMM | IBV_WR_RDMA_WRITE_WITH_IMM);
        let request = SendRequest::new(wr.wr_id, operation, payload)
            .with_flags(send_flags(wr.send_flags)?)
            .with_immediate(has_immediate.then(|| u32::from_be(wr.imm_data)));
        Ok(device.raw().post_send(qp.handle, &[request]).map_err(|refused| refused.error())?)
    }
}

/// Posts each request of a list, and leaves the first that is refused in `bad`.
///
/// # Safety
///
/// `post` gives the next request of a valid list.
#[inline]
unsafe fn each<W>(
    mut state: Locked,
    mut next: *mut W,
    bad: Out<'_, *mut W>,
    mut post: impl FnMut(&mut AnyDevice, &W) -> Result<*mut W>,
) -> Result<()> {
    // SAFETY: the caller vouches for the list.
    while let Some(wr) = unsafe { next.as_ref() } {
        match state.device().and_then(|device| post(device, wr)) {
            Ok(after) => next = after,
            Err(failure) => {
                bad.map(|bad| bad.write(next));
                return Err(failure);
            }
        }
    }
    Ok(())
}

entries! {
    fn ibv_post_send(qp: Option<&QpObject>, first: *mut ibv_send_wr, bad: Out<'_, *mut ibv_send_wr>) -> Errno {
        watch().count_poll();
        // SAFETY: the contract.
        unsafe { each(lock(), first, bad, |device, wr| send(device, given(qp, "qp")?, wr).map(|()| wr.next)) }
    }

    fn ibv_post_recv(qp: Option<&QpObject>, first: *mut ibv_recv_wr, bad: Out<'_, *mut ibv_recv_wr>) -> Errno {
        // SAFETY: the contract.
        unsafe {
            each(lock_to_receive(), first, bad, |device, wr| {
                let request = RecvRequest::new(wr.wr_id, segments(wr.sg_list, wr.num_sge)?);
                device.raw().post_recv(given(qp, "qp")?.handle, &[request]).map_err(|it| it.error())?;
                Ok(wr.next)
            })
        }
    }

    fn ibv_post_srq_recv(
        srq: Option<&SrqObject>,
        first: *mut ibv_recv_wr,
        bad: Out<'_, *mut ibv_recv_wr>,
    ) -> Errno {
        // SAFETY: the contract.
        unsafe {
            each(lock_to_receive(), first, bad, |device, wr| {
                let request = RecvRequest::new(wr.wr_id, segments(wr.sg_list, wr.num_sge)?);
                device.raw().post_srq(given(srq, "srq")?.handle, &[request]).map_err(|it| it.error())?;
                Ok(wr.next)
            })
        }
    }
}
