//! Changing and querying a QP.

use std::ffi::c_uint;
use std::fmt::Debug;

use bareverbs::{
    Access, AckTimeout, Error, MigrationState, Mtu, Port, Psn, Qkey, QpAttr, QpMask, QpSizes,
    QpState, QpType, Qpn, RnrDelay,
};
use bareverbs_shim::AnyDevice;

use super::address::{path_from_c, path_to_c};
use super::leftovers::Traces;
use super::qp::QpObject;
use crate::entry::{Errno, Out, entries};
use crate::failure::{Failure, Result, fit, given};
use crate::ffi::*;
use crate::field::field;
use crate::reasons::mask_bit;
use crate::state::{State, lock};

/// The peer that `rdma_init_qp_attr` names before a request is accepted. No RC QP has this number.
pub(crate) const PEER_TO_COME: Qpn = Qpn::MULTICAST;

/// Programs post a segment to queues that they created for none, and cards allow it.
pub(super) fn sizes_from_c(cap: &ibv_qp_cap) -> QpSizes {
    QpSizes::new(cap.max_send_wr, cap.max_recv_wr)
        .with_send_segments(cap.max_send_sge.max(1))
        .with_recv_segments(cap.max_recv_sge.max(1))
        .with_max_inline(cap.max_inline_data)
}

pub(super) const fn sizes_to_c(sizes: QpSizes) -> ibv_qp_cap {
    ibv_qp_cap {
        max_send_wr: sizes.send_depth(),
        max_recv_wr: sizes.recv_depth(),
        max_send_sge: sizes.send_segments(),
        max_recv_sge: sizes.recv_segments(),
        max_inline_data: sizes.max_inline(),
    }
}

/// Reads only the fields that `mask` names: the others may be uninitialised.
fn from_c(device: &AnyDevice, c: &ibv_qp_attr, mask: QpMask) -> Result<QpAttr> {
    let state = |code| fit(code, "the state").map(QpState::from_code);
    mask.iter().try_fold(QpAttr::ZERO, |attr, field| {
        Ok(match field {
            QpMask::STATE => attr.with_state(state(c.qp_state)?),
            QpMask::CURRENT_STATE => attr.with_current_state(state(c.cur_qp_state)?),
            QpMask::NOTIFY_DRAINED => attr.with_notify_drained(c.en_sqd_async_notify != 0),
            // Programs pass the flags of their regions here, and Linux ignores the local ones.
            QpMask::ACCESS => {
                attr.with_access(Access::from_bits_retain(c.qp_access_flags) & Access::REMOTE)
            }
            QpMask::PKEY_INDEX => attr.with_pkey_index(c.pkey_index),
            QpMask::PORT => attr.with_port(Port::new(c.port_num)),
            QpMask::QKEY => attr.with_qkey(Qkey::new(c.qkey)),
            QpMask::PATH => attr.with_path(path_from_c(device, &c.ah_attr)?),
            QpMask::PATH_MTU => {
                let mtu = Mtu::from_code(fit(c.path_mtu, "path_mtu")?);
                attr.with_path_mtu(mtu.ok_or_else(|| Failure::invalid("path_mtu is unknown"))?)
            }
            QpMask::ACK_TIMEOUT => attr.with_ack_timeout(AckTimeout::new(c.timeout)),
            QpMask::RETRY_COUNT => attr.with_retry_count(c.retry_cnt),
            QpMask::RNR_RETRY => attr.with_rnr_retry(c.rnr_retry),
            QpMask::RECV_PSN => attr.with_recv_psn(Psn::new(c.rq_psn)),
            QpMask::INITIATOR_DEPTH => attr.with_initiator_depth(c.max_rd_atomic),
            QpMask::ALTERNATE_PATH => attr
                .with_alternate_path(path_from_c(device, &c.alt_ah_attr)?)
                .with_alternate_pkey_index(c.alt_pkey_index)
                .with_alternate_ack_timeout(AckTimeout::new(c.alt_timeout)),
            QpMask::RNR_DELAY => attr.with_rnr_delay(RnrDelay::new(c.min_rnr_timer)),
            QpMask::SEND_PSN => attr.with_send_psn(Psn::new(c.sq_psn)),
            QpMask::RESPONDER_RESOURCES => attr.with_responder_resources(c.max_dest_rd_atomic),
            QpMask::MIGRATION_STATE => {
                let code = fit(c.path_mig_state, "path_mig_state")?;
                attr.with_migration_state(MigrationState::from_code(code))
            }
            QpMask::SIZES => attr.with_sizes(sizes_from_c(&c.cap)),
            QpMask::DESTINATION_QPN => attr.with_destination_qpn(Qpn::new(c.dest_qp_num)),
            _ => return Err(Failure::unsupported("rate limits, or another bit of attr_mask")),
        })
    })
}

pub(crate) fn to_c(device: &AnyDevice, attr: &QpAttr) -> ibv_qp_attr {
    ibv_qp_attr {
        qp_state: attr.state().code().into(),
        cur_qp_state: attr.state().code().into(),
        path_mtu: attr.path_mtu().map_or(0, |mtu| mtu.code().into()),
        path_mig_state: attr.migration_state().code().into(),
        qkey: attr.qkey().get(),
        rq_psn: attr.recv_psn().get(),
        sq_psn: attr.send_psn().get(),
        dest_qp_num: attr.destination_qpn().get(),
        qp_access_flags: attr.access().bits(),
        cap: sizes_to_c(attr.sizes()),
        ah_attr: path_to_c(device, &attr.path()),
        alt_ah_attr: path_to_c(device, &attr.alternate_path()),
        pkey_index: attr.pkey_index(),
        alt_pkey_index: attr.alternate_pkey_index(),
        en_sqd_async_notify: attr.notify_drained().into(),
        sq_draining: attr.is_draining().into(),
        max_rd_atomic: attr.initiator_depth(),
        max_dest_rd_atomic: attr.responder_resources(),
        min_rnr_timer: attr.rnr_delay().get(),
        port_num: attr.port().get(),
        timeout: attr.ack_timeout().get(),
        retry_cnt: attr.retry_count(),
        rnr_retry: attr.rnr_retry(),
        alt_port_num: attr.alternate_path().port().get(),
        alt_timeout: attr.alternate_ack_timeout().get(),
        rate_limit: 0,
    }
}

impl QpObject {
    pub(crate) fn show_state(&self, state: QpState) {
        field!(self, qp_base.state).set(state.code().into());
    }

    /// The state that the program last saw or asked for.
    pub(crate) fn shows(&self, state: QpState) -> bool {
        field!(self, qp_base.state).get() == state.code().into()
    }

    /// Applies as much of a step as can change under the connection manager.
    fn follow(&self, device: &mut AnyDevice, step: &QpAttr) -> Result<()> {
        let free = match device.query_qp(self.handle)?.state() {
            QpState::Init => QpMask::ACCESS,
            QpState::Rts => QpMask::ACCESS | QpMask::RNR_DELAY,
            _ => return Ok(()),
        };
        Ok(device.modify_qp(self.handle, &step.with_mask(step.mask() & free))?)
    }

    /// The adapter's reason for refusing `change`, with the states that it is about.
    #[cold]
    fn explain(&self, device: &AnyDevice, change: &QpAttr, error: Error) -> Failure {
        let Ok(from) = device.query_qp(self.handle).map(|attr| attr.state()) else {
            return error.into();
        };
        let to = if change.mask().contains(QpMask::STATE) { change.state() } else { from };
        let failure = mask_bit(error).map_or(error.into(), |(bit, name)| {
            let fault = if change.mask().contains(bit) { "must not have" } else { "lacks" };
            Failure::invalid(format!("attr_mask {fault} IBV_QP_{name}"))
        });
        let [qp_type, from, to] =
            [&self.qp_type as &dyn Debug, &from, &to].map(|it| format!("{it:?}").to_uppercase());
        failure.within(format_args!("{qp_type} from {from} to {to}"))
    }

    pub(crate) fn modify(&self, device: &mut AnyDevice, change: &QpAttr) -> Result<()> {
        let has = |field| change.mask().contains(field);
        let to = has(QpMask::STATE).then(|| change.state());
        let awaits_accept =
            has(QpMask::DESTINATION_QPN) && change.destination_qpn() == PEER_TO_COME;
        let is_step = matches!(to, Some(QpState::Init | QpState::Rtr | QpState::Rts));
        if is_step && (self.is_led.get() || awaits_accept && self.qp_type == QpType::Rc) {
            self.follow(device, change)?;
            self.is_led.set(to != Some(QpState::Rts));
        } else {
            device
                .modify_qp(self.handle, change)
                .map_err(|error| self.explain(device, change, error))?;
            self.is_led.set(self.is_led.get() && to.is_none());
        }
        to.inspect(|state| self.show_state(*state));
        Ok(())
    }
}

entries! {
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
}
