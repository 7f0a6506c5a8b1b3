//! The parts of work requests, and completions.

use std::ffi::c_uint;

use bareverbs::raw::SendFlags;
use bareverbs::{Capacity, CompletionFlags, RemoteAddr, Rkey, Status, WorkCompletion};

use crate::failure::{Failure, Result};
use crate::ffi::*;

/// No QP takes more.
pub(crate) const MAX_INLINE: usize = Capacity::host().inline_bytes() as usize;

pub(crate) fn send_flags(flags: c_uint) -> Result<SendFlags> {
    let known = u8::try_from(flags & !IBV_SEND_INLINE).ok().and_then(SendFlags::from_bits);
    known.ok_or_else(|| Failure::invalid("send_flags has a bit that this QP does not know"))
}

pub(crate) const fn remote(address: u64, rkey: u32) -> RemoteAddr {
    RemoteAddr::new(address, Rkey::new(rkey))
}

#[inline]
pub(crate) fn completion_to_c(done: &WorkCompletion) -> ibv_wc {
    if done.status() != Status::Success {
        log::debug!("request {:#x} of QP {} ended: {}", done.wr_id(), done.qpn(), done.status());
    }
    let has_key = done.flags().contains(CompletionFlags::INVALIDATED);
    ibv_wc {
        wr_id: done.wr_id(),
        status: done.status().wc_status(),
        opcode: done.opcode().code().into(),
        vendor_err: done.vendor_code().try_into().unwrap_or(u32::MAX),
        byte_len: done.byte_len(),
        imm_data: if has_key { done.invalidated().get() } else { done.immediate().to_be() },
        qp_num: done.qpn().get(),
        src_qp: done.source_qpn().get(),
        wc_flags: done.flags().bits().into(),
        pkey_index: done.pkey_index(),
        slid: done.source_lid().get(),
        sl: done.service_level(),
        dlid_path_bits: done.destination_path_bits(),
    }
}
