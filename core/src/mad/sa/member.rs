//! The record of a multicast group's member.

use super::{Record, Selector};
use crate::attr::layout::flags;
use crate::mad::layout::structure;
use crate::{Gid, Lid, Mtu, Pkey, Qkey};

structure! {
    /// A port's membership of a multicast group.
    pub struct MemberRecord[52] {
        /// The group's GID.
        group, with_group: Gid, 0 + 128;
        /// The member's GID.
        member, with_member: Gid, 128 + 128;
        /// The group's Q_Key.
        qkey, with_qkey: Qkey, 256 + 32;
        /// The group's LID.
        lid, with_lid: Lid, 288 + 16;
        /// How the MTU is meant.
        mtu_selector, with_mtu_selector: Selector, 304 + 2;
        /// The group's MTU.
        mtu, with_mtu: Mtu => Option<Mtu>, 306 + 6;
        /// The traffic class of its packets.
        traffic_class, with_traffic_class: u8, 312 + 8;
        /// Its partition.
        pkey, with_pkey: Pkey, 320 + 16;
        /// How the rate is meant.
        rate_selector, with_rate_selector: Selector, 336 + 2;
        /// The code for its rate.
        rate, with_rate: u8, 338 + 6;
        /// How the lifetime is meant.
        lifetime_selector, with_lifetime_selector: Selector, 344 + 2;
        /// The longest that its packets take: 4.096 µs × 2^this.
        lifetime, with_lifetime: u8, 346 + 6;
        /// Its service level.
        service_level, with_service_level: u8, 352 + 4;
        /// The flow label of its packets.
        flow_label, with_flow_label: u32, 356 + 20;
        /// How many routers they may cross.
        hop_limit, with_hop_limit: u8, 376 + 8;
        /// How far the group reaches; 2 is the subnet.
        scope, with_scope: u8, 384 + 4;
        /// A bit each for a full member, a listener, a sender, and a sender that is a full member.
        join_state, with_join_state: u8, 388 + 4;
        /// Whether another port joined for the member.
        is_proxy, with_proxy: bool, 392 + 1;
    }
}

flags! {
    /// The fields of a [`MemberRecord`] that count in a request. Each bit is named for its field.
    pub struct MemberMask: u64 {
        /// `group`.
        const GROUP = 1;
        /// `member`.
        const MEMBER = 1 << 1;
        /// `qkey`.
        const QKEY = 1 << 2;
        /// `lid`.
        const LID = 1 << 3;
        /// `mtu_selector`.
        const MTU_SELECTOR = 1 << 4;
        /// `mtu`.
        const MTU = 1 << 5;
        /// `traffic_class`.
        const TRAFFIC_CLASS = 1 << 6;
        /// `pkey`.
        const PKEY = 1 << 7;
        /// `rate_selector`.
        const RATE_SELECTOR = 1 << 8;
        /// `rate`.
        const RATE = 1 << 9;
        /// `lifetime_selector`.
        const LIFETIME_SELECTOR = 1 << 10;
        /// `lifetime`.
        const LIFETIME = 1 << 11;
        /// `service_level`.
        const SERVICE_LEVEL = 1 << 12;
        /// `flow_label`.
        const FLOW_LABEL = 1 << 13;
        /// `hop_limit`.
        const HOP_LIMIT = 1 << 14;
        /// `scope`.
        const SCOPE = 1 << 15;
        /// `join_state`.
        const JOIN_STATE = 1 << 16;
        /// `is_proxy`.
        const IS_PROXY = 1 << 17;
    }
}

impl Record for MemberRecord {
    type Mask = MemberMask;
}
