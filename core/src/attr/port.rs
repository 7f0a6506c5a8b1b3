//! A port's state and limits.

use super::layout::{attributes, coded_enum, flags};
use crate::{Lid, Mtu};

coded_enum! {
    /// The logical state of a port.
    pub enum PortState {
        /// No state: in a change, leave it as it is.
        Nop = 0,
        /// There is no link.
        Down = 1,
        /// There is a link, but no subnet manager has set it up.
        Init = 2,
        /// Set up, and waiting to be made active.
        Armed = 3,
        /// Carrying traffic.
        Active = 4,
        /// Active, but recovering from a link error.
        ActiveDefer = 5,
    }
}

coded_enum! {
    /// What a port is plugged into.
    pub enum LinkLayer {
        /// The device does not say.
        Unspecified = 0,
        /// An InfiniBand subnet.
        InfiniBand = 1,
        /// Ethernet.
        Ethernet = 2,
    }
}

flags! {
    stored
    /// The capability mask of a port, as in the PortInfo attribute.
    pub struct PortCapabilities: u32 {
        /// A subnet manager runs here.
        const SUBNET_MANAGER = 1 << 1;
        /// It sends notices.
        const NOTICES = 1 << 2;
        /// It sends traps.
        const TRAPS = 1 << 3;
        /// It supports automatic path migration.
        const AUTOMATIC_MIGRATION = 1 << 5;
        /// It maps service levels to virtual lanes.
        const SL_MAPPING = 1 << 6;
        /// It has a system image GUID.
        const SYSTEM_IMAGE_GUID = 1 << 11;
        /// A connection manager answers here.
        const CONNECTION_MANAGER = 1 << 16;
        /// It tunnels SNMP.
        const SNMP_TUNNELING = 1 << 17;
        /// It can be reinitialised.
        const REINIT = 1 << 18;
        /// A device manager answers here.
        const DEVICE_MANAGER = 1 << 19;
        /// It answers a vendor's management class.
        const VENDOR_CLASS = 1 << 20;
        /// It can be asked to register with the subnet again.
        const CLIENT_REREGISTRATION = 1 << 25;
        /// Its GIDs are IP addresses.
        const IP_BASED_GIDS = 1 << 26;
    }
}

attributes! {
    /// A port's state and limits.
    pub struct PortAttr[64] {
        /// What it can do.
        capabilities, with_capabilities: PortCapabilities;
        /// How many entries its GID table has. Some may be empty.
        gid_table_len, with_gid_table_len: u32;
        /// The most bytes in one message.
        max_message_size, with_max_message_size: u32;
        /// Packets dropped for a wrong P_Key.
        bad_pkey_count, with_bad_pkey_count: u32;
        /// Datagrams dropped for a wrong Q_Key.
        bad_qkey_count, with_bad_qkey_count: u32;
        /// How many entries its P_Key table has.
        pkey_table_len, with_pkey_table_len: u16;
        /// Its base LID.
        lid, with_lid: Lid;
        /// The LID of its subnet manager.
        sm_lid, with_sm_lid: Lid;
        /// Its logical state.
        state, with_state: PortState;
        /// The largest MTU that it could use.
        max_mtu, with_max_mtu: Mtu => Option<Mtu>;
        /// The largest MTU that its link carries.
        active_mtu, with_active_mtu: Mtu => Option<Mtu>;
        /// How many low bits of a LID select a path.
        lmc, with_lmc: u8;
        /// The code for its number of virtual lanes.
        max_vls, with_max_vls: u8;
        /// The service level that reaches its subnet manager.
        sm_service_level, with_sm_service_level: u8;
        /// The longest that a packet takes across the subnet: 4.096 µs × 2^this.
        subnet_timeout, with_subnet_timeout: u8;
        /// The subnet manager's answer to its init type.
        init_type_reply, with_init_type_reply: u8;
        /// The code for its link's width.
        active_width, with_active_width: u8;
        /// The code for its link's speed: a bit each for SDR, DDR, QDR, FDR10, FDR, EDR, HDR, NDR and
        /// XDR, from the lowest.
        active_speed, with_active_speed: u16;
        /// The code for its physical state: 2 is polling, 3 is disabled and 5 is up.
        physical_state, with_physical_state: u8;
        /// What it is plugged into.
        link_layer, with_link_layer: LinkLayer;
    }
}
