//! A completion queue, and its entries.

use super::ring::Buffer;
use crate::ifc::*;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum CqeKind {
    #[default]
    Sent = 0,
    WrittenWithImmediate = 1,
    Received = 2,
    ReceivedWithImmediate = 3,
    SendError = 13,
    ReceiveError = 14,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Cqe {
    pub(crate) kind: CqeKind,
    pub(crate) syndrome: u8,
    /// The number of the QP, SQ or RQ.
    pub(crate) queue: u32,
    pub(crate) user_index: u32,
    pub(crate) wqe_opcode: u8,
    pub(crate) wqe_index: u16,
    pub(crate) byte_count: u32,
    pub(crate) immediate: u32,
    /// The source QP, under flags that describe the datagram.
    pub(crate) source: u32,
    pub(crate) vlan: Option<u16>,
    pub(crate) checksum: u16,
    pub(crate) is_solicited: bool,
}

impl Cqe {
    pub(crate) fn is_error(&self) -> bool {
        matches!(self.kind, CqeKind::SendError | CqeKind::ReceiveError)
    }

    /// Without its owner bit.
    pub(crate) fn entry(&self) -> [u8; 64] {
        let mut entry = [0; 64];
        put(&mut entry, 20, self.checksum.to_be_bytes());
        put(&mut entry, 24, self.source.to_be_bytes());
        entry[29] = self.vlan.is_some().into();
        put(&mut entry, 30, self.vlan.unwrap_or(0).to_be_bytes());
        put(&mut entry, 32, self.user_index.to_be_bytes());
        put(&mut entry, 36, self.immediate.to_be_bytes());
        put(&mut entry, 44, self.byte_count.to_be_bytes());
        entry[55] = self.syndrome;
        put(&mut entry, 56, (u32::from(self.wqe_opcode) << 24 | self.queue).to_be_bytes());
        put(&mut entry, 60, self.wqe_index.to_be_bytes());
        entry[63] = (self.kind as u8) << 4 | u8::from(self.is_solicited) << 1;
        entry
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Armed {
    No,
    ForSolicited,
    ForAny,
}

pub(crate) struct Cq {
    pub(crate) context: Vec<u8>,
    pub(crate) buffer: Buffer,
    pub(crate) log_len: u32,
    /// 64 or 128.
    pub(crate) stride: u64,
    pub(crate) record: u64,
    pub(crate) produced: u32,
    /// What `produced` was just after the last CQE that was solicited or an error.
    pub(crate) solicited: Option<u32>,
    pub(crate) armed: Armed,
    /// How many events it has raised. An arming counts only if it carries this number's low bits.
    pub(crate) events: u32,
    pub(crate) has_overrun: bool,
}
