//! The attributes of a node.

use core::fmt::{self, Write};

use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout, Unaligned};

use crate::mad::Oui;
use crate::mad::layout::{bits, structure};
use crate::{Guid, Port, Text};

/// What a node is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum NodeType {
    /// A channel adapter: an end of the fabric.
    Adapter = 1,
    /// A switch. Only these pass SMPs on.
    Switch = 2,
    /// A router to another subnet.
    Router = 3,
    /// A code that this version does not know.
    Unknown = 0xff,
}

impl NodeType {
    /// The type with this code, as on the wire.
    pub const fn from_code(code: u8) -> Self {
        match code {
            1 => Self::Adapter,
            2 => Self::Switch,
            3 => Self::Router,
            _ => Self::Unknown,
        }
    }

    /// The code.
    pub const fn code(self) -> u8 {
        self as u8
    }
}

bits!(NodeType, u8, |raw| NodeType::from_code(raw), |value| value;);

structure! {
    /// What a node is, and by which port it was asked. Its modifier is 0.
    pub struct NodeInfo[40] {
        /// The newest base version that it knows.
        base_version, with_base_version: u8, 0 + 8;
        /// The newest version of subnet management that it knows.
        class_version, with_class_version: u8, 8 + 8;
        /// What it is.
        node_type, with_node_type: NodeType, 16 + 8;
        /// How many ports it has, not counting a switch's port 0.
        port_count, with_port_count: u8, 24 + 8;
        /// The GUID that the nodes of one system share.
        system_image_guid, with_system_image_guid: Guid, 32 + 64;
        /// Its GUID.
        node_guid, with_node_guid: Guid, 96 + 64;
        /// The GUID of the port that was asked. A switch has one for all.
        port_guid, with_port_guid: Guid, 160 + 64;
        /// How many entries that port's P_Key table has.
        pkey_table_len, with_pkey_table_len: u16, 224 + 16;
        /// Its maker's number for it.
        device_id, with_device_id: u16, 240 + 16;
        /// Its revision.
        revision, with_revision: u32, 256 + 32;
        /// The port by which the request came in.
        local_port, with_local_port: Port, 288 + 8;
        /// Its maker.
        vendor, with_vendor: Oui, 296 + 24;
    }
}

/// What a node calls itself: 64 bytes, which should be UTF-8 and may be anything. Its modifier is 0.
///
/// It prints as plain text on one line. A backslash and whatever is invisible are escaped as in Rust,
/// and so is each byte that is not UTF-8, as `\xff`.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
#[derive(FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
#[repr(transparent)]
pub struct NodeDescription([u8; 64]);

impl NodeDescription {
    /// No text.
    pub const ZERO: Self = Self([0; 64]);

    /// Its bytes, up to the first zero.
    pub fn text(&self) -> &[u8] {
        self.0.split(|&byte| byte == 0).next().unwrap_or_default()
    }
}

impl From<Text> for NodeDescription {
    fn from(text: Text) -> Self {
        zerocopy::transmute!(text)
    }
}

impl fmt::Display for NodeDescription {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.text().utf8_chunks().try_for_each(|chunk| {
            chunk.valid().chars().try_for_each(|character| match character {
                '\'' | '"' => out.write_char(character),
                _ => write!(out, "{}", character.escape_debug()),
            })?;
            chunk.invalid().iter().try_for_each(|byte| write!(out, "\\x{byte:02x}"))
        })
    }
}

impl fmt::Debug for NodeDescription {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "NodeDescription({self})")
    }
}

#[cfg(feature = "defmt")]
impl defmt::Format for NodeDescription {
    fn format(&self, out: defmt::Formatter<'_>) {
        defmt::write!(out, "NodeDescription({=[u8]:a})", self.text());
    }
}
