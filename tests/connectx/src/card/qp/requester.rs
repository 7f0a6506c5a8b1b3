//! A QP's turn: handing WQEs to the transport, running its timer, and taking its packets.

use std::mem;

use bareverbs::raw::{Operation, Payload, SendRequest, Sge};
use bareverbs::{Destination, QpState};

use super::context::REGISTRATION;
use crate::card::state::Card;
use crate::ifc::{qpc, syndrome};
use crate::memory::Scope;
use crate::parts::cq::Cqe;
use crate::parts::limits::MAX_STARTED;
use crate::parts::qp::{Qp, Started};
use crate::parts::sends::Fetched;
use crate::parts::wqe::{Flaw, NOP, Segment, Work};
use crate::port::Cables;
use crate::roce::handles::HANDLES;
use crate::transport::Role;
use crate::violation::Rule;

/// The most packets that a half of a QP sends in one turn.
const QUANTUM: u32 = 16;

/// Why a WQE does not go to the transport.
enum Unstarted {
    Nop,
    Flawed(Flaw),
    Failed(u8),
}

impl From<Flaw> for Unstarted {
    fn from(flaw: Flaw) -> Self {
        Self::Flawed(flaw)
    }
}

fn split(segments: &[Segment<'_>]) -> (Vec<u8>, Vec<Sge>) {
    let (mut inline, mut pointers) = (Vec::new(), Vec::new());
    for segment in segments {
        match *segment {
            Segment::Inline(bytes) => inline.extend(bytes),
            Segment::Pointer(sge) => pointers.push(sge),
        }
    }
    (inline, pointers)
}

impl Card {
    /// Says whether the QP got anywhere.
    pub(in crate::card) fn take_turn(&mut self, qp: &mut Qp) -> bool {
        self.env.memory.scope = Scope { local_pd: qp.pd(), remote_pd: qp.pd(), reverses: false };
        self.ports.mtu = self.port.roce_mtu();
        let (before, mut notices) = (qp.sends.oldest, Vec::new());
        qp.transport.on_timer(&mut self.env, &mut self.ports, &mut |notice| notices.push(notice));
        self.settle(qp, mem::take(&mut notices), &Cqe::default());
        self.check_cqs(qp);
        if self.is_congested() {
            return false;
        }
        self.start_wqes(qp);
        for role in [Role::Responder, Role::Requester] {
            if qp.transport.has_work(role) {
                let (ways, mut budget) =
                    ((&mut Cables(&mut self.outbox), &mut self.ports), QUANTUM);
                qp.transport
                    .transmit(role, ways, &mut self.env, &mut budget, &mut |it| notices.push(it));
            }
        }
        self.settle(qp, notices, &Cqe::default());
        qp.sends.oldest != before || !self.outbox.frames.is_empty()
    }

    fn start_wqes(&mut self, qp: &mut Qp) {
        // The transport has room for one datagram's route.
        let room = if qp.transport.qp_type().is_datagram() { 1 } else { MAX_STARTED.into() };
        while qp.transport.state() == QpState::Rts
            && qp.started.len() < room
            && qp.sends.has_work()
            && let Some(fetched) = qp.sends.peek(self.bus(), qp.number)
        {
            let (outcome, wqe) = (self.start(qp, &fetched), Started::from(&fetched));
            // What the transport does not carry ends in its turn, after all before it.
            if outcome.is_err() && !qp.started.is_empty() {
                break;
            }
            qp.sends.next = fetched.end;
            self.counts.wqes += 1;
            match outcome {
                Ok(()) => qp.started.push_back(wqe),
                Err(Unstarted::Nop) => self.end_send(qp, wqe, None, 0),
                Err(Unstarted::Flawed(flaw)) => {
                    self.report.note(
                        Rule::Wqe,
                        format!("WQE {} of QP {:#x}: {flaw}", fetched.index, qp.number),
                    );
                    self.fail_send(qp, wqe, syndrome::LOCAL_QP_OP);
                }
                Err(Unstarted::Failed(syndrome)) => {
                    self.faults.wqe = None;
                    self.fail_send(qp, wqe, syndrome);
                }
            }
        }
    }

    fn start(&mut self, qp: &mut Qp, Fetched { wqe, flaw, .. }: &Fetched) -> Result<(), Unstarted> {
        flaw.map_or(Ok(()), Err)?;
        if let Some(syndrome) = self.faults.wqe {
            return Err(Unstarted::Failed(syndrome));
        } else if wqe.opcode() == NOP {
            return Err(Unstarted::Nop);
        } else if qpc::ST.of(&qp.context) == REGISTRATION {
            return Err("the model has no UMR".into());
        }
        let Work { mut operation, datagram, immediate, segments } =
            wqe.work(qp.transport.qp_type())?;
        let (inline, pointers) = split(&segments);
        let payload = match (inline.is_empty(), pointers.is_empty() && !operation.fetches()) {
            (true, _) => Payload::Segments(&pointers),
            (false, true) => Payload::Inline(&inline),
            (false, false) => {
                return Err("inline data is with pointers, or where a result goes".into());
            }
        };
        let is_atomic =
            matches!(operation, Operation::CompareSwap { .. } | Operation::FetchAdd { .. });
        let mut longest = 1 << qpc::LOG_MSG_MAX.of(&qp.context);
        if let Some(to) = datagram {
            self.env.routes[0] = Some((HANDLES.ah, self.own.addresses.route(&to.path)?));
            operation = Operation::SendTo(Destination::new(HANDLES.ah, to.qpn, to.qkey));
            longest = 128 << qpc::MTU.of(&qp.context);
        }
        if payload.byte_len() > longest || is_atomic && payload.byte_len() != 8 {
            return Err(Unstarted::Failed(syndrome::LOCAL_LENGTH));
        }
        let request = SendRequest::new(0, operation, payload)
            .with_flags(wqe.flags())
            .with_immediate(immediate);
        qp.transport
            .post_send(&request, false, &mut self.env.cqs)
            .map_err(|_| "it is too long".into())
    }
}
