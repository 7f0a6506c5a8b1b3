//! Making and ending connections.

use std::ffi::{c_int, c_uint};

use bareverbs::{AddressVector, ConnectParams, Port, Psn, Qkey, QpAttr, QpState, Qpn};

use super::events::finish;
use super::id::{Id, IdPtr, Stage};
use crate::entry::{Minus, Out, array, entries};
use crate::failure::{Failure, Result, fit, given, valid};
use crate::ffi::*;
use crate::state::{State, lock};
use crate::verbs::qp::QpObject;
use crate::verbs::qp_attr::{PEER_TO_COME, to_c};

impl Id {
    /// # Safety
    ///
    /// The private data is as long as `wanted` says.
    unsafe fn terms<'a>(
        &mut self,
        wanted: Option<&'a rdma_conn_param>,
    ) -> Result<ConnectParams<'a>> {
        let params = self.params.with_local(self.local);
        let Some(wanted) = wanted else { return Ok(params) };
        let len = if wanted.private_data.is_null() { 0 } else { wanted.private_data_len.into() };
        // SAFETY: the caller vouches for it.
        let params = params
            .with_private_data(unsafe { array(wanted.private_data.cast(), len, "private_data") }?);
        Ok(params
            .with_initiator_depth(wanted.initiator_depth)
            .with_responder_resources(wanted.responder_resources)
            .with_retry_count(wanted.retry_count.min(7))
            .with_rnr_retry(wanted.rnr_retry_count.min(7)))
    }
}

/// The identifier's own QP, or else the one that `wanted` names.
fn qp_for<'a>(
    state: &mut State,
    id: IdPtr,
    wanted: Option<&rdma_conn_param>,
) -> Result<&'a QpObject> {
    let mut qp = state.cm.id(id)?.c().qp;
    if qp.is_null() {
        let qpn = Qpn::new(given(wanted, "the id has no QP, and conn_param")?.qp_num);
        qp = state.verbs.find_qp(state.adapter.open()?, qpn)?.as_ptr();
    }
    // SAFETY: a program destroys an identifier's QP through the identifier, which then has none.
    unsafe { QpObject::at(qp, "qp") }
}

/// What `rdma_init_qp_attr` gives.
fn step(state: &mut State, pointer: IdPtr, to: QpState) -> Result<QpAttr> {
    let (device, id) = (state.adapter.open()?, state.cm.id(pointer)?);
    let init = QpAttr::init(Port::FIRST);
    if id.is_datagram() {
        return match to {
            QpState::Init => Ok(init.with_qkey(Qkey::DEFAULT).only_for(bareverbs::QpType::Ud)),
            QpState::Rtr => Ok(QpAttr::to(to)),
            QpState::Rts => Ok(QpAttr::to(to).with_send_psn(Psn::new(0))),
            _ => Err(Failure::invalid("qp_state is not INIT, RTR or RTS")),
        };
    } else if to == QpState::Init {
        return Ok(init);
    }
    let info =
        device.endpoint(id.endpoint.ok_or_else(|| Failure::invalid("the id has no peer yet"))?)?;
    let path = AddressVector::new(Port::FIRST, info.local().ip().into(), info.peer().ip().into());
    let steps = [
        QpAttr::ready_to_receive(path, info.mtu(), PEER_TO_COME, Psn::new(0))
            .with_responder_resources(info.responder_resources()),
        QpAttr::ready_to_send(Psn::new(0)).with_initiator_depth(info.initiator_depth()),
    ];
    let step = steps.into_iter().find(|step| step.state() == to);
    let step = step.ok_or_else(|| Failure::invalid("qp_state is not INIT, RTR or RTS"))?;
    let known = info.qp().filter(|_| id.stage == Stage::Connected).map(|qp| device.query_qp(qp));
    Ok(known.transpose()?.map_or(step, |attr| attr.with_state(to).with_mask(step.mask())))
}

entries! {
    fn rdma_connect(pointer: IdPtr, wanted: Option<&rdma_conn_param>) -> Minus {
        let mut state = lock();
        let id = state.cm.id(pointer)?;
        let peer = id.peer.filter(|_| id.stage == Stage::RouteResolved);
        let peer = peer.ok_or_else(|| Failure::invalid("rdma_resolve_route comes first, and this only once"))?;
        // SAFETY: the contract.
        let (params, has_qp) = (unsafe { id.terms(wanted) }?, !id.c().qp.is_null());
        let endpoint = if id.is_datagram() {
            state.device()?.lookup(peer, &params)?
        } else {
            let qp = qp_for(&mut state, pointer, wanted)?;
            let endpoint = state.device()?.connect(qp.handle, peer, &params)?;
            qp.is_led.set(!has_qp);
            if has_qp {
                // Nothing else would bring this field up to date.
                qp.show_state(QpState::Rts);
            }
            endpoint
        };
        state.cm.id(pointer).map(|id| (id.stage, id.endpoint) = (Stage::Connecting, Some(endpoint)))?;
        drop(state);
        finish(pointer)
    }

    fn rdma_accept(pointer: IdPtr, wanted: Option<&rdma_conn_param>) -> Minus {
        let mut state = lock();
        let qp = qp_for(&mut state, pointer, wanted)?;
        let State { adapter, cm, .. } = &mut *state;
        let id = cm.id(pointer)?;
        let endpoint = id.endpoint.ok_or_else(|| Failure::invalid("the id is not a request"))?;
        // SAFETY: the contract.
        adapter.open()?.accept(endpoint, qp.handle, &unsafe { id.terms(wanted) }?)?;
        qp.show_state(QpState::Rts);
        if id.is_datagram() {
            id.stage = Stage::Ended;
            drop(state);
            return super::events::acknowledge_own(pointer);
        }
        id.stage = Stage::Connecting;
        drop(state);
        finish(pointer)
    }

    fn rdma_reject(pointer: IdPtr, private_data: *const u8, len: u8) -> Minus {
        let mut state = lock();
        let State { adapter, cm, .. } = &mut *state;
        let (device, id) = (adapter.open()?, cm.id(pointer)?);
        let endpoint = id.endpoint.ok_or_else(|| Failure::invalid("the id is not a request"))?;
        let len = if private_data.is_null() { 0 } else { len.into() };
        // SAFETY: the contract.
        device.reject(endpoint, unsafe { array(private_data, len, "private_data") }?)?;
        id.stage = Stage::Ended;
        Ok(())
    }

    fn rdma_disconnect(pointer: IdPtr) -> Minus {
        let mut state = lock();
        let State { adapter, cm, .. } = &mut *state;
        let id = cm.id(pointer)?;
        let has_begun = matches!(id.stage, Stage::Connecting | Stage::Connected | Stage::Ended);
        let endpoint = id.endpoint.filter(|_| has_begun && !id.is_datagram());
        adapter.open()?.disconnect(endpoint.ok_or_else(|| Failure::invalid("the id is not connected"))?)?;
        let (is_to_come, channel) = (id.stage != Stage::Ended, id.c().channel);
        let has_event = is_to_come || cm.channels.get(&channel).is_some_and(|it| it.front().is_some());
        drop(state);
        if has_event { finish(pointer) } else { Ok(()) }
    }

    /// The adapter has confirmed the connection already.
    fn rdma_establish(id: IdPtr) -> Minus {
        let mut state = lock();
        let id = state.cm.id(id)?;
        let has_response = matches!(id.stage, Stage::Connected | Stage::Ended) && id.c().qp.is_null();
        valid(has_response, "the id has a QP, or has had no RDMA_CM_EVENT_CONNECT_RESPONSE")
    }

    /// The adapter sees the peer's first packet by itself.
    fn rdma_notify(id: IdPtr, event: c_uint) -> Minus {
        valid(event == IBV_EVENT_COMM_EST, "event is not IBV_EVENT_COMM_EST")?;
        match lock().cm.id(id)?.stage {
            Stage::Connecting => Ok(()),
            Stage::Connected => Err(Failure::new(libc::EISCONN, "the connection is established")),
            _ => Err(Failure::invalid("the id is not connecting")),
        }
    }

    fn rdma_init_qp_attr(id: IdPtr, attr: Option<&mut ibv_qp_attr>, mask: Out<'_, c_int>) -> Minus {
        let (attr, mut state) = (given(attr, "qp_attr")?, lock());
        let step = step(&mut state, id, QpState::from_code(fit(attr.qp_state, "qp_state")?))?;
        given(mask, "qp_attr_mask")?.write(step.mask().bits().cast_signed());
        *attr = to_c(state.device()?, &step);
        Ok(())
    }
}
