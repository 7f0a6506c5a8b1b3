//! The commands that create a QP, move it between its states, and ask about it.

use bareverbs::{Access, Error, Mtu, Psn, QpAttr, QpMask, QpState, Result, Status};
use bareverbs_hal::BusAddr;

use super::{Service, Shape, Vector};
use crate::card::{Card, Kind, Number};
use crate::ifc::*;
use crate::memory::Span;

const PORT: u8 = 1;
/// There is no alternate path.
const MIGRATED: u8 = 3;
/// The card asks for an acknowledgement at least every 2⁸ packets.
const LOG_ACK_EVERY: u8 = 8;
/// Atomic operations are as InfiniBand defines them.
const STANDARD_ATOMICS: u8 = 1;
const FROM_SRQ: u8 = 1;

/// The bits that say which of a transition's optional fields count.
mod option {
    pub(super) const READ: u32 = 1 << 1;
    pub(super) const ATOMIC: u32 = 1 << 2;
    pub(super) const WRITE: u32 = 1 << 3;
    pub(super) const QKEY: u32 = 1 << 5;
    pub(super) const RNR_DELAY: u32 = 1 << 6;
}

/// What each of a QP's commands repeats.
#[derive(Clone, Copy)]
pub(crate) struct QpContext {
    pub(crate) number: Number,
    pub(crate) service: Service,
    pd: Number,
    send_cq: Number,
    recv_cq: Number,
    record: BusAddr,
}

impl QpContext {
    /// Creates a QP in `span`. Its completions carry `slot`.
    pub(crate) fn create(
        card: &mut Card,
        service: Service,
        [pd, send_cq, recv_cq]: [Number; 3],
        (shape, span): (&Shape, Span),
        srq: Option<Number>,
        slot: usize,
    ) -> Result<Self> {
        let ([rings, record], mut input) = (shape.parts(span)?, create_qp_in::ZERO);
        let qp = Self { number: Number(0), service, pd, send_cq, recv_cq, record: record.bus() };
        let context = qp
            .start(input.part_mut(create_qp_in::QPC))
            .set(qpc::LOG_SQ_SIZE, shape.send_blocks.ilog2())
            .set(qpc::UAR_PAGE, card.uar.number())
            .set(qpc::USER_INDEX, slot as u64)
            .set(qpc::TS_FORMAT, card.caps.stamps_qps)
            .set(qpc::DBR_ADDR, qp.record.get());
        match srq {
            Some(srq) => context.set(qpc::RQ_TYPE, FROM_SRQ).set(qpc::SRQN_RMPN_XRQN, srq),
            None => context
                .set(qpc::LOG_RQ_SIZE, shape.recv_entries.checked_ilog2().unwrap_or(0))
                .set(qpc::LOG_RQ_STRIDE, shape.recv_stride.ilog2()),
        };
        card.create_in(Kind::QP, &mut input, rings).map(|number| Self { number, ..qp })
    }

    fn start<'a>(&self, context: &'a mut [u8]) -> &'a mut [u8] {
        context
            .set(qpc::ST, self.service as u8)
            .set(qpc::PM_STATE, MIGRATED)
            .set(qpc::PD, self.pd)
            .set(qpc::CQN_SND, self.send_cq)
            .set(qpc::CQN_RCV, self.recv_cq)
    }

    /// Moves the QP from the state `from` to that of `attr`, with the fields of `attr` that `mask`
    /// names. `path` stands for the one in `attr`.
    pub(crate) fn modify(
        &self,
        card: &mut Card,
        from: QpState,
        (attr, mask): (&QpAttr, QpMask),
        path: Option<&Vector>,
    ) -> Result<()> {
        use QpState::{Init, Reset, Rtr, Rts, Sqe};
        let opcode = match (from, attr.state()) {
            (Reset, Init) => op::RST2INIT_QP,
            (Init, Init) => op::INIT2INIT_QP,
            (Init, Rtr) => op::INIT2RTR_QP,
            (Rtr, Rts) => op::RTR2RTS_QP,
            (Rts, Rts) => op::RTS2RTS_QP,
            (Sqe, Rts) => op::SQERR2RTS_QP,
            _ => return Err(Error::new(Status::InvalidState, "the card has no such transition")),
        };
        // All of these commands have one layout.
        let mut input = rst2init_qp_in::ZERO;
        input.set(rst2init_qp_in::QPN, self.number);
        if from != Reset {
            input.set(rst2init_qp_in::OPT_PARAM_MASK, self.options(attr.state(), mask));
        }
        let context = self.start(input.part_mut(rst2init_qp_in::QPC));
        context.set(qpc::LOG_ACK_REQ_FREQ, LOG_ACK_EVERY);
        if from == Reset {
            context.set(qpc::DBR_ADDR, self.record.get());
        }
        self.set_sizes(context, card, attr.path_mtu().filter(|_| mask.contains(QpMask::PATH_MTU)));
        if self.options(attr.state(), mask) & option::WRITE != 0 {
            set_access(context, attr, card.caps.has_atomics);
        }
        set_numbers(context, attr, mask);
        let primary = context.part_mut(qpc::PRIMARY_ADDRESS_PATH);
        if mask.intersects(QpMask::PORT | QpMask::PATH) || self.service == Service::General {
            primary.set(ads::VHCA_PORT_NUM, PORT);
        }
        if mask.contains(QpMask::ACK_TIMEOUT) {
            primary.set(ads::ACK_TIMEOUT, attr.ack_timeout().get());
        }
        path.into_iter().for_each(|path| path.describe(primary));
        card.tell(opcode, &mut input)
    }

    fn options(&self, to: QpState, mask: QpMask) -> u32 {
        let access = match self.service {
            Service::Rc => option::READ | option::ATOMIC | option::WRITE,
            Service::Uc => option::WRITE,
            Service::Ud | Service::General => 0,
        };
        let rnr_delay = if to == QpState::Rts { option::RNR_DELAY } else { 0 };
        [
            (QpMask::ACCESS | QpMask::RESPONDER_RESOURCES, access),
            (QpMask::QKEY, option::QKEY),
            (QpMask::RNR_DELAY, rnr_delay),
        ]
        .into_iter()
        .filter(|&(fields, _)| mask.intersects(fields))
        .fold(0, |options, (_, bits)| options | bits)
    }

    fn set_sizes(&self, context: &mut [u8], card: &Card, path_mtu: Option<Mtu>) {
        let one_packet = |mtu: Mtu| (mtu, mtu.bytes().ilog2());
        let sizes = match self.service {
            Service::General => Some(one_packet(Mtu::B256)),
            Service::Ud => Some(one_packet(Mtu::B4096)),
            Service::Rc | Service::Uc => path_mtu.map(|mtu| (mtu, card.caps.log_message_bytes)),
        };
        if let Some((mtu, log_message_bytes)) = sizes {
            context.set(qpc::MTU, mtu.code()).set(qpc::LOG_MSG_MAX, log_message_bytes);
        }
    }

    /// Moves the QP from any state to `Error`.
    pub(crate) fn fail(&self, card: &mut Card) -> Result<()> {
        card.tell(op::_2ERR_QP, { qp_2err_in::ZERO }.set(qp_2err_in::QPN, self.number))
    }

    /// Moves the QP from any state to `Reset`.
    pub(crate) fn reset(&self, card: &mut Card) -> Result<()> {
        card.tell(op::_2RST_QP, { qp_2rst_in::ZERO }.set(qp_2rst_in::QPN, self.number))
    }

    /// The card's state for the QP, and the next PSNs that it will send and receive.
    pub(crate) fn query(&self, card: &mut Card) -> Result<(QpState, [Psn; 2])> {
        let mut input = query_qp_in::ZERO;
        let output =
            card.ask(op::QUERY_QP, input.set(query_qp_in::QPN, self.number), query_qp_out::ZERO)?;
        let context = output.part(query_qp_out::QPC);
        let state = match context.field(qpc::STATE) {
            0 => QpState::Reset,
            1 => QpState::Init,
            2 => QpState::Rtr,
            3 => QpState::Rts,
            4 => QpState::Sqe,
            _ => QpState::Error,
        };
        Ok((
            state,
            [qpc::NEXT_SEND_PSN, qpc::NEXT_RCV_PSN].map(|psn| Psn::new(context.number(psn))),
        ))
    }
}

/// The card has no way to say "no reads in flight" but to forbid them.
fn set_access(context: &mut [u8], attr: &QpAttr, has_atomics: bool) {
    let answers = |access| attr.responder_resources() > 0 && attr.access().contains(access);
    context.set(qpc::RWE, attr.access().contains(Access::REMOTE_WRITE));
    context.set(qpc::RRE, answers(Access::REMOTE_READ));
    if has_atomics && answers(Access::REMOTE_ATOMIC) {
        context.set(qpc::RAE, true).set(qpc::ATOMIC_MODE, STANDARD_ATOMICS);
    }
}

fn set_numbers(context: &mut [u8], attr: &QpAttr, mask: QpMask) {
    // Both are powers of two on the card. Neither may lead to more reads than the peer answers.
    let asked = attr.initiator_depth().checked_ilog2().unwrap_or(0);
    let answered = u32::from(attr.responder_resources()).next_power_of_two().ilog2();
    for (bit, field, value) in [
        (QpMask::QKEY, qpc::Q_KEY, attr.qkey().get()),
        (QpMask::DESTINATION_QPN, qpc::REMOTE_QPN, attr.destination_qpn().get()),
        (QpMask::RECV_PSN, qpc::NEXT_RCV_PSN, attr.recv_psn().get()),
        (QpMask::SEND_PSN, qpc::NEXT_SEND_PSN, attr.send_psn().get()),
        (QpMask::RNR_DELAY, qpc::MIN_RNR_NAK, attr.rnr_delay().get().into()),
        (QpMask::RETRY_COUNT, qpc::RETRY_COUNT, attr.retry_count().into()),
        (QpMask::RNR_RETRY, qpc::RNR_RETRY, attr.rnr_retry().into()),
        (QpMask::INITIATOR_DEPTH, qpc::LOG_SRA_MAX, asked),
        (QpMask::RESPONDER_RESOURCES, qpc::LOG_RRA_MAX, answered),
    ] {
        if mask.contains(bit) {
            context.set(field, value);
        }
    }
}
