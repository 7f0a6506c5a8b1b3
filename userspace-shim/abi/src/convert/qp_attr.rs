//! A QP's sizes and attributes.

use bareverbs::{
    Access, AckTimeout, MigrationState, Mtu, Port, Psn, Qkey, QpAttr, QpMask, QpSizes, QpState,
    Qpn, RnrDelay,
};
use bareverbs_shim::AnyDevice;

use super::path::{path_from_c, path_to_c};
use crate::failure::{Failure, Result, fit};
use crate::ffi::*;

/// Programs post a segment to queues that they created for none, and cards allow it.
pub(crate) fn sizes_from_c(cap: &ibv_qp_cap) -> QpSizes {
    QpSizes::new(cap.max_send_wr, cap.max_recv_wr)
        .with_send_segments(cap.max_send_sge.max(1))
        .with_recv_segments(cap.max_recv_sge.max(1))
        .with_max_inline(cap.max_inline_data)
}

pub(crate) const fn sizes_to_c(sizes: QpSizes) -> ibv_qp_cap {
    ibv_qp_cap {
        max_send_wr: sizes.send_depth(),
        max_recv_wr: sizes.recv_depth(),
        max_send_sge: sizes.send_segments(),
        max_recv_sge: sizes.recv_segments(),
        max_inline_data: sizes.max_inline(),
    }
}

/// Reads only the fields that `mask` names: the others may be uninitialised.
pub(crate) fn from_c(device: &AnyDevice, c: &ibv_qp_attr, mask: QpMask) -> Result<QpAttr> {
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
