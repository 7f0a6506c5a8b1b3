//! The record of a node.

use core::fmt;

use zerocopy::network_endian::U16;
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout, Unaligned};

use super::Record;
use crate::Lid;
use crate::attr::layout::flags;
use crate::mad::smp::{NodeDescription, NodeInfo};

/// A node, as seen by one of its LIDs. It is 108 bytes, as on the wire.
#[derive(Clone, Copy, PartialEq, Eq)]
#[derive(FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
#[repr(C)]
pub struct NodeRecord {
    lid: U16,
    reserved: U16,
    info: NodeInfo,
    description: NodeDescription,
}

const _: () = assert!(size_of::<NodeRecord>() == 108);

impl NodeRecord {
    /// Every field zero.
    pub const ZERO: Self = Self::new(Lid::new(0), NodeInfo::ZERO, NodeDescription::ZERO);

    /// A record of these parts.
    pub const fn new(lid: Lid, info: NodeInfo, description: NodeDescription) -> Self {
        Self { lid: U16::new(lid.get()), reserved: U16::ZERO, info, description }
    }

    /// The base LID of one of its ports.
    pub const fn lid(&self) -> Lid {
        Lid::new(self.lid.get())
    }

    /// What it answers by that port.
    pub const fn info(&self) -> NodeInfo {
        self.info
    }

    /// What it calls itself.
    pub const fn description(&self) -> NodeDescription {
        self.description
    }
}

impl fmt::Debug for NodeRecord {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("NodeRecord")
            .field("lid", &self.lid())
            .field("info", &self.info)
            .field("description", &self.description)
            .finish()
    }
}

#[cfg(feature = "defmt")]
impl defmt::Format for NodeRecord {
    fn format(&self, out: defmt::Formatter<'_>) {
        defmt::write!(out, "NodeRecord({}, {}, {})", self.lid(), self.info, self.description);
    }
}

flags! {
    /// The fields of a [`NodeRecord`] that count in a request. Each bit is named for its field.
    pub struct NodeMask: u64 {
        /// `lid`.
        const LID = 1;
        /// `node_type`.
        const NODE_TYPE = 1 << 4;
        /// `port_count`.
        const PORT_COUNT = 1 << 5;
        /// `system_image_guid`.
        const SYSTEM_IMAGE_GUID = 1 << 6;
        /// `node_guid`.
        const NODE_GUID = 1 << 7;
        /// `port_guid`.
        const PORT_GUID = 1 << 8;
        /// `pkey_table_len`.
        const PKEY_TABLE_LEN = 1 << 9;
        /// `device_id`.
        const DEVICE_ID = 1 << 10;
        /// `revision`.
        const REVISION = 1 << 11;
        /// `local_port`.
        const LOCAL_PORT = 1 << 12;
        /// `vendor`.
        const VENDOR = 1 << 13;
        /// `description`.
        const DESCRIPTION = 1 << 14;
    }
}

impl Record for NodeRecord {
    type Mask = NodeMask;
}
