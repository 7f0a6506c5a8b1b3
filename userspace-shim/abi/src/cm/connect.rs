//! Making and ending connections.

use std::ffi::{c_int, c_uint};
use std::net::SocketAddr;

use bareverbs::{
    AddressVector, ConnectParams, Endpoint, Port, Psn, Qkey, Qp, QpAttr, QpConfig, QpSizes,
    QpState, QpType, Qpn, Status,
};
use bareverbs_shim::AnyDevice;

use super::events::{acknowledge_own, finish};
use crate::convert::qp_attr::to_c;
use crate::entry::{Minus, Out, array, entries};
use crate::failure::{Failure, Result, fit, given, supported, valid};
use crate::ffi::*;
use crate::process::lock;
use crate::records::cm::{Id, IdPtr, Stage, news};
use crate::state::State;
use crate::verbs::pair::{PEER_TO_COME, QpObject};

impl Id {
    fn request(&self) -> Result<Endpoint> {
        let endpoint = self.endpoint.filter(|_| self.is_passive);
        endpoint.ok_or_else(|| Failure::invalid("the id is not that of a connection request"))
    }

    /// # Safety
    ///
    /// The private data is as long as `wanted` says.
    unsafe fn terms<'a>(
        &mut self,
        device: &AnyDevice,
        wanted: Option<&'a rdma_conn_param>,
    ) -> Result<ConnectParams<'a>> {
        let params = self.params.with_local(self.local);
        let Some(wanted) = wanted else { return Ok(params) };
        if !self.is_datagram() {
            // 255 asks for as many as there can be.
            let (most, fits) =
                (device.query_device()?, |it, most| it == u8::MAX || u32::from(it) <= most);
            let (own, theirs) = (most.max_initiator_depth(), most.max_responder_resources());
            valid(
                fits(wanted.initiator_depth, own),
                "initiator_depth is above max_qp_init_rd_atom",
            )?;
            valid(
                fits(wanted.responder_resources, theirs),
                "responder_resources is above max_qp_rd_atom",
            )?;
        }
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

/// The QP that an identifier connects or answers with.
enum Chosen<'a> {
    Own(&'a QpObject),
    /// `conn_param` names it, and the program takes it through its states.
    Named(&'a QpObject),
    /// The program only wants the events and their private data, and names a UD QP or none.
    StandIn(Qp),
}

impl Chosen<'_> {
    fn of(state: &mut State, pointer: IdPtr, wanted: Option<&rdma_conn_param>) -> Result<Self> {
        let (device, id) = (state.adapter.open()?, state.cm.id(pointer)?);
        // SAFETY: an identifier forgets a QP that is destroyed.
        if let Ok(own) = unsafe { QpObject::at(id.qp(), "qp") } {
            return Ok(Self::Own(own));
        }
        let named = wanted.and_then(|it| state.verbs.find_qp(device, Qpn::new(it.qp_num)));
        // SAFETY: it was in the tables, so it lives.
        let named = named.map(|qp| unsafe { QpObject::at(qp, "qp") }).transpose()?;
        match named {
            Some(qp) if id.is_datagram() || qp.qp_type != QpType::Ud => {
                supported(qp.qp_type != QpType::Uc, "connecting a UC QP").map(|()| Self::Named(qp))
            }
            _ if id.is_datagram() => {
                Err(Failure::invalid("the id has no QP, and qp_num is not one"))
            }
            _ => stand_in(state, pointer).map(Self::StandIn),
        }
    }

    fn handle(&self) -> Qp {
        match *self {
            Self::Own(qp) | Self::Named(qp) => qp.handle,
            Self::StandIn(qp) => qp,
        }
    }

    /// Notes that the adapter is taking it to `Rts`.
    fn hand_over(&self) {
        match self {
            // Nothing else would bring this field up to date.
            Self::Own(qp) => qp.show_state(QpState::Rts),
            Self::Named(qp) => qp.is_led.set(!qp.shows(QpState::Rts)),
            Self::StandIn(_) => {}
        }
    }
}

fn stand_in(state: &mut State, pointer: IdPtr) -> Result<Qp> {
    let (device, cm) = (state.adapter.open()?, &mut state.cm);
    if let Some(qp) = cm.id(pointer)?.stand_in {
        return Ok(qp);
    }
    log::debug!("the id has no QP and qp_num is not an RC QP's, so the connection carries no data");
    let (pd, cq) = match cm.for_stand_ins {
        Some(queues) => queues,
        None => *cm.for_stand_ins.insert((device.create_pd()?, device.raw().create_cq(1)?)),
    };
    let qp = device.create_qp(&QpConfig::new(QpType::Rc, pd, cq, QpSizes::new(1, 1)))?;
    Ok(*cm.id(pointer)?.stand_in.insert(qp))
}

/// Starts a connection with `qp`, or a lookup if there is none.
fn start(
    device: &mut AnyDevice,
    id: &Id,
    qp: Option<Qp>,
    peer: SocketAddr,
    params: ConnectParams<'_>,
) -> bareverbs::Result<Endpoint> {
    let mut attempt = |params| match qp {
        Some(qp) => device.connect(qp, peer, &params),
        None => device.lookup(peer, &params),
    };
    attempt(params).or_else(|error| match error.status() {
        // Binding reserves no port among processes, so another may have picked the same one since.
        Status::AddressInUse if id.has_any_port => {
            attempt(params.with_local(id.local.map(|local| (local.ip(), 0).into())))
        }
        _ => Err(error),
    })
}

/// What `rdma_init_qp_attr` gives.
fn step(state: &mut State, pointer: IdPtr, to: QpState) -> Result<QpAttr> {
    let (device, id) = state.device_and_id(pointer)?;
    let init = QpAttr::init(Port::FIRST);
    if id.is_datagram() {
        return match to {
            QpState::Init => Ok(init.with_qkey(Qkey::DEFAULT).only_for(QpType::Ud)),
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
    let known = info.qp().map(|qp| device.query_qp(qp)).transpose()?;
    let known = known.filter(|attr| attr.state() == QpState::Rts);
    Ok(known.map_or(step, |attr| attr.with_state(to).with_mask(step.mask())))
}

entries! {
    /// `wanted` may be in the identifier's last event, which this frees, so it is not a reference.
    fn rdma_connect(pointer: IdPtr, wanted: *const rdma_conn_param) -> Minus {
        // SAFETY: the contract. It is not used once the lock is released.
        let (wanted, mut state) = (unsafe { wanted.as_ref() }, lock());
        let id = state.cm.id(pointer)?;
        let peer = id.peer.filter(|_| id.stage == Stage::RouteResolved);
        let peer = peer.ok_or_else(|| Failure::invalid("rdma_resolve_route comes first, and this only once"))?;
        let qp = if id.is_datagram() { None } else { Some(Chosen::of(&mut state, pointer, wanted)?) };
        // perftest's server, for one, listens anew for a client that it already has. Its client does not
        // wait for that, since on Linux it is slow enough to come second.
        let is_known = state.cm.ids.values().any(|id| id.stage == Stage::Connected && id.peer == Some(peer));
        let (device, id) = state.device_and_id(pointer)?;
        // SAFETY: the contract.
        let params = unsafe { id.terms(device, wanted) }?.with_waits_for_listener(is_known);
        let endpoint = start(device, id, qp.as_ref().map(Chosen::handle), peer, params)?;
        qp.inspect(Chosen::hand_over);
        (id.stage, id.endpoint) = (Stage::Connecting, Some(endpoint));
        id.set_addresses(device.endpoint(endpoint)?.local(), Some(peer));
        news::note();
        drop(state);
        finish(pointer)
    }

    fn rdma_accept(pointer: IdPtr, wanted: *const rdma_conn_param) -> Minus {
        // SAFETY: as in `rdma_connect`.
        let (wanted, mut state) = (unsafe { wanted.as_ref() }, lock());
        let endpoint = state.cm.id(pointer)?.request()?;
        let qp = Chosen::of(&mut state, pointer, wanted)?;
        let (device, id) = state.device_and_id(pointer)?;
        // SAFETY: the contract.
        let params = unsafe { id.terms(device, wanted) }?;
        device.accept(endpoint, qp.handle(), &params)?;
        qp.hand_over();
        let is_done = id.is_datagram();
        id.stage = if is_done { Stage::Ended } else { Stage::Connecting };
        news::note();
        drop(state);
        if is_done { acknowledge_own(pointer) } else { finish(pointer) }
    }

    fn rdma_reject(pointer: IdPtr, private_data: *const u8, len: u8) -> Minus {
        let mut state = lock();
        let (device, id) = state.device_and_id(pointer)?;
        let len = if private_data.is_null() { 0 } else { len.into() };
        // SAFETY: the contract.
        device.reject(id.request()?, unsafe { array(private_data, len, "private_data") }?)?;
        id.stage = Stage::Ended;
        drop(state);
        acknowledge_own(pointer)
    }

    fn rdma_disconnect(pointer: IdPtr) -> Minus {
        let mut state = lock();
        let State { adapter, cm, .. } = &mut *state;
        let id = cm.id(pointer)?;
        let has_begun = matches!(id.stage, Stage::Connecting | Stage::Connected | Stage::Ended);
        let endpoint = id.endpoint.filter(|_| has_begun && !id.is_datagram());
        adapter.open()?.disconnect(endpoint.ok_or_else(|| Failure::invalid("the id is not connected"))?)?;
        // SAFETY: an identifier forgets a QP that is destroyed.
        if let Ok(qp) = unsafe { QpObject::at(id.qp(), "qp") } {
            qp.show_state(QpState::Error);
        }
        let (is_to_come, channel) = (id.stage != Stage::Ended, id.channel());
        let has_event = is_to_come || cm.channels.get(&channel).is_some_and(|it| it.front().is_some());
        drop(state);
        if has_event { finish(pointer) } else { Ok(()) }
    }

    /// The adapter has confirmed the connection already.
    fn rdma_establish(id: IdPtr) -> Minus {
        let mut state = lock();
        let id = state.cm.id(id)?;
        let is_answered = matches!(id.stage, Stage::Connected | Stage::Ended) && !id.is_passive;
        let has_response = is_answered && id.qp().is_null();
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
