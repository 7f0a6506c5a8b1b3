//! A QP's changes of state. Each takes only its own fields from its command's context, and the
//! optional ones that its mask names.

use bareverbs::{
    Access, AckTimeout, AddressVector, Arena, Gid, Mtu, Port, Psn, Qkey, QpAttr, QpState, QpType,
    Qpn, RnrDelay,
};

use crate::card::state::Card;
use crate::ifc::*;
use crate::parts::addresses::{ip_at, mac_at};
use crate::parts::limits::{LOG_MAX_MESSAGE, LOG_MAX_READS};
use crate::parts::objects::{Id, Kind, missing};
use crate::parts::qp::{Qp, Receives};
use crate::parts::refusal::{Outcome, Refusal, check};
use crate::port::Path;
use crate::violation::Rule;

const READS: u32 = 1 << 1;
const ATOMICS: u32 = 1 << 2;
const WRITES: u32 = 1 << 3;
const PKEY_INDEX: u32 = 1 << 4;
const QKEY: u32 = 1 << 5;
const RNR_DELAY: u32 = 1 << 6;
const MIGRATION: u32 = 1 << 10;
const PORT: u32 = 1 << 16;
const ACCESS: u32 = READS | ATOMICS | WRITES;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::card) enum Transition {
    ResetToInit,
    InitToInit,
    InitToRtr,
    RtrToRts,
    RtsToRts,
    SqErrorToRts,
}

impl Transition {
    fn states(self) -> (QpState, QpState) {
        match self {
            Self::ResetToInit => (QpState::Reset, QpState::Init),
            Self::InitToInit => (QpState::Init, QpState::Init),
            Self::InitToRtr => (QpState::Init, QpState::Rtr),
            Self::RtrToRts => (QpState::Rtr, QpState::Rts),
            Self::RtsToRts => (QpState::Rts, QpState::Rts),
            Self::SqErrorToRts => (QpState::Sqe, QpState::Rts),
        }
    }

    /// The bits that `opt_param_mask` may have.
    fn options(self, qp_type: QpType) -> u32 {
        let of_transition = match self {
            Self::ResetToInit => 0,
            Self::InitToInit => ACCESS | QKEY | PKEY_INDEX | PORT,
            Self::InitToRtr => ACCESS | QKEY | PKEY_INDEX,
            Self::RtrToRts | Self::RtsToRts => ACCESS | QKEY | RNR_DELAY | MIGRATION,
            Self::SqErrorToRts => ACCESS | QKEY | RNR_DELAY,
        };
        of_transition
            & match qp_type {
                QpType::Rc => !QKEY,
                QpType::Uc => WRITES | PKEY_INDEX | PORT | MIGRATION,
                _ => QKEY | PKEY_INDEX | PORT,
            }
    }
}

/// Copies what a transition takes from `given` to `context`.
fn merge(transition: Transition, options: u32, given: &[u8], context: &mut [u8]) {
    use qpc::*;
    let (mut fields, mut of_path, options) = match transition {
        Transition::ResetToInit => (vec![], vec![], ACCESS | QKEY | PKEY_INDEX | PORT),
        Transition::InitToRtr => {
            use ads::*;
            let own = vec![MTU, LOG_MSG_MAX, REMOTE_QPN, NEXT_RCV_PSN, MIN_RNR_NAK, LOG_RRA_MAX];
            let ends = [SRC_ADDR_INDEX, RGID_RIP, RMAC_47_32, RMAC_31_0, UDP_SPORT];
            let marks = [HOP_LIMIT, TCLASS, DSCP, FLOW_LABEL, ETH_PRIO, STAT_RATE];
            (own, [&ends[..], &marks].concat(), options)
        }
        Transition::RtrToRts => {
            let own = vec![NEXT_SEND_PSN, RETRY_COUNT, RNR_RETRY, LOG_SRA_MAX, LOG_ACK_REQ_FREQ];
            (own, vec![ads::ACK_TIMEOUT], options)
        }
        _ => (vec![], vec![], options),
    };
    let chosen = |&(option, _): &(u32, Field)| options & option != 0;
    let optional = [
        (READS, RRE),
        (WRITES, RWE),
        (ATOMICS, RAE),
        (ATOMICS, ATOMIC_MODE),
        (QKEY, Q_KEY),
        (RNR_DELAY, MIN_RNR_NAK),
    ];
    fields.extend(optional.into_iter().filter(chosen).map(|(_, field)| field));
    let optional = [(PKEY_INDEX, ads::PKEY_INDEX), (PORT, ads::VHCA_PORT_NUM)];
    of_path.extend(optional.into_iter().filter(chosen).map(|(_, field)| field));

    fields.iter().for_each(|field| field.set(context, field.get::<u128>(given)));
    let (given, path) =
        (PRIMARY_ADDRESS_PATH.within(given), PRIMARY_ADDRESS_PATH.within_mut(context));
    of_path.iter().for_each(|field| field.set(path, field.get::<u128>(given)));
}

fn path_of(path: &[u8]) -> Path {
    Path {
        source_index: ads::SRC_ADDR_INDEX.get(path),
        ip: ip_at(ads::RGID_RIP.within(path)),
        mac: mac_at(ads::RMAC_47_32, path),
        udp_port: ads::UDP_SPORT.get(path),
        hop_limit: ads::HOP_LIMIT.get(path),
        traffic_class: ads::DSCP.get::<u8>(path) << 2,
        flow_label: ads::FLOW_LABEL.get(path),
        priority: ads::ETH_PRIO.get(path),
    }
}

/// What the transport must know of a context, but for its path and its PSNs.
fn attributes(context: &[u8], state: QpState) -> Outcome<QpAttr> {
    let path = qpc::PRIMARY_ADDRESS_PATH.within(context);
    check(ads::VHCA_PORT_NUM.of(path) == 1, "vhca_port_num")?;
    check(!ads::PKEY_INDEX.is_set(path), "pkey_index")?;
    check(qpc::LOG_SRA_MAX.of(context) <= LOG_MAX_READS, "log_sra_max")?;
    check(qpc::LOG_RRA_MAX.of(context) <= LOG_MAX_READS, "log_rra_max")?;
    let mut access = Access::empty();
    access.set(Access::REMOTE_READ, qpc::RRE.is_set(context));
    access.set(Access::REMOTE_WRITE, qpc::RWE.is_set(context));
    access.set(Access::REMOTE_ATOMIC, qpc::RAE.is_set(context) && qpc::ATOMIC_MODE.is_set(context));
    Ok(QpAttr::to(state)
        .with_port(Port::FIRST)
        .with_pkey_index(0)
        .with_access(access)
        .with_qkey(Qkey::new(qpc::Q_KEY.of(context)))
        .with_destination_qpn(Qpn::new(qpc::REMOTE_QPN.of(context)))
        .with_rnr_delay(RnrDelay::new(qpc::MIN_RNR_NAK.get(context)))
        .with_responder_resources(1 << qpc::LOG_RRA_MAX.of(context))
        .with_initiator_depth(1 << qpc::LOG_SRA_MAX.of(context))
        .with_ack_timeout(AckTimeout::new(ads::ACK_TIMEOUT.get(path)))
        .with_retry_count(qpc::RETRY_COUNT.get(context))
        .with_rnr_retry(qpc::RNR_RETRY.get(context)))
}

impl Card {
    fn change_qp(
        &mut self,
        number: u32,
        change: impl FnOnce(&mut Self, &mut Qp) -> Outcome,
    ) -> Outcome {
        self.with_qp(number, change).unwrap_or_else(|| Err(missing(Id(Kind::Qp, number))))
    }

    /// The commands of all six transitions have one layout.
    pub(in crate::card) fn modify_qp(&mut self, transition: Transition, input: &[u8]) -> Outcome {
        let (options, given) =
            (rst2init_qp_in::OPT_PARAM_MASK.of(input), rst2init_qp_in::QPC.within(input));
        self.change_qp(rst2init_qp_in::QPN.of(input), |card, qp| {
            let ((from, to), state) = (transition.states(), qp.transport.state());
            if state != from {
                // A driver cannot know that a QP has just failed.
                return Err(match state {
                    QpState::Error | QpState::Sqe
                        if matches!(from, QpState::Rtr | QpState::Rts) =>
                    {
                        Refusal::blameless(status::BAD_QP_STATE)
                    }
                    _ => Refusal::new(
                        status::BAD_QP_STATE,
                        Rule::Order,
                        format!("the QP is in {state:?}"),
                    ),
                });
            }
            check(options & !transition.options(qp.transport.qp_type()) == 0, "opt_param_mask")?;
            let mut context = qp.context.clone();
            merge(transition, options, given, &mut context);
            let mut attr = attributes(&context, to)?;
            if transition == Transition::InitToRtr {
                attr = card.connect(&context, attr)?;
            } else if transition == Transition::RtrToRts {
                attr = attr.with_send_psn(Psn::new(qpc::NEXT_SEND_PSN.of(&context)));
            }
            let modified = qp.transport.modify(Arena::heap(), &attr, &card.ports, &mut card.env);
            modified.map_err(|error| Refusal::bad(&error.to_string()))?;
            qp.context = context;
            Ok(())
        })
    }

    /// Adds what a QP needs in order to receive.
    fn connect(&mut self, context: &[u8], attr: QpAttr) -> Outcome<QpAttr> {
        let mtu = Mtu::from_code(qpc::MTU.get(context)).ok_or_else(|| Refusal::bad("mtu"))?;
        let log_message = qpc::LOG_MSG_MAX.of(context);
        check((mtu.bytes().ilog2()..=LOG_MAX_MESSAGE).contains(&log_message), "log_msg_max")?;
        let attr = attr.with_path_mtu(mtu).with_recv_psn(Psn::new(qpc::NEXT_RCV_PSN.of(context)));
        // Only RC and UC have a path of their own.
        if qpc::ST.of(context) > 1 {
            return Ok(attr);
        }
        let path = path_of(qpc::PRIMARY_ADDRESS_PATH.within(context));
        self.ports.staged = Some(self.own.addresses.route(&path).map_err(Refusal::bad)?);
        Ok(attr.with_path(AddressVector::new(Port::FIRST, Gid::ZERO, path.ip.into())))
    }

    pub(in crate::card) fn stop_qp(&mut self, input: &[u8], _: &mut [u8]) -> Outcome {
        self.change_qp(qp_2err_in::QPN.of(input), |card, qp| {
            card.force(qp, QpState::Error);
            Ok(())
        })
    }

    pub(in crate::card) fn reset_qp(&mut self, input: &[u8], _: &mut [u8]) -> Outcome {
        self.change_qp(qp_2rst_in::QPN.of(input), |card, qp| {
            card.force(qp, QpState::Reset);
            qp.context.clone_from(&qp.created);
            qp.sends.reset();
            qp.started.clear();
            (qp.held, qp.has_failed) = (None, false);
            if let Receives::Own(ring) = &mut qp.receives {
                ring.reset();
            }
            Ok(())
        })
    }
}
