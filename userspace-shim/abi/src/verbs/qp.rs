//! Creating, changing and destroying QPs, and their multicast groups.

use std::cell::{Cell, RefCell};
use std::ffi::{c_int, c_uint};

use bareverbs::{Gid, Lid, QpConfig, QpMask, QpState, QpType};

use super::builder;
use super::cq::CqObject;
use super::destroy::destroy;
use super::domain::PdObject;
use super::pair::{Pair, QpObject};
use super::srq::SrqObject;
use crate::convert::qp_attr::{from_c, sizes_from_c, sizes_to_c, to_c};
use crate::entry::{Errno, Number, Out, Pointer, entries};
use crate::failure::{Failure, Result, fit, given, supported, valid};
use crate::ffi::*;
use crate::field::field;
use crate::process::lock;
use crate::records::leftovers::Traces;
use crate::records::verbs::Resource;
use crate::state::State;
use crate::turn::Turn;

fn qp_type(code: c_uint) -> Result<QpType> {
    match u8::try_from(code).map(QpType::from_code) {
        Ok(known @ (QpType::Rc | QpType::Uc | QpType::Ud)) => Ok(known),
        // Raw packet, the two ends of XRC, and a driver's own.
        _ if matches!(code, 8..=IBV_QPT_XRC_RECV | 0xff) => {
            Err(Failure::unsupported("that qp_type"))
        }
        _ => Err(Failure::invalid("qp_type is unknown")),
    }
}

/// # Safety
///
/// The objects that `init` names are alive.
pub(crate) unsafe fn create(init: &mut ibv_qp_init_attr_ex) -> Result<*mut ibv_qp> {
    let (qp_type, has) = (qp_type(init.qp_type)?, |bit| init.comp_mask & bit != 0);
    let known =
        IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_CREATE_FLAGS | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS;
    supported(!has(!known), "XRC, TSO and RSS, or another bit of comp_mask")?;
    supported(!has(IBV_QP_INIT_ATTR_CREATE_FLAGS) || init.create_flags == 0, "create_flags")?;
    valid(has(IBV_QP_INIT_ATTR_PD), "comp_mask lacks IBV_QP_INIT_ATTR_PD")?;
    let is_extended = has(IBV_QP_INIT_ATTR_SEND_OPS_FLAGS);
    let has_operations = !is_extended || init.send_ops_flags & !builder::operations(qp_type) == 0;
    supported(has_operations, "those send_ops_flags on that qp_type")?;
    // SAFETY: the caller vouches for them.
    let (pd, send_cq, recv_cq, srq) = unsafe {
        let [send_cq, recv_cq] =
            [CqObject::at(init.send_cq, "send_cq")?, CqObject::at(init.recv_cq, "recv_cq")?];
        (PdObject::at(init.pd, "pd")?, send_cq, recv_cq, SrqObject::at(init.srq, "srq").ok())
    };
    let config = QpConfig::new(qp_type, pd.handle, send_cq.handle, sizes_from_c(&init.cap))
        .with_recv_cq(recv_cq.handle)
        .with_signal_all(init.sq_sig_all != 0);
    let mut state = lock();
    let device = state.device()?;
    let handle = device.create_qp(&srq.map_or(config, |srq| config.with_srq(srq.handle)))?;
    init.cap = sizes_to_c(device.qp_config(handle)?.sizes());
    let qp_base = ibv_qp {
        context: pd.context,
        qp_context: init.qp_context,
        pd: init.pd,
        send_cq: init.send_cq,
        recv_cq: init.recv_cq,
        srq: init.srq,
        handle: fit(handle.index(), "handle")?,
        qp_num: device.qpn(handle)?.get(),
        qp_type: init.qp_type,
        ..Default::default()
    };
    let own = Pair {
        handle,
        qp_type,
        groups: RefCell::default(),
        is_led: Cell::new(false),
        batch: is_extended.then(Turn::default),
        _domain: pd.users.add(),
    };
    let object = QpObject::leak(ibv_qp_ex { qp_base, ..builder::table() }, own);
    Ok(state.verbs.add(Resource::Qp(handle), pd.context, object).cast())
}

pub(crate) fn extend(init: &ibv_qp_init_attr, pd: *mut ibv_pd) -> ibv_qp_init_attr_ex {
    let &ibv_qp_init_attr { qp_context, send_cq, recv_cq, srq, cap, qp_type, sq_sig_all } = init;
    let comp_mask = IBV_QP_INIT_ATTR_PD;
    let rest = ibv_qp_init_attr_ex { comp_mask, pd, ..Default::default() };
    ibv_qp_init_attr_ex { qp_context, send_cq, recv_cq, srq, cap, qp_type, sq_sig_all, ..rest }
}

entries! {
    fn ibv_create_qp(pd: *mut ibv_pd, init: Option<&mut ibv_qp_init_attr>) -> Pointer<ibv_qp> {
        let init = given(init, "qp_init_attr")?;
        let mut extended = extend(init, pd);
        // SAFETY: the contract.
        unsafe { create(&mut extended) }.inspect(|_| init.cap = extended.cap)
    }

    fn ibv_create_qp_ex(_: *mut ibv_context, init: Option<&mut ibv_qp_init_attr_ex>) -> Pointer<ibv_qp> {
        // SAFETY: the contract.
        unsafe { create(given(init, "qp_init_attr_ex")?) }
    }

    fn ibv_qp_to_qp_ex(qp: Option<&QpObject>) -> Pointer<ibv_qp_ex> {
        let qp = given(qp, "qp")?;
        supported(qp.batch.is_some(), "a QP that was created without send_ops_flags")?;
        Ok(qp.as_ptr())
    }

    fn ibv_modify_qp(qp: Option<&QpObject>, attr: Option<&ibv_qp_attr>, mask: c_uint) -> Errno {
        let (qp, mut state) = (given(qp, "qp")?, lock());
        let State { adapter, verbs, .. } = &mut *state;
        let device = adapter.open()?;
        let change = from_c(device, given(attr, "attr")?, QpMask::from_bits_retain(mask))?;
        qp.modify(device, &change)?;
        if change.mask().contains(QpMask::STATE) && change.state() == QpState::Reset {
            let traces = Traces::of(device, qp.handle)?;
            verbs.leftovers.sweep(device, traces);
        }
        Ok(())
    }

    /// The mask is the least that the program wants, and it gets everything.
    fn ibv_query_qp(
        qp: Option<&QpObject>,
        into: Out<'_, ibv_qp_attr>,
        _: c_uint,
        init: Out<'_, ibv_qp_init_attr>,
    ) -> Errno {
        let (qp, mut state) = (given(qp, "qp")?, lock());
        let device = state.device()?;
        let (attr, config) = (device.query_qp(qp.handle)?, device.qp_config(qp.handle)?);
        let cap = given(into, "attr")?.write(to_c(device, &attr.with_sizes(config.sizes()))).cap;
        qp.show_state(attr.state());
        let ibv_qp { qp_context, send_cq, recv_cq, srq, qp_type, .. } = field!(qp, qp_base).get();
        let sq_sig_all = config.signal_all().into();
        given(init, "init_attr")?
            .write(ibv_qp_init_attr { qp_context, send_cq, recv_cq, srq, cap, qp_type, sq_sig_all });
        Ok(())
    }

    fn ibv_destroy_qp(qp: *mut ibv_qp) -> Errno {
        // SAFETY: the contract.
        destroy(Resource::Qp(unsafe { QpObject::at(qp, "qp") }?.handle))?.cm.forget_qp(qp);
        // SAFETY: the program has given it up.
        unsafe { QpObject::free(qp) };
        Ok(())
    }

    /// 0 promises nothing. Only a message's last byte is sure to come after the others.
    fn ibv_query_qp_data_in_order(qp: Option<&QpObject>, _: c_int, _: u32) -> Number {
        given(qp, "qp").map(|_| 0)
    }

    fn ibv_attach_mcast(qp: Option<&QpObject>, group: Option<&[u8; 16]>, lid: u16) -> Errno {
        let (qp, group, mut state) = (given(qp, "qp")?, Gid::new(*given(group, "gid")?), lock());
        state.device()?.attach_multicast(qp.handle, group, Lid::new(lid))?;
        qp.groups.borrow_mut().push((group, lid));
        Ok(())
    }

    fn ibv_detach_mcast(qp: Option<&QpObject>, group: Option<&[u8; 16]>, lid: u16) -> Errno {
        let (qp, group, mut state) = (given(qp, "qp")?, Gid::new(*given(group, "gid")?), lock());
        state.device()?.detach_multicast(qp.handle, group, Lid::new(lid))?;
        qp.groups.borrow_mut().retain(|it| *it != (group, lid));
        Ok(())
    }
}
