//! Creating a QP, and reading its context back.

use std::collections::VecDeque;

use bareverbs::{Arena, QpConfig, QpSizes, QpState, QpType, Qpn};

use crate::card::state::Card;
use crate::ifc::*;
use crate::parts::limits::MAX_STARTED;
use crate::parts::limits::{LOG_MAX_QUEUE, LOG_MAX_READS, MAX_RECEIVE_WQE};
use crate::parts::objects::{Id, Kind, named};
use crate::parts::qp::{Qp, Receives};
use crate::parts::receives::ReceiveRing;
use crate::parts::refusal::{Outcome, Refusal, check};
use crate::parts::ring::{Buffer, Paging};
use crate::parts::sends::SendRing;
use crate::roce::handles::HANDLES;
use crate::transport::QueuePair;

/// The service type of the QP with which Linux changes keys. The model's takes only NOPs.
pub(super) const REGISTRATION: u32 = 0xc;

const OWN_RQ: u32 = 0;
const SHARED_RQ: u32 = 1;
const NO_RQ: u32 = 3;

/// How many packets may be unacknowledged. A card does not split reads, so this is large.
const WINDOW: u32 = 1 << 10;

fn qp_type(context: &[u8]) -> Outcome<QpType> {
    match qpc::ST.of(context) {
        0 | REGISTRATION => Ok(QpType::Rc),
        1 => Ok(QpType::Uc),
        2 => Ok(QpType::Ud),
        8 => Ok(QpType::Gsi),
        _ => Err(Refusal::bad("st")),
    }
}

fn uses(context: &[u8]) -> Vec<Id> {
    let used = [
        (Kind::Uar, qpc::UAR_PAGE, true),
        (Kind::Pd, qpc::PD, qpc::ST.of(context) != REGISTRATION),
        (Kind::Cq, qpc::CQN_SND, true),
        (Kind::Cq, qpc::CQN_RCV, true),
        (Kind::Rmp, qpc::SRQN_RMPN_XRQN, qpc::RQ_TYPE.of(context) == SHARED_RQ),
    ];
    used.into_iter().filter(|it| it.2).map(|(kind, field, _)| Id(kind, field.of(context))).collect()
}

fn check_options(context: &[u8]) -> Outcome {
    check(qpc::PM_STATE.of(context) == 3, "pm_state")?;
    check(!qpc::WQ_SIGNATURE.is_set(context), "wq_signature")?;
    check(!qpc::CS_REQ.is_set(context) && !qpc::CS_RES.is_set(context), "cs_req or cs_res")?;
    check(qpc::LOG_SQ_SIZE.of(context) <= LOG_MAX_QUEUE, "log_sq_size")?;
    check(qpc::LOG_RQ_SIZE.of(context) <= LOG_MAX_QUEUE, "log_rq_size")?;
    check(16 << qpc::LOG_RQ_STRIDE.of(context) <= MAX_RECEIVE_WQE, "log_rq_stride")?;
    check(matches!(qpc::RQ_TYPE.of(context), OWN_RQ | SHARED_RQ | NO_RQ), "rq_type")
}

impl Card {
    pub(in crate::card) fn create_qp(&mut self, input: &[u8], output: &mut [u8]) -> Outcome {
        let context = &input[create_qp_in::QPC.range()];
        let qp_type = qp_type(context)?;
        check_options(context)?;
        check(qp_type != QpType::Gsi || self.gsi_qp().is_none(), "st: there is a QP 1 already")?;

        let (has_own, record) = (qpc::RQ_TYPE.of(context) == OWN_RQ, qpc::DBR_ADDR.get(context));
        let (receives, stride) =
            (1u16 << qpc::LOG_RQ_SIZE.of(context), 16usize << qpc::LOG_RQ_STRIDE.of(context));
        let offset = if has_own { u64::from(receives) * stride as u64 } else { 0 };
        let blocks =
            if qpc::NO_SQ.is_set(context) { 0 } else { 1u16 << qpc::LOG_SQ_SIZE.of(context) };
        check(
            blocks == 0 || offset.is_multiple_of(64),
            "log_rq_size: the send ring is not aligned",
        )?;
        let paging = Paging {
            pages: create_qp_in::PAS.entries(input),
            log_page_size: qpc::LOG_PAGE_SIZE.of(context),
            page_offset: qpc::PAGE_OFFSET.of(context),
        };
        let buffer = Buffer::new(self.bus(), paging, offset + 64 * u64::from(blocks), false)?;
        let number =
            self.create(Kind::Qp, &uses(context), buffer.ranges_with(self.bus(), record, 8)?)?;

        let sizes = QpSizes::new(MAX_STARTED.into(), 1).with_segments(64).with_max_inline(1024);
        let config = QpConfig::new(qp_type, HANDLES.pd, HANDLES.cq, sizes)
            .with_responder_resources(1 << LOG_MAX_READS);
        let transport = QueuePair::new(
            Arena::heap(),
            (HANDLES.qp, Qpn::new(number)),
            &config,
            &self.env.srqs,
            WINDOW,
        );
        let qp = Qp {
            number,
            created: context.to_vec(),
            context: context.to_vec(),
            transport: transport.expect("the heap has room"),
            sends: SendRing::new(buffer.clone(), offset, blocks, record, qpc::UAR_PAGE.of(context)),
            started: VecDeque::new(),
            receives: match qpc::RQ_TYPE.of(context) {
                OWN_RQ => Receives::Own(ReceiveRing::cyclic(buffer, receives, stride, record)),
                SHARED_RQ => Receives::Shared(qpc::SRQN_RMPN_XRQN.of(context)),
                _ => Receives::None,
            },
            held: None,
            has_failed: false,
        };
        self.own.qps.insert(number, Box::new(qp));
        create_qp_out::QPN.set(output, number);
        Ok(())
    }

    /// The number of the QP that is QP 1 on the wire.
    pub(in crate::card) fn gsi_qp(&self) -> Option<u32> {
        self.own.qps.values().find(|qp| qp.transport.qp_type() == QpType::Gsi).map(|qp| qp.number)
    }

    pub(in crate::card) fn query_qp(&mut self, input: &[u8], output: &mut [u8]) -> Outcome {
        let qp = named(&mut self.own.qps, Kind::Qp, query_qp_in::QPN.of(input))?;
        let (live, into) = (qp.transport.query(), query_qp_out::QPC.within_mut(output));
        put(into, 0, &qp.context);
        let state: u8 = match live.state() {
            QpState::Reset => 0,
            QpState::Init => 1,
            QpState::Rtr => 2,
            QpState::Rts => 3,
            QpState::Sqe => 4,
            _ => 6,
        };
        qpc::STATE.set(into, state);
        qpc::NEXT_SEND_PSN.set(into, live.send_psn().get());
        qpc::NEXT_RCV_PSN.set(into, live.recv_psn().get());
        qpc::HW_SQ_WQEBB_COUNTER.set(into, qp.sends.oldest);
        if let Receives::Own(ring) = &qp.receives {
            qpc::HW_RQ_COUNTER.set(into, ring.taken);
        }
        Ok(())
    }
}
