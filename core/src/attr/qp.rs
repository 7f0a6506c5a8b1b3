//! Creating, changing and querying a queue pair.

use super::layout::{attributes, coded_enum, flags, nested};
use super::{Access, AddressVector};
use crate::{AckTimeout, Cq, Mtu, Pd, Port, Psn, Qkey, Qpn, RnrDelay, Srq};

coded_enum! {
    /// A QP's transport service.
    pub enum QpType {
        /// Reliable connected.
        Rc = 2,
        /// Unreliable connected.
        Uc = 3,
        /// Unreliable datagram.
        Ud = 4,
        /// Whole Ethernet frames, with no transport.
        RawEthernet = 8,
        /// QP 0, which carries subnet management datagrams. libibverbs has no code for this one or
        /// those after it.
        Smi = 0xf0,
        /// QP 1, which carries every other management datagram.
        Gsi = 0xf1,
        /// Reliable datagram, which no provider has.
        Rd = 0xf2,
    }
}

impl QpType {
    /// Whether each send names its receiver, and each receive starts with a 40-byte prefix.
    #[inline]
    pub const fn is_datagram(self) -> bool {
        matches!(self, Self::Ud | Self::Smi | Self::Gsi)
    }

    pub(crate) const fn is_special(self) -> bool {
        matches!(self, Self::Smi | Self::Gsi)
    }

    pub(crate) const fn is_connected(self) -> bool {
        matches!(self, Self::Rc | Self::Uc)
    }

    /// The attributes that a QP of this type has.
    pub(crate) const fn fields(self) -> QpMask {
        use QpMask as M;
        let common = M::STATE.union(M::CURRENT_STATE).union(M::NOTIFY_DRAINED);
        let common = common.union(M::PORT).union(M::SIZES);
        let reliability = M::ACK_TIMEOUT.union(M::RETRY_COUNT).union(M::RNR_RETRY);
        let reliability = reliability.union(M::RNR_DELAY).union(M::INITIATOR_DEPTH);
        let connected = M::all().difference(M::QKEY);
        match self {
            Self::Rc => connected,
            Self::Uc => connected.difference(reliability).difference(M::RESPONDER_RESOURCES),
            Self::Ud | Self::Smi | Self::Gsi => {
                common.union(M::PKEY_INDEX).union(M::QKEY).union(M::SEND_PSN)
            }
            _ => common,
        }
    }
}

coded_enum! {
    /// A QP's state. It can become `Error` at any time.
    pub enum QpState {
        /// As created. Nothing can be posted.
        Reset = 0,
        /// Receives can be posted, but no packet is taken.
        Init = 1,
        /// Ready to receive.
        Rtr = 2,
        /// Ready to send.
        Rts = 3,
        /// Send queue drain: requests that have not started wait.
        Sqd = 4,
        /// The send queue has failed, and the receive queue has not.
        Sqe = 5,
        /// Failed. Every request completes as `Flushed`.
        Error = 6,
    }
}

coded_enum! {
    /// How far a QP is from using its alternate path.
    pub enum MigrationState {
        /// No alternate path is ready.
        Migrated = 0,
        /// An alternate path is loaded here.
        Rearm = 1,
        /// Both ends have an alternate path.
        Armed = 2,
    }
}

flags! {
    stored
    /// The fields of a [`QpAttr`] that are set. Each bit is named for its field.
    pub struct QpMask: u32 {
        /// `state`.
        const STATE = 1;
        /// `current_state`.
        const CURRENT_STATE = 1 << 1;
        /// `notify_drained`.
        const NOTIFY_DRAINED = 1 << 2;
        /// `access`.
        const ACCESS = 1 << 3;
        /// `pkey_index`.
        const PKEY_INDEX = 1 << 4;
        /// `port`.
        const PORT = 1 << 5;
        /// `qkey`.
        const QKEY = 1 << 6;
        /// `path`.
        const PATH = 1 << 7;
        /// `path_mtu`.
        const PATH_MTU = 1 << 8;
        /// `ack_timeout`.
        const ACK_TIMEOUT = 1 << 9;
        /// `retry_count`.
        const RETRY_COUNT = 1 << 10;
        /// `rnr_retry`.
        const RNR_RETRY = 1 << 11;
        /// `recv_psn`.
        const RECV_PSN = 1 << 12;
        /// `initiator_depth`.
        const INITIATOR_DEPTH = 1 << 13;
        /// `alternate_path`, with its P_Key index and timeout.
        const ALTERNATE_PATH = 1 << 14;
        /// `rnr_delay`.
        const RNR_DELAY = 1 << 15;
        /// `send_psn`.
        const SEND_PSN = 1 << 16;
        /// `responder_resources`.
        const RESPONDER_RESOURCES = 1 << 17;
        /// `migration_state`.
        const MIGRATION_STATE = 1 << 18;
        /// `sizes`.
        const SIZES = 1 << 19;
        /// `destination_qpn`.
        const DESTINATION_QPN = 1 << 20;
    }
}

attributes! {
    /// How much a QP's queues hold.
    pub struct QpSizes[24] {
        /// The most requests outstanding in the send queue.
        send_depth, with_send_depth: u32;
        /// The most receives outstanding.
        recv_depth, with_recv_depth: u32;
        /// The most segments in a request of the send queue.
        send_segments, with_send_segments: u32;
        /// The most segments in a receive.
        recv_segments, with_recv_segments: u32;
        /// The most bytes in an inline request.
        max_inline, with_max_inline: u32;
    }
}

impl QpSizes {
    /// Queues of these depths, with one segment in a request and no inline data.
    pub const fn new(send_depth: u32, recv_depth: u32) -> Self {
        let sizes = Self::ZERO.with_send_depth(send_depth).with_recv_depth(recv_depth);
        sizes.with_send_segments(1).with_recv_segments(1)
    }

    /// Sets both `send_segments` and `recv_segments`.
    #[must_use]
    pub const fn with_segments(self, segments: u32) -> Self {
        self.with_send_segments(segments).with_recv_segments(segments)
    }
}

attributes! {
    /// What a QP is created with.
    pub struct QpConfig[96] {
        /// A word of the caller's, which raw completions carry.
        context, with_context: u64;
        /// Its protection domain.
        pd, with_pd: Pd;
        /// Where the send queue's requests complete.
        send_cq, with_send_cq: Cq;
        /// Where receives complete.
        recv_cq, with_recv_cq: Cq;
        /// The shared receive queue that it takes receives from, in place of a queue of its own.
        srq, with_srq: Srq => Option<Srq>;
        /// How much its queues hold.
        sizes, with_sizes: QpSizes;
        /// Its transport service.
        qp_type, with_qp_type: QpType;
        /// Whether every raw request completes, signalled or not. Safe requests always do.
        signal_all, with_signal_all: bool;
        /// The most reads and atomics that it may ever have outstanding. The device lowers this to
        /// its own limit.
        initiator_depth, with_initiator_depth: u8;
        /// The most reads and atomics that it may ever be answering. The device lowers this to its
        /// own limit.
        responder_resources, with_responder_resources: u8;
    }
}

impl QpConfig {
    /// [`new`](Self::new) for a reliable connected QP.
    #[inline(always)]
    pub const fn rc(pd: Pd, cq: Cq, sizes: QpSizes) -> Self {
        Self::new(QpType::Rc, pd, cq, sizes)
    }

    /// A QP whose two queues complete on `cq`, with as many reads in flight as its type and the
    /// device allow.
    #[inline(always)]
    pub const fn new(qp_type: QpType, pd: Pd, cq: Cq, sizes: QpSizes) -> Self {
        Self::ZERO
            .with_qp_type(qp_type)
            .with_pd(pd)
            .with_send_cq(cq)
            .with_recv_cq(cq)
            .with_sizes(sizes)
            .with_initiator_depth(u8::MAX)
            .with_responder_resources(u8::MAX)
    }
}

attributes! {
    /// A change to a QP, or the answer to a query. Each builder sets its field's bit in the mask.
    ///
    /// [`init`](Self::init), [`ready_to_receive`](Self::ready_to_receive) and
    /// [`ready_to_send`](Self::ready_to_send) start from all that those transitions require of an RC
    /// QP, and [`only_for`](Self::only_for) fits them to another type.
    pub struct QpAttr[208] {
        /// The fields that are set.
        mask, with_mask: QpMask;
        /// What peers may do through this QP. Memory regions must allow it too.
        access, with_access: Access, sets QpMask::ACCESS;
        /// The Q_Key of a datagram QP.
        qkey, with_qkey: Qkey, sets QpMask::QKEY;
        /// The peer's QP.
        destination_qpn, with_destination_qpn: Qpn, sets QpMask::DESTINATION_QPN;
        /// The number of the next packet to send.
        send_psn, with_send_psn: Psn, sets QpMask::SEND_PSN;
        /// The number of the next packet to receive.
        recv_psn, with_recv_psn: Psn, sets QpMask::RECV_PSN;
        /// The path to the peer.
        path, with_path: AddressVector, sets QpMask::PATH;
        /// The path to migrate to.
        alternate_path, with_alternate_path: AddressVector, sets QpMask::ALTERNATE_PATH;
        /// How much the queues hold.
        sizes, with_sizes: QpSizes, sets QpMask::SIZES;
        /// The index of the P_Key.
        pkey_index, with_pkey_index: u16, sets QpMask::PKEY_INDEX;
        /// The index of the P_Key on the alternate path.
        alternate_pkey_index, with_alternate_pkey_index: u16;
        /// The state.
        state, with_state: QpState, sets QpMask::STATE;
        /// The state that the QP must be in for the change to apply.
        current_state, with_current_state: QpState, sets QpMask::CURRENT_STATE;
        /// How far the QP is from using its alternate path.
        migration_state, with_migration_state: MigrationState, sets QpMask::MIGRATION_STATE;
        /// The local port.
        port, with_port: Port, sets QpMask::PORT;
        /// The most payload in a packet.
        path_mtu, with_path_mtu: Mtu => Option<Mtu>, sets QpMask::PATH_MTU;
        /// How long to wait for an acknowledgement.
        ack_timeout, with_ack_timeout: AckTimeout, sets QpMask::ACK_TIMEOUT;
        /// How long to wait for one on the alternate path.
        alternate_ack_timeout, with_alternate_ack_timeout: AckTimeout;
        /// How often to send again after a timeout or a lost packet: 0 to 7.
        retry_count, with_retry_count: u8, sets QpMask::RETRY_COUNT;
        /// How often to send again to a peer with no receive posted: 0 to 6, or 7 for ever.
        rnr_retry, with_rnr_retry: u8, sets QpMask::RNR_RETRY;
        /// How long the peer should wait when no receive is posted here.
        rnr_delay, with_rnr_delay: RnrDelay, sets QpMask::RNR_DELAY;
        /// The most reads and atomics to have outstanding.
        initiator_depth, with_initiator_depth: u8, sets QpMask::INITIATOR_DEPTH;
        /// The most reads and atomics that the peer may have outstanding.
        responder_resources, with_responder_resources: u8, sets QpMask::RESPONDER_RESOURCES;
        /// Whether to raise an event once the send queue has drained.
        notify_drained, with_notify_drained: bool, sets QpMask::NOTIFY_DRAINED;
        /// In a query: whether the send queue is still draining.
        is_draining, with_draining: bool;
        /// In a query: whether the QP's connection ended less than twice its `ack_timeout` ago, so
        /// that its packets may still be about. A new connection should wait, or use other PSNs.
        is_in_time_wait, with_time_wait: bool;
    }
}

impl QpAttr {
    /// A move to `state` that sets nothing else: all that `Reset` and `Error` need.
    #[inline(always)]
    pub const fn to(state: QpState) -> Self {
        Self::ZERO.with_state(state)
    }

    /// The move of a connected QP from `Reset` to `Init` on `port`. It leaves it to each memory
    /// region to say what peers may do.
    #[inline(always)]
    pub const fn init(port: Port) -> Self {
        Self::to(QpState::Init).with_port(port).with_pkey_index(0).with_access(Access::REMOTE)
    }

    /// The move of an RC QP from `Init` to `Rtr`, answering one read or atomic at a time.
    pub const fn ready_to_receive(path: AddressVector, mtu: Mtu, peer: Qpn, psn: Psn) -> Self {
        Self::to(QpState::Rtr)
            .with_path(path)
            .with_path_mtu(mtu)
            .with_destination_qpn(peer)
            .with_recv_psn(psn)
            .with_responder_resources(1)
            .with_rnr_delay(RnrDelay::DEFAULT)
    }

    /// The move of an RC QP from `Rtr` to `Rts`, with every retry there is and one read or atomic
    /// at a time.
    pub const fn ready_to_send(psn: Psn) -> Self {
        Self::to(QpState::Rts)
            .with_send_psn(psn)
            .with_ack_timeout(AckTimeout::DEFAULT)
            .with_retry_count(7)
            .with_rnr_retry(7)
            .with_initiator_depth(1)
    }

    /// Leaves out the fields that a QP of this type does not have.
    #[must_use]
    pub const fn only_for(self, qp_type: QpType) -> Self {
        self.with_mask(self.mask().intersection(qp_type.fields()))
    }

    /// Takes over the fields of `change` that its mask names.
    pub fn apply(&mut self, change: &Self) {
        macro_rules! copy {
            ($($bit:ident: $($field:ident),*;)*) => {$(
                if change.mask().contains(QpMask::$bit) {
                    $(self.$field = change.$field;)*
                }
            )*};
        }
        copy! {
            STATE: state;
            NOTIFY_DRAINED: notify_drained;
            ACCESS: access;
            PKEY_INDEX: pkey_index;
            PORT: port;
            QKEY: qkey;
            PATH: path;
            PATH_MTU: path_mtu;
            ACK_TIMEOUT: ack_timeout;
            RETRY_COUNT: retry_count;
            RNR_RETRY: rnr_retry;
            RECV_PSN: recv_psn;
            INITIATOR_DEPTH: initiator_depth;
            ALTERNATE_PATH: alternate_path, alternate_pkey_index, alternate_ack_timeout;
            RNR_DELAY: rnr_delay;
            SEND_PSN: send_psn;
            RESPONDER_RESOURCES: responder_resources;
            MIGRATION_STATE: migration_state;
            SIZES: sizes;
            DESTINATION_QPN: destination_qpn;
        }
        *self = self.with_mask(self.mask() | change.mask().difference(QpMask::CURRENT_STATE));
    }
}

nested!(QpSizes);
