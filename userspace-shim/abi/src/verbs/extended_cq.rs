//! Extended CQs, whose completions are read field by field.

use std::ffi::c_int;
use std::mem::MaybeUninit;

use super::cq::{CqObject, check_vector, create, poll};
use crate::entry::{Code, Plain, Pointer, Void, entries, slot};
use crate::failure::{Result, fit, given, supported, valid};
use crate::ffi::*;
use crate::field::field;

/// 0, or `ENOENT` if there is no completion. That is no failure to log.
fn advance(cq: &CqObject) -> Result<c_int> {
    let mut one = [MaybeUninit::uninit()];
    if poll(cq, &mut one)? == 0 {
        return Ok(libc::ENOENT);
    }
    // SAFETY: `poll` has filled it.
    let wc = unsafe { one[0].assume_init() };
    field!(cq, wr_id).set(wc.wr_id);
    field!(cq, status).set(wc.status);
    cq.cursor.with(|current| *current = wc);
    Ok(0)
}

macro_rules! readers {
    ($($name:ident: $ty:ty = $field:ident;)*) => {
        entries! {via run_in_memory; $(
            fn $name(cq: Option<&CqObject>) -> Plain<$ty> {
                Ok(given(cq, "cq")?.cursor.with(|wc| wc.$field.into()))
            }
        )*}

        fn with_readers() -> ibv_cq_ex {
            ibv_cq_ex { $($name: slot!($name),)* ..Default::default() }
        }
    };
}

readers! {
    read_opcode: u32 = opcode;
    read_vendor_err: u32 = vendor_err;
    read_byte_len: u32 = byte_len;
    read_imm_data: Be32 = imm_data;
    read_qp_num: u32 = qp_num;
    read_src_qp: u32 = src_qp;
    read_wc_flags: u32 = wc_flags;
    read_slid: u32 = slid;
    read_sl: u8 = sl;
    read_dlid_path_bits: u8 = dlid_path_bits;
}

entries! {
    fn ibv_create_cq_ex(context: *mut ibv_context, attr: Option<&ibv_cq_init_attr_ex>) -> Pointer<ibv_cq_ex> {
        let attr = given(attr, "cq_attr")?;
        let known = IBV_CQ_INIT_ATTR_MASK_FLAGS | IBV_CQ_INIT_ATTR_MASK_PD;
        valid(attr.comp_mask & !known == 0, "comp_mask has unknown bits")?;
        check_vector(attr.comp_vector.into())?;
        supported(attr.wc_flags & !IBV_WC_STANDARD_FLAGS == 0, "wc_flags beyond the standard ones")?;
        let flags = if attr.comp_mask & IBV_CQ_INIT_ATTR_MASK_FLAGS == 0 { 0 } else { attr.flags };
        supported(flags & !IBV_CREATE_CQ_ATTR_SINGLE_THREADED == 0, "those flags")?;
        let c = ibv_cq_ex {
            context,
            cqe: fit(attr.cqe, "cqe")?,
            cq_context: attr.cq_context,
            channel: attr.channel,
            start_poll: slot!(ibv_start_poll),
            next_poll: slot!(ibv_next_poll),
            end_poll: slot!(ibv_end_poll),
            ..with_readers()
        };
        // SAFETY: the contract.
        unsafe { create(c) }
    }

    fn ibv_start_poll(cq: Option<&CqObject>, comp_mask: Option<&u32>) -> Code {
        valid(comp_mask.is_none_or(|mask| *mask == 0), "comp_mask has unknown bits")?;
        let cq = given(cq, "cq")?;
        cq.cursor.take();
        let outcome = advance(cq);
        if !matches!(outcome, Ok(0)) {
            cq.cursor.end();
        }
        outcome
    }

    fn ibv_next_poll(cq: Option<&CqObject>) -> Code {
        advance(given(cq, "cq")?)
    }

    fn ibv_end_poll(cq: Option<&CqObject>) -> Void {
        given(cq, "cq").map(|cq| cq.cursor.end())
    }
}
