//! What a device is and what it can do.

use super::Text;
use super::layout::{attributes, coded_enum, flags};
use crate::Guid;

flags! {
    stored
    /// What a device can do. The low 32 bits are those of libibverbs.
    pub struct Capabilities: u64 {
        /// A QP's queues can be resized.
        const RESIZE_QUEUES = 1;
        /// Ports count packets with a wrong P_Key.
        const BAD_PKEY_COUNTER = 1 << 1;
        /// Ports count datagrams with a wrong Q_Key.
        const BAD_QKEY_COUNTER = 1 << 2;
        /// A QP can migrate to an alternate path.
        const PATH_MIGRATION = 1 << 4;
        /// A drained QP can move to another port.
        const CHANGE_PORT = 1 << 5;
        /// An address handle's port must be that of the QP.
        const AH_PORT_CHECK = 1 << 6;
        /// A QP change can name the state that it expects.
        const CURRENT_QP_STATE = 1 << 7;
        /// A port can be shut down.
        const SHUTDOWN_PORT = 1 << 8;
        /// A port's init type can be set.
        const INIT_TYPE = 1 << 9;
        /// A port that comes up raises an event.
        const PORT_ACTIVE_EVENT = 1 << 10;
        /// The device has a system image GUID.
        const SYSTEM_IMAGE_GUID = 1 << 11;
        /// An RC QP with no receive posted answers with an RNR NAK.
        const RNR_NAK = 1 << 12;
        /// An SRQ can be resized.
        const RESIZE_SRQ = 1 << 13;
        /// A CQ can be armed for a number of completions.
        const NOTIFY_AFTER_N = 1 << 14;
        /// There are memory windows of type 1.
        const WINDOWS_1 = 1 << 17;
        /// There are memory windows of type 2, and both ways to invalidate them.
        const WINDOWS_2 = 1 << 24;
        /// Endpoints can listen and connect.
        const CONNECTIONS = 1 << 32;
        /// The device's description can be changed, and so can its system image GUID unless an
        /// operating system owns that.
        const MODIFY_DEVICE = 1 << 33;
        /// A port's capability bits can be changed, and its counters reset.
        const MODIFY_PORT = 1 << 34;
        /// The provider tells what it keeps for each object.
        const PROVIDER_DATA = 1 << 35;
        /// There are unreliable connected QPs.
        const UC = 1 << 36;
        /// There are unreliable datagram QPs, and address handles.
        const UD = 1 << 37;
        /// There are raw Ethernet QPs.
        const RAW_ETHERNET = 1 << 38;
        /// A program can have QP 1.
        const GSI_QP = 1 << 39;
        /// A program can have QP 0.
        const SMI_QP = 1 << 40;
        /// There are shared receive queues.
        const SRQ = 1 << 41;
        /// Datagram QPs can attach to multicast groups.
        const MULTICAST = 1 << 42;
        /// RC QPs can send and serve atomic writes.
        const ATOMIC_WRITE = 1 << 43;
        /// A CQ can be resized.
        const RESIZE_CQ = 1 << 44;
        /// A send queue can be drained, with an event once it has.
        const DRAIN = 1 << 45;
        /// A send that fails takes an unreliable QP to `Sqe`, from which it can recover. Without
        /// this, it goes to `Error`.
        const SQE_RECOVERY = 1 << 46;
        /// Memory can be registered by its physical addresses.
        const PHYSICAL_MEMORY = 1 << 47;
        /// A datagram can name its own P_Key.
        const REQUEST_PKEY = 1 << 48;
        /// Agents can send and receive management datagrams.
        const MANAGEMENT = 1 << 49;
        /// A CQ and its QPs can be detached as a [`Lane`](crate::Lane).
        const LANES = 1 << 50;
    }
}

coded_enum! {
    /// Against whom a device's atomic operations are atomic.
    pub enum Atomicity {
        /// The device has none.
        None = 0,
        /// Other operations of this device.
        Device = 1,
        /// The CPUs and other devices too.
        Global = 2,
    }
}

attributes! {
    /// A device's identity and limits.
    pub struct DeviceAttr[384] {
        /// The device's name, such as `bareverbs0`.
        name, with_name: Text;
        /// The version of its firmware.
        firmware_version, with_firmware_version: Text;
        /// The adapter's GUID.
        node_guid, with_node_guid: Guid;
        /// The GUID that the adapters of one system share.
        system_image_guid, with_system_image_guid: Guid;
        /// What it can do.
        capabilities, with_capabilities: Capabilities;
        /// A bit for each page size that it can map.
        page_sizes, with_page_sizes: u64;
        /// The most bytes in one memory region.
        max_region_size, with_max_region_size: u64;
        /// Its maker's IEEE identifier.
        vendor_id, with_vendor_id: u32;
        /// Its maker's number for it.
        vendor_part_id, with_vendor_part_id: u32;
        /// Its hardware revision.
        hardware_version, with_hardware_version: u32;
        /// The most protection domains.
        max_pds, with_max_pds: u32;
        /// The most memory regions.
        max_regions, with_max_regions: u32;
        /// The most completion queues.
        max_cqs, with_max_cqs: u32;
        /// The most entries in one completion queue.
        max_cq_depth, with_max_cq_depth: u32;
        /// The most queue pairs.
        max_qps, with_max_qps: u32;
        /// The most requests in one send or receive queue.
        max_queue_depth, with_max_queue_depth: u32;
        /// The most segments in one request.
        max_segments, with_max_segments: u32;
        /// The most bytes in one inline request.
        max_inline, with_max_inline: u32;
        /// The most reads and atomics that one QP can have outstanding.
        max_initiator_depth, with_max_initiator_depth: u32;
        /// The most reads and atomics that one QP can be answering.
        max_responder_resources, with_max_responder_resources: u32;
        /// The most reads and atomics that the whole device can be answering.
        max_total_responder_resources, with_max_total_responder_resources: u32;
        /// The most memory windows.
        max_windows, with_max_windows: u32;
        /// The most multicast groups.
        max_multicast_groups, with_max_multicast_groups: u32;
        /// The most QPs in one multicast group.
        max_qps_per_group, with_max_qps_per_group: u32;
        /// The most attachments of QPs to groups.
        max_multicast_attachments, with_max_multicast_attachments: u32;
        /// The most address handles.
        max_address_handles, with_max_address_handles: u32;
        /// The most fast memory regions.
        max_fmrs, with_max_fmrs: u32;
        /// The most mappings of one fast memory region.
        max_maps_per_fmr, with_max_maps_per_fmr: u32;
        /// The most shared receive queues.
        max_srqs, with_max_srqs: u32;
        /// The most receives in one shared receive queue.
        max_srq_depth, with_max_srq_depth: u32;
        /// The most segments in one receive of a shared receive queue.
        max_srq_segments, with_max_srq_segments: u32;
        /// The most partitions on a port.
        max_pkeys, with_max_pkeys: u16;
        /// Against whom its atomic operations are atomic.
        atomicity, with_atomicity: Atomicity;
        /// The longest that it takes to acknowledge a packet: 4.096 µs × 2^this.
        ack_delay, with_ack_delay: u8;
        /// How many ports it has.
        port_count, with_port_count: u8;
        /// The node description, which management tools show.
        description, with_description: Text;
    }
}
