//! The adapter's refusals, in the names that a C program knows its arguments by.

use bareverbs::{Error, QpMask, Status};

/// `None` where the adapter's own words will do.
pub(crate) fn in_c_terms(error: Error) -> Option<&'static str> {
    use Status::{BufferOverflow, DataOverrun, InvalidAddress, InvalidParameter, NoMoreEntries};
    Some(match (error.status(), error.subject()) {
        (InvalidParameter, "port") => "port_num is not 1, which is the only port",
        (InvalidParameter, "index") => "the index is beyond the port's GID or P_Key table",
        (InvalidParameter, "depth") => "cqe or max_wr is 0, or above max_cqe or max_srq_wr",
        (InvalidParameter, "segments") => "max_sge is above the device's max_srq_sge",
        (InvalidParameter, "limit") => "srq_limit is above max_wr",
        (InvalidParameter, "send_depth") => "cap.max_send_wr is above the device's max_qp_wr",
        (InvalidParameter, "recv_depth") => "cap.max_recv_wr is above the device's max_qp_wr",
        (InvalidParameter, "send_segments") => "cap.max_send_sge is above the device's max_sge",
        (InvalidParameter, "recv_segments") => "cap.max_recv_sge is above the device's max_sge",
        (InvalidParameter, "max_inline") => "cap.max_inline_data is above the device's limit",
        (InvalidParameter, "access") => {
            "access lets peers write, so it needs IBV_ACCESS_LOCAL_WRITE"
        }
        (InvalidParameter, "window_type") => "type is not IBV_MW_TYPE_1 or IBV_MW_TYPE_2",
        (InvalidParameter, "group") => "the GID or address is not that of a multicast group",
        (InvalidParameter, "service_level") => "sl is above 15",
        (InvalidParameter, "pkey_index") => "pkey_index is beyond the port's P_Key table",
        (InvalidParameter, "path_mtu") => "path_mtu is above the port's active_mtu",
        (InvalidParameter, "path") => "ah_attr.sl is above 15",
        (InvalidParameter, "alternate_path") => "alt_ah_attr.sl is above 15, or alt_timeout 31",
        (InvalidParameter, "ack_timeout") => "timeout is above 31",
        (InvalidParameter, "retry_count") => "retry_cnt is above 7",
        (InvalidParameter, "rnr_retry") => "rnr_retry is above 7",
        (InvalidParameter, "rnr_delay") => "min_rnr_timer is above 31",
        (InvalidParameter, "destination_qpn") => "dest_qp_num has more than 24 bits",
        (InvalidParameter, "qpn") => "the remote QP's number has more than 24 bits",
        (InvalidParameter, "initiator_depth") => "max_rd_atomic is above max_qp_init_rd_atom",
        (InvalidParameter, "responder_resources") => "max_dest_rd_atomic is above max_qp_rd_atom",
        (InvalidParameter, "migration_state") => "path_mig_state is unknown",
        (InvalidParameter, "state") => "qp_state is unknown",
        (InvalidParameter, "max_message_size") => "the message is above the port's max_msg_sz",
        (InvalidParameter, "peer") => "the destination is not one host's address, or has port 0",
        (InvalidAddress, "the path's source is no GID of the port") => {
            "grh.sgid_index is of an empty entry"
        }
        (DataOverrun, "send_segments") => "num_sge is above the QP's max_send_sge",
        (DataOverrun, "recv_segments") => "num_sge is above the QP's max_recv_sge",
        (DataOverrun, "segments") => "num_sge is above the SRQ's max_sge",
        (BufferOverflow, "max_inline") => "the data is longer than the QP's max_inline_data",
        (BufferOverflow, "private_data") => "private_data_len is more than the message holds",
        (NoMoreEntries, "send_depth") => "the QP has max_send_wr requests outstanding",
        (NoMoreEntries, "recv_depth") => "the QP has max_recv_wr requests outstanding",
        (NoMoreEntries, "the SRQ's depth") => "the SRQ has max_wr requests outstanding",
        (Status::InvalidState, "current_state") => "cur_qp_state is not the QP's state",
        (Status::InvalidState, "the QP's initiator_depth is 0") => "the QP's max_rd_atomic is 0",
        _ => return None,
    })
}

/// `enum ibv_qp_attr_mask`, from its lowest bit, without `IBV_QP_`.
const MASK_BITS: [&str; 21] = [
    "STATE",
    "CUR_STATE",
    "EN_SQD_ASYNC_NOTIFY",
    "ACCESS_FLAGS",
    "PKEY_INDEX",
    "PORT",
    "QKEY",
    "AV",
    "PATH_MTU",
    "TIMEOUT",
    "RETRY_CNT",
    "RNR_RETRY",
    "RQ_PSN",
    "MAX_QP_RD_ATOMIC",
    "ALT_PATH",
    "MIN_RNR_TIMER",
    "SQ_PSN",
    "MAX_DEST_RD_ATOMIC",
    "PATH_MIG_STATE",
    "CAP",
    "DEST_QPN",
];

/// The bit that a change of a QP lacks or should not have, if that is what `error` says.
pub(crate) fn mask_bit(error: Error) -> Option<(QpMask, &'static str)> {
    let bit = QpMask::from_name(&error.subject().to_uppercase())?;
    let name = MASK_BITS.get(bit.bits().trailing_zeros() as usize)?;
    (error.status() == Status::InvalidParameterMix).then_some((bit, name))
}
