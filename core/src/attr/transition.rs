//! Which QP state changes exist, and which attributes each one takes.

use super::{Access, MigrationState, QpAttr, QpConfig, QpMask, QpState};
use crate::error::ensure;
use crate::{Error, Qpn, Result, Status};

/// The name of each mask bit's field, from bit 0 up.
const FIELDS: [&str; 21] = [
    "state",
    "current_state",
    "notify_drained",
    "access",
    "pkey_index",
    "port",
    "qkey",
    "path",
    "path_mtu",
    "ack_timeout",
    "retry_count",
    "rnr_retry",
    "recv_psn",
    "initiator_depth",
    "alternate_path",
    "rnr_delay",
    "send_psn",
    "responder_resources",
    "migration_state",
    "sizes",
    "destination_qpn",
];

/// `Ok` if `faulty` is empty, and otherwise an error that names its first field.
pub(crate) fn refuse(faulty: QpMask, status: Status) -> Result<()> {
    let field = FIELDS.get(faulty.bits().trailing_zeros() as usize);
    ensure(faulty.is_empty(), status, field.unwrap_or(&"mask"))
}

/// The required and the optional attributes of a transition, if it exists. A QP takes those of them
/// that its type has.
fn transition(from: QpState, to: QpState) -> Option<(QpMask, QpMask)> {
    use QpMask as M;
    use QpState::{Error, Init, Reset, Rtr, Rts, Sqd, Sqe};

    let none = M::empty();
    let binding = M::PKEY_INDEX | M::PORT | M::ACCESS | M::QKEY;
    let peer = M::PATH | M::PATH_MTU | M::DESTINATION_QPN | M::RECV_PSN;
    let responder = M::RESPONDER_RESOURCES | M::RNR_DELAY;
    let requester = M::ACK_TIMEOUT | M::RETRY_COUNT | M::RNR_RETRY | M::INITIATOR_DEPTH;
    let migration = M::ALTERNATE_PATH | M::MIGRATION_STATE;
    let live = M::CURRENT_STATE | M::ACCESS | M::QKEY | M::RNR_DELAY | migration;
    Some(match (from, to) {
        (_, Reset | Error) => (none, none),
        (Reset, Init) => (binding, none),
        (Init, Init) => (none, binding),
        (Init, Rtr) => (peer | responder, M::ALTERNATE_PATH | binding.difference(M::PORT)),
        (Rtr, Rts) => (requester | M::SEND_PSN, live),
        (Rts | Sqd, Rts) => (none, live),
        (Sqe, Rts) => (none, M::CURRENT_STATE | M::ACCESS | M::QKEY),
        (Rts, Sqd) => (none, M::NOTIFY_DRAINED),
        (Sqd, Sqd) => (none, binding | M::PATH | requester | responder | migration),
        _ => return None,
    })
}

/// Checks `change` against a QP that is in state `from`, as far as that needs no port. Gives the
/// state that it leads to.
pub(crate) fn check(config: &QpConfig, from: QpState, change: &QpAttr) -> Result<QpState> {
    let mask = change.mask();
    let to = if mask.contains(QpMask::STATE) { change.state() } else { from };
    ensure(to != QpState::Unknown, Status::InvalidParameter, "state")?;
    let (required, optional) = transition(from, to)
        .ok_or(Error::new(Status::InvalidState, "the QP cannot move to that state from its own"))?;
    let fields = config.qp_type().fields();
    let always = if to == QpState::Error { QpMask::STATE } else { QpMask::STATE | QpMask::SIZES };
    refuse((required & fields).difference(mask), Status::InvalidParameterMix)?;
    refuse(mask.difference((required | optional | always) & fields), Status::InvalidParameterMix)?;
    let as_expected = !mask.contains(QpMask::CURRENT_STATE) || change.current_state() == from;
    ensure(as_expected, Status::InvalidState, "current_state")?;
    refuse(out_of_range(config, change) & mask, Status::InvalidParameter)?;
    Ok(to)
}

/// The fields whose values no device takes.
fn out_of_range(config: &QpConfig, change: &QpAttr) -> QpMask {
    let alternate = change.alternate_path();
    [
        (QpMask::ACCESS, Access::all().contains(change.access())),
        (QpMask::PATH, change.path().service_level() < 16),
        (QpMask::PATH_MTU, change.path_mtu().is_some()),
        (QpMask::ACK_TIMEOUT, change.ack_timeout().get() < 32),
        (QpMask::RETRY_COUNT, change.retry_count() < 8),
        (QpMask::RNR_RETRY, change.rnr_retry() < 8),
        (QpMask::RNR_DELAY, change.rnr_delay().get() < 32),
        (QpMask::DESTINATION_QPN, change.destination_qpn() <= Qpn::MAX),
        (QpMask::INITIATOR_DEPTH, change.initiator_depth() <= config.initiator_depth()),
        (QpMask::RESPONDER_RESOURCES, change.responder_resources() <= config.responder_resources()),
        (QpMask::MIGRATION_STATE, change.migration_state() != MigrationState::Unknown),
        (QpMask::ALTERNATE_PATH, alternate.service_level() < 16),
        (QpMask::ALTERNATE_PATH, change.alternate_ack_timeout().get() < 32),
    ]
    .into_iter()
    .filter_map(|(field, valid)| (!valid).then_some(field))
    .collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{AddressVector, Mtu, Port, Psn, QpType};

    const CONFIG: QpConfig =
        QpConfig::ZERO.with_qp_type(QpType::Rc).with_initiator_depth(4).with_responder_resources(4);
    const RTR: QpAttr =
        QpAttr::ready_to_receive(AddressVector::ZERO, Mtu::B1024, Qpn::new(2), Psn::new(0));
    const RTS: QpAttr = QpAttr::ready_to_send(Psn::new(0));

    fn fault(from: QpState, change: QpAttr) -> (Status, &'static str) {
        let error = check(&CONFIG, from, &change).unwrap_err();
        (error.status(), error.subject())
    }

    #[test]
    fn the_shortcuts_lead_from_reset_to_rts() {
        let path = [QpAttr::init(Port::FIRST), RTR, RTS];
        let end = path.iter().try_fold(QpState::Reset, |from, change| check(&CONFIG, from, change));
        assert_eq!(end, Ok(QpState::Rts));
    }

    #[test]
    fn field_names_match_their_bits() {
        for (name, bit) in QpMask::all().iter_names() {
            let error = refuse(bit, Status::InvalidParameter).unwrap_err();
            assert_eq!(error.subject(), name.to_lowercase());
        }
    }

    #[test]
    fn a_state_cannot_be_skipped() {
        assert_eq!(fault(QpState::Reset, RTR).0, Status::InvalidState);
        assert_eq!(fault(QpState::Init, RTS).0, Status::InvalidState);
        assert_eq!(fault(QpState::Error, RTS).0, Status::InvalidState);
    }

    #[test]
    fn a_missing_or_stray_attribute_is_named() {
        let mix = Status::InvalidParameterMix;
        let without_mtu = RTR.with_mask(RTR.mask().difference(QpMask::PATH_MTU));
        assert_eq!(fault(QpState::Init, without_mtu), (mix, "path_mtu"));
        assert_eq!(fault(QpState::Init, RTR.with_retry_count(1)), (mix, "retry_count"));
        let unknown_bit = RTR.with_mask(RTR.mask() | QpMask::from_bits_retain(1 << 30));
        assert_eq!(fault(QpState::Init, unknown_bit), (mix, "mask"));
    }

    #[test]
    fn a_value_out_of_range_is_named() {
        let invalid = Status::InvalidParameter;
        assert_eq!(fault(QpState::Rtr, RTS.with_rnr_retry(8)), (invalid, "rnr_retry"));
        assert_eq!(fault(QpState::Rtr, RTS.with_initiator_depth(5)), (invalid, "initiator_depth"));
        let wide = RTR.with_destination_qpn(Qpn::new(1 << 24));
        assert_eq!(fault(QpState::Init, wide), (invalid, "destination_qpn"));
    }
}
