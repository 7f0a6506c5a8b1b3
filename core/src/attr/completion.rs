//! What a device reports about a finished request.

use super::layout::{attributes, coded_enum, flags};
use crate::{Lid, Port, Qpn, Rkey, Status};

coded_enum! {
    /// What a finished request did.
    pub enum Opcode {
        /// It sent a message.
        Send = 0,
        /// It wrote to the peer's memory.
        Write = 1,
        /// It read the peer's memory.
        Read = 2,
        /// It compared and swapped a word of the peer's.
        CompareSwap = 3,
        /// It added to a word of the peer's.
        FetchAdd = 4,
        /// It bound a memory window.
        BindWindow = 5,
        /// It invalidated the key of a memory window.
        Invalidate = 6,
        /// It stored a word of the peer's, all at once.
        AtomicWrite = 9,
        /// It received a message.
        Recv = 128,
        /// A write with immediate data took this receive, and left its memory alone.
        RecvWrite = 129,
    }
}

flags! {
    stored
    /// What came with a received message.
    pub struct CompletionFlags: u16 {
        /// The first 40 bytes are a global route header.
        const GRH = 1;
        /// There is immediate data.
        const IMMEDIATE = 1 << 1;
        /// The sender invalidated a key.
        const INVALIDATED = 1 << 3;
    }
}

attributes! {
    /// A finished request, as a provider and the raw layer report it.
    ///
    /// Unless the status is success, only `wr_id`, `qpn`, `qp_context` and `vendor_code` mean anything.
    pub struct WorkCompletion[64] {
        /// The word that the request was posted with.
        wr_id, with_wr_id: u64;
        /// The word that the QP was created with.
        qp_context, with_qp_context: u64;
        /// The device's own account of an error.
        vendor_code, with_vendor_code: u64;
        /// How the request ended.
        status, with_status: Status;
        /// The bytes received, or read, or written by the write that took a receive.
        byte_len, with_byte_len: u32;
        /// The immediate data in host order, if the flags say that there is any.
        immediate, with_immediate: u32;
        /// The key that the sender invalidated, if the flags say that it did.
        invalidated, with_invalidated: Rkey;
        /// The local QP.
        qpn, with_qpn: Qpn;
        /// The QP that sent a datagram.
        source_qpn, with_source_qpn: Qpn;
        /// What came with a received message.
        flags, with_flags: CompletionFlags;
        /// The index of a received datagram's P_Key.
        pkey_index, with_pkey_index: u16;
        /// The LID that sent a datagram.
        source_lid, with_source_lid: Lid;
        /// What the request did.
        opcode, with_opcode: Opcode;
        /// A received datagram's service level.
        service_level, with_service_level: u8;
        /// The low bits of the LID that a datagram was sent to.
        destination_path_bits, with_destination_path_bits: u8;
    }
}

/// Who sent a datagram. Its addresses are in the first 40 bytes of the receive: see
/// [`Grh::from_prefix`](crate::Grh::from_prefix).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub struct Sender {
    /// The sending QP.
    pub qpn: Qpn,
    /// The index of the datagram's P_Key. Only special QPs are sure to be told.
    pub pkey_index: u16,
    /// The sender's LID, on InfiniBand.
    pub lid: Lid,
    /// The service level: on RoCE, the priority in the VLAN tag.
    pub service_level: u8,
    /// The low bits of the LID that it sent to.
    pub path_bits: u8,
    /// Whether the 40 bytes hold a header, as they always do on RoCE.
    pub has_grh: bool,
    /// The port that the datagram came to.
    pub port: Port,
}

impl Sender {
    /// The sender of the datagram that `received` reports, for a QP on `port`.
    pub const fn new(received: &WorkCompletion, port: Port) -> Self {
        Self {
            qpn: received.source_qpn(),
            pkey_index: received.pkey_index(),
            lid: received.source_lid(),
            service_level: received.service_level(),
            path_bits: received.destination_path_bits(),
            has_grh: received.flags().contains(CompletionFlags::GRH),
            port,
        }
    }
}
