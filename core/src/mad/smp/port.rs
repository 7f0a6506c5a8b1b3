//! The attributes of a port.

use core::fmt;

use zerocopy::network_endian::{U16, U64};
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout, Unaligned};

use crate::mad::layout::structure;
use crate::{Guid, Lid, Mtu, Pkey, Port, PortCapabilities, PortState};

structure! {
    /// A port's state and settings. Its modifier is the port's number; to an adapter, 0 means the one
    /// that was asked. A switch has its LID, and all else about addressing, on port 0 only.
    ///
    /// In a set, 0 leaves a state or an enabled width or speed as it is. Fields that have no method
    /// here keep their values from the get.
    pub struct PortInfo[64] {
        /// The key that it asks of a manager, or 0.
        m_key, with_m_key: u64, 0 + 64;
        /// The high half of its GIDs.
        gid_prefix, with_gid_prefix: u64, 64 + 64;
        /// Its base LID.
        lid, with_lid: Lid, 128 + 16;
        /// The LID of its subnet manager.
        sm_lid, with_sm_lid: Lid, 144 + 16;
        /// What it can do.
        capabilities, with_capabilities: PortCapabilities, 160 + 32;
        /// The port by which the request came in.
        local_port, with_local_port: Port, 224 + 8;
        /// The widths that it may use: a bit each for 1, 4, 8, 12 and 2 lanes.
        enabled_widths, with_enabled_widths: u8, 232 + 8;
        /// The widths that it can use.
        supported_widths, with_supported_widths: u8, 240 + 8;
        /// The width that it uses.
        active_width, with_active_width: u8, 248 + 8;
        /// The speeds that it can use: a bit each for SDR, DDR and QDR.
        supported_speeds, with_supported_speeds: u8, 256 + 4;
        /// Its logical state.
        state, with_state: PortState, 260 + 4;
        /// The code for its physical state: 2 is polling, 3 is disabled and 5 is up.
        physical_state, with_physical_state: u8, 264 + 4;
        /// The physical state that it takes when its link goes down.
        link_down_state, with_link_down_state: u8, 268 + 4;
        /// How many low bits of a LID select a path.
        lmc, with_lmc: u8, 277 + 3;
        /// The speed that it uses, unless it has an [extended one](Self::active_extended_speed).
        active_speed, with_active_speed: u8, 280 + 4;
        /// The speeds that it may use.
        enabled_speeds, with_enabled_speeds: u8, 284 + 4;
        /// The largest MTU that its link carries.
        active_mtu, with_active_mtu: Mtu => Option<Mtu>, 288 + 4;
        /// The service level that reaches its subnet manager.
        sm_service_level, with_sm_service_level: u8, 292 + 4;
        /// The code for how many virtual lanes it has.
        max_vls, with_max_vls: u8, 296 + 4;
        /// The subnet manager's answer to its init type.
        init_type_reply, with_init_type_reply: u8, 328 + 4;
        /// The largest MTU that it could use.
        max_mtu, with_max_mtu: Mtu => Option<Mtu>, 332 + 4;
        /// The code for how many virtual lanes it uses.
        active_vls, with_active_vls: u8, 344 + 4;
        /// SMPs dropped for a wrong M_Key.
        bad_m_key_count, with_bad_m_key_count: u16, 352 + 16;
        /// Packets dropped for a wrong P_Key.
        bad_pkey_count, with_bad_pkey_count: u16, 368 + 16;
        /// Datagrams dropped for a wrong Q_Key.
        bad_qkey_count, with_bad_qkey_count: u16, 384 + 16;
        /// How many GUIDs it can have.
        guid_table_len, with_guid_table_len: u8, 400 + 8;
        /// The longest that a packet takes across the subnet: 4.096 µs × 2^this.
        subnet_timeout, with_subnet_timeout: u8, 411 + 5;
        /// The longest that it takes to answer an SMP: 4.096 µs × 2^this.
        response_time, with_response_time: u8, 419 + 5;
        /// The extended speed that it uses: a bit for FDR, EDR, HDR or NDR, or 0.
        active_extended_speed, with_active_extended_speed: u8, 496 + 4;
    }
}

macro_rules! blocks {
    ($($(#[$doc:meta])* $name:ident: [$entry:ident as $stored:ident; $len:literal];)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, PartialEq, Eq)]
        #[derive(FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
        #[repr(transparent)]
        pub struct $name([$stored; $len]);

        impl $name {
            /// How many entries a block has.
            pub const LEN: usize = $len;

            /// A block of these entries.
            pub fn new(entries: [$entry; $len]) -> Self {
                Self(entries.map(|entry| entry.get().into()))
            }

            /// Its entries. Those that are empty, or past the table's end, are 0.
            pub fn entries(&self) -> [$entry; $len] {
                self.0.map(|entry| $entry::new(entry.get()))
            }
        }

        impl fmt::Debug for $name {
            fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
                out.write_str(concat!(stringify!($name), " ["))?;
                self.entries().iter().try_for_each(|entry| write!(out, " {entry}"))?;
                out.write_str(" ]")
            }
        }

        #[cfg(feature = "defmt")]
        impl defmt::Format for $name {
            fn format(&self, out: defmt::Formatter<'_>) {
                defmt::write!(out, "{=str} {}", stringify!($name), self.entries());
            }
        }
    )*};
}

blocks! {
    /// A block of a port's P_Key table. Its modifier is the block's number, and to a switch it has the
    /// port's in its high 16 bits.
    PkeyTable: [Pkey as U16; 32];
    /// A block of a port's GUIDs, of which its GIDs are made. Its modifier is the block's number.
    GuidInfo: [Guid as U64; 8];
}
