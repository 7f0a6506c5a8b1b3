//! Connecting QPs by hand, for the cases that are not about the connection manager.

use bareverbs::{
    Access, AckTimeout, Capabilities, Mtu, Psn, Qp, QpAttr, QpConfig, QpState, QpType, RnrDelay,
};

use super::{End, Outcome, SIZES, both_need};

/// What both QPs of a connection are set to.
#[derive(Clone, Copy)]
pub(crate) struct Terms {
    pub(crate) access: Access,
    /// Lowered to what both ports carry.
    pub(crate) mtu: Mtu,
    /// The first PSN in both directions; a random one for each if `None`.
    pub(crate) psn: Option<Psn>,
    pub(crate) reads: u8,
    pub(crate) ack_timeout: AckTimeout,
    pub(crate) retry_count: u8,
    pub(crate) rnr_retry: u8,
    pub(crate) rnr_delay: RnrDelay,
}

impl Terms {
    /// Patient enough for an emulated machine under load: the retries last half a minute.
    pub(crate) const DEFAULT: Self = Self {
        access: Access::REMOTE,
        mtu: Mtu::B1024,
        psn: None,
        reads: 4,
        ack_timeout: AckTimeout::new(20),
        retry_count: 7,
        rnr_retry: 7,
        rnr_delay: RnrDelay::new(18),
    };
}

/// Connects the two ends' own QPs, and gives the path's MTU in bytes.
#[track_caller]
pub(crate) fn connect(a: &mut End, b: &mut End) -> usize {
    connect_with(a, b, Terms::DEFAULT)
}

/// Takes the two ends' own QPs from `Reset` or `Init` to `Rts`.
#[track_caller]
pub(crate) fn connect_with(a: &mut End, b: &mut End, terms: Terms) -> usize {
    let mtu = terms.mtu.min(a.active_mtu()).min(b.active_mtu());
    let a_psn = terms.psn.unwrap_or_else(|| a.device.random_psn());
    let b_psn = terms.psn.unwrap_or_else(|| b.device.random_psn());
    let a_rtr = QpAttr::ready_to_receive(a.path_to(b), mtu, b.device.qpn(b.qp).unwrap(), b_psn);
    let b_rtr = QpAttr::ready_to_receive(b.path_to(a), mtu, a.device.qpn(a.qp).unwrap(), a_psn);
    start(a, a_rtr, a_psn, terms);
    start(b, b_rtr, b_psn, terms);
    mtu.bytes() as usize
}

#[track_caller]
fn start(end: &mut End, rtr: QpAttr, psn: Psn, terms: Terms) {
    let init = QpAttr::init(end.port).with_access(terms.access);
    let rtr = rtr.with_responder_resources(terms.reads).with_rnr_delay(terms.rnr_delay);
    let rts = QpAttr::ready_to_send(psn)
        .with_initiator_depth(terms.reads)
        .with_ack_timeout(terms.ack_timeout)
        .with_retry_count(terms.retry_count)
        .with_rnr_retry(terms.rnr_retry);
    let qp_type = end.device.qp_config(end.qp).unwrap().qp_type();
    for change in [init, rtr, rts] {
        end.modify(change.only_for(qp_type));
    }
}

/// Gives both ends UC QPs in place of their own, or skips the case.
pub(crate) fn switch_to_uc(a: &mut End, b: &mut End) -> Outcome {
    both_need(a, b, Capabilities::UC)?;
    for end in [a, b] {
        end.replace_qp(end.config(SIZES).with_qp_type(QpType::Uc));
    }
    Ok(())
}

/// Gives both ends another QP as their own, and connects those. The old ones stay as they are.
#[track_caller]
pub(crate) fn new_pair(a: &mut End, b: &mut End, of_b: QpConfig) -> (Qp, Qp) {
    a.qp = a.device.create_qp(&a.config(SIZES).with_qp_type(of_b.qp_type())).unwrap();
    b.qp = b.device.create_qp(&of_b).unwrap();
    connect(a, b);
    (a.qp, b.qp)
}

/// Takes the two ends' own QPs back to `Reset`.
#[track_caller]
pub(crate) fn reset(a: &mut End, b: &mut End) {
    a.modify(QpAttr::to(QpState::Reset));
    b.modify(QpAttr::to(QpState::Reset));
}
