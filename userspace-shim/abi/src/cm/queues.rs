//! The QP and the SRQ of an identifier, with the CQs that the program leaves to the library.

use std::cell::Cell;
use std::mem;

use bareverbs::{Port, Qkey, QpAttr, QpState, QpType};

use crate::entry::{Minus, Void, entries};
use crate::failure::{Result, fit, given, supported, valid};
use crate::ffi::*;
use crate::field::field;
use crate::process::lock;
use crate::records::cm::{Id, IdPtr};
use crate::verbs::domain::PdObject;
use crate::verbs::pair::QpObject;
use crate::verbs::{channel, cq, qp, srq};

const SEND: usize = 0;
const RECV: usize = 1;

fn cq_fields(id: &Id, side: usize) -> (&Cell<*mut ibv_cq>, &Cell<*mut ibv_comp_channel>) {
    match side {
        SEND => (field!(*id, send_cq), field!(*id, send_cq_channel)),
        _ => (field!(*id, recv_cq), field!(*id, recv_cq_channel)),
    }
}

/// Gives one side of an identifier a CQ with a channel of its own.
fn create_cq(pointer: IdPtr, side: usize, depth: u32) -> Result<*mut ibv_cq> {
    let (context, cqe) = (lock().cm.id(pointer)?.verbs(), fit(depth.max(1), "the queue's depth")?);
    let channel = channel::create_channel(context)?;
    let c = ibv_cq_ex { context, channel, cqe, cq_context: pointer.cast(), ..Default::default() };
    // SAFETY: the channel has just been made, and nothing else has it.
    let cq =
        unsafe { cq::create(c).inspect_err(|_| _ = channel::ibv_destroy_comp_channel(channel)) }?
            .cast();
    let mut state = lock();
    let id = state.cm.id(pointer)?;
    id.owns_cq[side] = true;
    let fields = cq_fields(id, side);
    fields.0.set(cq);
    fields.1.set(channel);
    Ok(cq)
}

fn destroy_cqs(pointer: IdPtr) -> Result<()> {
    for side in [SEND, RECV] {
        let mut state = lock();
        let id = state.cm.id(pointer)?;
        if mem::take(&mut id.owns_cq[side]) {
            let (cq, channel) = cq_fields(id, side);
            let (cq, channel) = (cq.take(), channel.take());
            drop(state);
            // SAFETY: `create_cq` made them, and the identifier no longer has them.
            unsafe { (cq::ibv_destroy_cq(cq), channel::ibv_destroy_comp_channel(channel)) };
        }
    }
    Ok(())
}

/// # Safety
///
/// The objects that `init` names are alive.
unsafe fn build_qp(pointer: IdPtr, init: &mut ibv_qp_init_attr_ex) -> Result<()> {
    if init.send_cq.is_null() {
        init.send_cq = create_cq(pointer, SEND, init.cap.max_send_wr)?;
    }
    if init.recv_cq.is_null() {
        // SAFETY: the caller vouches for it.
        let shared = unsafe { srq::SrqObject::at(init.srq, "srq") }.ok();
        let shared = shared
            .map(|srq| Ok::<_, crate::failure::Failure>(lock().device()?.query_srq(srq.handle)?));
        init.recv_cq = create_cq(
            pointer,
            RECV,
            shared.transpose()?.map_or(init.cap.max_recv_wr, |it| it.depth()),
        )?;
    }
    // SAFETY: the caller vouches for the objects.
    let created = unsafe { qp::create(init) }?;
    // SAFETY: it has just been made.
    let qp = unsafe { QpObject::at(created, "qp") }?;
    let mut state = lock();
    let id = state.cm.id(pointer)?;
    field!(id, qp).set(created);
    field!(id, pd).set(init.pd);
    if init.qp_type == QpType::Ud.code().into() {
        state.device()?.start_qp(qp.handle, Port::FIRST, Qkey::DEFAULT)?;
        qp.show_state(QpState::Rts);
        return Ok(());
    }
    qp.modify(state.device()?, &QpAttr::init(Port::FIRST))
}

/// # Safety
///
/// The objects that `init` names are alive.
unsafe fn create_qp_ex(pointer: IdPtr, init: &mut ibv_qp_init_attr_ex) -> Result<()> {
    let mut state = lock();
    let id = state.cm.id(pointer)?;
    valid(!id.verbs().is_null(), "the id is not bound to the device")?;
    valid(id.qp().is_null(), "the id has a QP already")?;
    supported(
        init.qp_type == field!(id, qp_type).get(),
        "QPs other than RC for RDMA_PS_TCP and UD for RDMA_PS_UDP",
    )?;
    if init.comp_mask & IBV_QP_INIT_ATTR_PD == 0 || init.pd.is_null() {
        (init.comp_mask, init.pd) = (init.comp_mask | IBV_QP_INIT_ATTR_PD, field!(id, pd).get());
    }
    if init.srq.is_null() {
        init.srq = field!(id, srq).get().cast();
    }
    drop(state);
    // The fields that `comp_mask` does not name may be uninitialised, so not all of it is copied.
    let before = (init.send_cq, init.recv_cq, init.cap);
    // SAFETY: the caller vouches for the objects.
    unsafe { build_qp(pointer, init) }.or_else(|failure| {
        (init.send_cq, init.recv_cq, init.cap) = before;
        destroy_qp(pointer).and(Err(failure))
    })
}

/// # Safety
///
/// `pd` is null or alive, and so are the objects that `init` names.
pub(super) unsafe fn create_qp(
    pointer: IdPtr,
    pd: *mut ibv_pd,
    init: &mut ibv_qp_init_attr,
) -> Result<()> {
    let mut extended = qp::extend(init, pd);
    // SAFETY: the caller vouches for the objects.
    unsafe { create_qp_ex(pointer, &mut extended) }?;
    (init.cap, init.srq) = (extended.cap, extended.srq);
    (init.send_cq, init.recv_cq) = (extended.send_cq, extended.recv_cq);
    Ok(())
}

pub(super) fn destroy_qp(pointer: IdPtr) -> Result<()> {
    let qp = lock().cm.id(pointer).map(|id| field!(id, qp).take())?;
    if !qp.is_null() {
        // SAFETY: it was the identifier's, which no longer has it.
        unsafe { qp::ibv_destroy_qp(qp) };
    }
    destroy_cqs(pointer)
}

pub(super) fn destroy_srq(pointer: IdPtr) -> Result<()> {
    let srq = lock().cm.id(pointer).map(|id| field!(id, srq).take())?;
    if !srq.is_null() {
        // SAFETY: it was the identifier's, which no longer has it.
        unsafe { srq::ibv_destroy_srq(srq.cast()) };
    }
    Ok(())
}

/// # Safety
///
/// `pd` is null or alive.
unsafe fn create_srq(pointer: IdPtr, pd: *mut ibv_pd, init: &mut ibv_srq_init_attr) -> Result<()> {
    let mut state = lock();
    let id = state.cm.id(pointer)?;
    valid(!id.verbs().is_null(), "the id is not bound to the device")?;
    valid(field!(id, srq).get().is_null(), "the id has an SRQ already")?;
    let pd = if pd.is_null() { field!(id, pd).get() } else { pd };
    drop(state);
    // SAFETY: the caller vouches for it, or it is the identifier's.
    let srq = srq::create(unsafe { PdObject::at(pd, "pd") }?, init)?;
    lock().cm.id(pointer).map(|id| {
        field!(id, srq).set(srq.cast());
        field!(id, pd).set(pd);
    })
}

entries! {
    fn rdma_create_qp(id: IdPtr, pd: *mut ibv_pd, init: Option<&mut ibv_qp_init_attr>) -> Minus {
        // SAFETY: the contract.
        unsafe { create_qp(id, pd, given(init, "qp_init_attr")?) }
    }

    fn rdma_create_qp_ex(id: IdPtr, init: Option<&mut ibv_qp_init_attr_ex>) -> Minus {
        // SAFETY: the contract.
        unsafe { create_qp_ex(id, given(init, "qp_init_attr")?) }
    }

    fn rdma_destroy_qp(id: IdPtr) -> Void {
        destroy_qp(id)
    }

    fn rdma_create_srq(id: IdPtr, pd: *mut ibv_pd, init: Option<&mut ibv_srq_init_attr>) -> Minus {
        // SAFETY: the contract.
        unsafe { create_srq(id, pd, given(init, "attr")?) }
    }

    fn rdma_create_srq_ex(id: IdPtr, init: Option<&mut ibv_srq_init_attr_ex>) -> Minus {
        let init = given(init, "attr")?;
        let has = |bit| init.comp_mask & bit != 0;
        let is_basic = !has(IBV_SRQ_INIT_ATTR_TYPE) || init.srq_type == 0;
        supported(is_basic && !has(!(IBV_SRQ_INIT_ATTR_TYPE | IBV_SRQ_INIT_ATTR_PD)), "XRC and tag matching")?;
        let pd = if has(IBV_SRQ_INIT_ATTR_PD) { init.pd } else { std::ptr::null_mut() };
        let mut basic = ibv_srq_init_attr { srq_context: init.srq_context, attr: init.attr };
        // SAFETY: the contract.
        unsafe { create_srq(id, pd, &mut basic) }.map(|()| init.attr = basic.attr)
    }

    fn rdma_destroy_srq(id: IdPtr) -> Void {
        destroy_srq(id)
    }
}
