//! A QP: its rings, and the transport behind them.

use std::collections::VecDeque;

use bareverbs::QpState;

use super::cq::Cqe;
use super::receives::ReceiveRing;
use super::sends::{Fetched, SendRing};
use crate::ifc::qpc;
use crate::transport::QueuePair;

pub(crate) enum Receives {
    Own(ReceiveRing),
    /// The number of its RMP.
    Shared(u32),
    None,
}

/// A WQE that has been read.
#[derive(Clone, Copy)]
pub(crate) struct Started {
    pub(crate) index: u16,
    pub(crate) end: u16,
    pub(crate) opcode: u8,
    pub(crate) is_signaled: bool,
}

impl From<&Fetched> for Started {
    fn from(Fetched { index, end, wqe, .. }: &Fetched) -> Self {
        Self { index: *index, end: *end, opcode: wqe.opcode(), is_signaled: wqe.is_signaled() }
    }
}

pub(crate) struct Qp {
    pub(crate) number: u32,
    /// As it was created, and as the transitions since the last reset have left it.
    pub(crate) created: Vec<u8>,
    pub(crate) context: Vec<u8>,
    pub(crate) transport: QueuePair,
    pub(crate) sends: SendRing,
    /// The WQEs that the transport has, oldest first.
    pub(crate) started: VecDeque<Started>,
    pub(crate) receives: Receives,
    /// The index of the receive that the transport has. It gets one at a time.
    pub(crate) held: Option<u16>,
    /// Its entry into the error state has been dealt with.
    pub(crate) has_failed: bool,
}

impl Qp {
    pub(crate) fn takes_doorbells(&self) -> bool {
        matches!(self.transport.state(), QpState::Rts | QpState::Sqe | QpState::Error)
    }

    pub(crate) fn pd(&self) -> u32 {
        qpc::PD.of(&self.context)
    }

    pub(crate) fn cqe(&self) -> Cqe {
        Cqe { queue: self.number, user_index: qpc::USER_INDEX.of(&self.context), ..Cqe::default() }
    }
}
