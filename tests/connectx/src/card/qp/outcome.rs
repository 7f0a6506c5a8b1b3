//! How a QP's completions become CQEs, and how it fails.

use std::mem;

use bareverbs::provider::Notice;
use bareverbs::{
    Arena, CompletionFlags, EventKind, Opcode, QpAttr, QpState, QpType, Status, WorkCompletion,
};

use crate::card::state::Card;
use crate::ifc::{qpc, syndrome};
use crate::parts::cq::{Cqe, CqeKind};
use crate::parts::eq::{Event, QpEvent};
use crate::parts::qp::{Qp, Receives, Started};

fn syndrome_of(status: Status) -> Option<u8> {
    Some(match status {
        Status::Success => return None,
        Status::LocalLengthError => syndrome::LOCAL_LENGTH,
        Status::LocalProtectionError => syndrome::LOCAL_PROTECTION,
        Status::Flushed => syndrome::FLUSHED,
        Status::BadResponse => syndrome::BAD_RESPONSE,
        Status::LocalAccessError | Status::InvalidationError => syndrome::LOCAL_ACCESS,
        Status::RemoteInvalidRequest => syndrome::REMOTE_INVALID_REQUEST,
        Status::RemoteAccessError => syndrome::REMOTE_ACCESS,
        Status::RemoteOperationError => syndrome::REMOTE_OP,
        Status::RetryExceeded => syndrome::RETRY_EXCEEDED,
        Status::RnrRetryExceeded => syndrome::RNR_RETRY_EXCEEDED,
        _ => syndrome::LOCAL_QP_OP,
    })
}

impl Card {
    /// Lends a QP apart from the rest of the card.
    pub(in crate::card) fn with_qp<T>(
        &mut self,
        number: u32,
        work: impl FnOnce(&mut Self, &mut Qp) -> T,
    ) -> Option<T> {
        let mut qp = self.own.qps.remove(&number)?;
        let outcome = work(self, &mut qp);
        self.own.qps.insert(number, qp);
        Some(outcome)
    }

    pub(super) fn end_send(
        &mut self,
        qp: &mut Qp,
        wqe: Started,
        syndrome: Option<u8>,
        byte_count: u32,
    ) {
        qp.sends.oldest = wqe.end;
        if wqe.is_signaled || syndrome.is_some() {
            let cqe = Cqe {
                kind: if syndrome.is_some() { CqeKind::SendError } else { CqeKind::Sent },
                syndrome: syndrome.unwrap_or(0),
                wqe_opcode: wqe.opcode,
                wqe_index: wqe.index,
                byte_count,
                ..qp.cqe()
            };
            self.complete(qpc::CQN_SND.of(&qp.context), &cqe);
        }
    }

    fn fail_receive(&mut self, qp: &Qp, wqe_index: u16, syndrome: u8) {
        let cqe = Cqe { kind: CqeKind::ReceiveError, syndrome, wqe_index, ..qp.cqe() };
        self.complete(qpc::CQN_RCV.of(&qp.context), &cqe);
    }

    fn end_receive(&mut self, qp: &mut Qp, done: &WorkCompletion, arrival: &Cqe) {
        let Some(wqe_index) = qp.held.take() else { return };
        if let Some(syndrome) = syndrome_of(done.status()) {
            return self.fail_receive(qp, wqe_index, syndrome);
        }
        let (kind, immediate) =
            match (done.opcode(), done.flags().contains(CompletionFlags::IMMEDIATE)) {
                (Opcode::RecvWrite, _) => (CqeKind::WrittenWithImmediate, done.immediate()),
                (_, true) => (CqeKind::ReceivedWithImmediate, done.immediate()),
                _ => (CqeKind::Received, arrival.immediate),
            };
        let Cqe { queue, user_index, .. } = qp.cqe();
        let cqe = Cqe {
            kind,
            immediate,
            queue,
            user_index,
            wqe_index,
            byte_count: done.byte_len(),
            ..*arrival
        };
        self.complete(qpc::CQN_RCV.of(&qp.context), &cqe);
    }

    /// Reports what a call of the transport has done. `arrival` describes its packet, if it had one.
    pub(super) fn settle(&mut self, qp: &mut Qp, notices: Vec<Notice>, arrival: &Cqe) {
        for notice in notices {
            let kind = match notice {
                Notice::Object(EventKind::CommEstablished(_)) => QpEvent::Established,
                Notice::Object(EventKind::QpAccessError(_)) => QpEvent::AccessError,
                Notice::Object(EventKind::QpRequestError(_)) => QpEvent::InvalidRequest,
                _ => QpEvent::Catastrophe,
            };
            self.raise(Event::Qp(kind, qp.number));
        }
        for done in mem::take(&mut self.env.cqs.0) {
            if matches!(done.opcode(), Opcode::Recv | Opcode::RecvWrite) {
                self.end_receive(qp, &done, arrival);
            } else if let Some(wqe) = qp.started.pop_front() {
                self.end_send(qp, wqe, syndrome_of(done.status()), done.byte_len());
            }
        }
        self.flush(qp);
    }

    /// Flushes what is in the rings of a QP that has failed.
    fn flush(&mut self, qp: &mut Qp) {
        let state = qp.transport.state();
        while matches!(state, QpState::Error | QpState::Sqe)
            && let Some(fetched) = qp.sends.peek(self.bus(), qp.number)
        {
            qp.sends.next = fetched.end;
            self.end_send(qp, (&fetched).into(), Some(syndrome::FLUSHED), 0);
        }
        if state != QpState::Error {
            return;
        }
        while let Receives::Own(ring) = &mut qp.receives
            && let Some(receive) = ring.take(self.bus(), &self.report)
        {
            self.fail_receive(qp, receive.index, syndrome::FLUSHED);
        }
        if !mem::replace(&mut qp.has_failed, true) && matches!(qp.receives, Receives::Shared(_)) {
            self.raise(Event::Qp(QpEvent::LastWqe, qp.number));
        }
    }

    /// Moves a QP to a state that needs no attributes.
    pub(super) fn force(&mut self, qp: &mut Qp, state: QpState) {
        let moved =
            qp.transport.modify(Arena::heap(), &QpAttr::to(state), &self.ports, &mut self.env);
        moved.expect("only attributes can be refused");
        self.settle(qp, Vec::new(), &Cqe::default());
    }

    /// Ends the oldest WQE with an error. Only RC takes the receive queue down with it.
    pub(super) fn fail_send(&mut self, qp: &mut Qp, wqe: Started, syndrome: u8) {
        self.end_send(qp, wqe, Some(syndrome), 0);
        self.force(
            qp,
            if qp.transport.qp_type() == QpType::Rc { QpState::Error } else { QpState::Sqe },
        );
    }

    /// Fails a QP that is running, if one of its CQs has overrun.
    pub(super) fn check_cqs(&mut self, qp: &mut Qp) {
        let has_overrun = |cq: u32| self.own.cqs.get(&cq).is_some_and(|cq| cq.has_overrun);
        if !matches!(qp.transport.state(), QpState::Reset | QpState::Error)
            && [qpc::CQN_SND, qpc::CQN_RCV].iter().any(|cq| has_overrun(cq.of(&qp.context)))
        {
            self.raise(Event::Qp(QpEvent::Catastrophe, qp.number));
            self.force(qp, QpState::Error);
        }
    }
}
