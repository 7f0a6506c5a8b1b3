//! Changes to a device and to its ports.

use super::layout::{attributes, flags};
use super::{PortCapabilities, Text};
use crate::Guid;

flags! {
    stored
    /// The fields of a [`DeviceChange`] that are set. Each bit is named for its field.
    pub struct DeviceMask: u32 {
        /// `system_image_guid`.
        const SYSTEM_IMAGE_GUID = 1;
        /// `description`.
        const DESCRIPTION = 1 << 1;
    }
}

attributes! {
    /// A change to a device. Each builder sets its field's bit in the mask.
    pub struct DeviceChange[128] {
        /// The fields that are set.
        mask, with_mask: DeviceMask;
        /// The GUID that the adapters of one system share.
        system_image_guid, with_system_image_guid: Guid, sets DeviceMask::SYSTEM_IMAGE_GUID;
        /// The node description, which management tools show.
        description, with_description: Text, sets DeviceMask::DESCRIPTION;
    }
}

flags! {
    stored
    /// The fields of a [`PortChange`] that are set. Each bit is named for its field.
    pub struct PortMask: u32 {
        /// `is_shut_down`.
        const SHUT_DOWN = 1;
        /// `init_type`.
        const INIT_TYPE = 1 << 2;
    }
}

attributes! {
    /// A change to a port. [`ZERO`](Self::ZERO) changes nothing.
    pub struct PortChange[32] {
        /// The fields that are set, of those that have a bit.
        mask, with_mask: PortMask;
        /// The capability bits to set.
        set_capabilities, with_set_capabilities: PortCapabilities;
        /// The capability bits to clear.
        clear_capabilities, with_clear_capabilities: PortCapabilities;
        /// Whether the port is kept down, whatever its link does. It needs
        /// [`SHUTDOWN_PORT`](crate::Capabilities::SHUTDOWN_PORT).
        is_shut_down, with_shut_down: bool, sets PortMask::SHUT_DOWN;
        /// What the port asks its subnet manager to preserve. It needs
        /// [`INIT_TYPE`](crate::Capabilities::INIT_TYPE).
        init_type, with_init_type: u8, sets PortMask::INIT_TYPE;
        /// Whether the count of wrong P_Keys starts again from 0.
        resets_bad_pkey_count, with_bad_pkey_count_reset: bool;
        /// Whether the count of wrong Q_Keys starts again from 0.
        resets_bad_qkey_count, with_bad_qkey_count_reset: bool;
    }
}
