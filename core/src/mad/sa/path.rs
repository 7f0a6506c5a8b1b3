//! The record of a path.

use super::{Record, Selector};
use crate::attr::layout::flags;
use crate::mad::layout::structure;
use crate::{Gid, Lid, Mtu, Pkey};

structure! {
    /// A way from one port to another.
    pub struct PathRecord[64] {
        /// The service that it is for.
        service_id, with_service_id: u64, 0 + 64;
        /// The GID at its end.
        destination, with_destination: Gid, 64 + 128;
        /// The GID at its start.
        source, with_source: Gid, 192 + 128;
        /// The LID at its end.
        destination_lid, with_destination_lid: Lid, 320 + 16;
        /// The LID at its start.
        source_lid, with_source_lid: Lid, 336 + 16;
        /// The flow label of its global route header.
        flow_label, with_flow_label: u32, 356 + 20;
        /// How many routers it may cross. Above 1, it needs a global route header.
        hop_limit, with_hop_limit: u8, 376 + 8;
        /// The traffic class of that header.
        traffic_class, with_traffic_class: u8, 384 + 8;
        /// Whether it works backwards too.
        is_reversible, with_reversible: bool, 392 + 1;
        /// In a request, the most paths wanted between two GIDs.
        path_count, with_path_count: u8, 393 + 7;
        /// Its partition.
        pkey, with_pkey: Pkey, 400 + 16;
        /// Its class of service.
        qos_class, with_qos_class: u16, 416 + 12;
        /// Its service level.
        service_level, with_service_level: u8, 428 + 4;
        /// How the MTU is meant.
        mtu_selector, with_mtu_selector: Selector, 432 + 2;
        /// Its MTU.
        mtu, with_mtu: Mtu => Option<Mtu>, 434 + 6;
        /// How the rate is meant.
        rate_selector, with_rate_selector: Selector, 440 + 2;
        /// The code for its rate.
        rate, with_rate: u8, 442 + 6;
        /// How the lifetime is meant.
        lifetime_selector, with_lifetime_selector: Selector, 448 + 2;
        /// The longest that a packet takes on it: 4.096 µs × 2^this.
        lifetime, with_lifetime: u8, 450 + 6;
        /// Its rank among the paths of a response; 0 is the best.
        preference, with_preference: u8, 456 + 8;
    }
}

flags! {
    /// The fields of a [`PathRecord`] that count in a request. Each bit is named for its field.
    pub struct PathMask: u64 {
        /// `service_id`.
        const SERVICE_ID = 0b11;
        /// `destination`.
        const DESTINATION = 1 << 2;
        /// `source`.
        const SOURCE = 1 << 3;
        /// `destination_lid`.
        const DESTINATION_LID = 1 << 4;
        /// `source_lid`.
        const SOURCE_LID = 1 << 5;
        /// `flow_label`.
        const FLOW_LABEL = 1 << 8;
        /// `hop_limit`.
        const HOP_LIMIT = 1 << 9;
        /// `traffic_class`.
        const TRAFFIC_CLASS = 1 << 10;
        /// `is_reversible`.
        const IS_REVERSIBLE = 1 << 11;
        /// `path_count`.
        const PATH_COUNT = 1 << 12;
        /// `pkey`.
        const PKEY = 1 << 13;
        /// `qos_class`.
        const QOS_CLASS = 1 << 14;
        /// `service_level`.
        const SERVICE_LEVEL = 1 << 15;
        /// `mtu_selector`.
        const MTU_SELECTOR = 1 << 16;
        /// `mtu`.
        const MTU = 1 << 17;
        /// `rate_selector`.
        const RATE_SELECTOR = 1 << 18;
        /// `rate`.
        const RATE = 1 << 19;
        /// `lifetime_selector`.
        const LIFETIME_SELECTOR = 1 << 20;
        /// `lifetime`.
        const LIFETIME = 1 << 21;
        /// `preference`.
        const PREFERENCE = 1 << 22;
    }
}

impl Record for PathRecord {
    type Mask = PathMask;
}
