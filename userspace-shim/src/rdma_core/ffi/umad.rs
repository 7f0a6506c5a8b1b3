//! libibumad: `<infiniband/umad.h>`.

use std::ffi::{c_char, c_int, c_uint, c_void};

use super::declare::{c_constants, c_library, c_types};

c_constants! {
    UMAD_CA_NAME_LEN: usize = 20;
    UMAD_CA_MAX_PORTS: usize = 10;
}

c_types! {
    struct ib_mad_addr {
        qpn: u32,
        qkey: u32,
        lid: u16,
        sl: u8,
        path_bits: u8,
        grh_present: u8,
        gid_index: u8,
        hop_limit: u8,
        traffic_class: u8,
        gid: [u8; 16],
        flow_label: u32,
        pkey_index: u16,
        reserved: [u8; 6],
    }

    struct ib_user_mad {
        agent_id: u32,
        status: u32,
        timeout_ms: u32,
        retries: u32,
        length: u32,
        addr: ib_mad_addr,
    }

    struct umad_port {
        ca_name: [c_char; UMAD_CA_NAME_LEN],
        portnum: c_int,
        base_lid: c_uint,
        lmc: c_uint,
        sm_lid: c_uint,
        sm_sl: c_uint,
        state: c_uint,
        phys_state: c_uint,
        rate: c_uint,
        capmask: u32,
        gid_prefix: u64,
        port_guid: u64,
        pkeys_size: c_uint,
        pkeys: *mut u16,
        link_layer: [c_char; UMAD_CA_NAME_LEN],
    }

    struct umad_ca {
        ca_name: [c_char; UMAD_CA_NAME_LEN],
        node_type: c_uint,
        numports: c_int,
        fw_ver: [c_char; 20],
        ca_type: [c_char; 40],
        hw_ver: [c_char; 20],
        node_guid: u64,
        system_guid: u64,
        ports: [*mut umad_port; UMAD_CA_MAX_PORTS],
    }

    struct umad_device_node {
        next: *mut umad_device_node,
        ca_name: *const c_char,
    }

    struct umad_reg_attr {
        mgmt_class: u8,
        mgmt_class_version: u8,
        flags: u32,
        method_mask: [u64; 2],
        oui: u32,
        rmpp_version: u8,
    }
}

c_library! {
    /// The functions of libibumad.
    struct Umad = "libibumad.so.3" in "libibumad3" {
        umad_get_ca_device_list @ "IBUMAD_1.1" () -> *mut umad_device_node;
        umad_free_ca_device_list @ "IBUMAD_1.1" (*mut umad_device_node);
        umad_get_ca @ "IBUMAD_1.0" (*const c_char, *mut umad_ca) -> c_int;
        umad_release_ca @ "IBUMAD_1.0" (*mut umad_ca) -> c_int;
        umad_get_issm_path @ "IBUMAD_1.0" (*const c_char, c_int, *mut c_char, c_int) -> c_int;
        umad_open_port @ "IBUMAD_1.0" (*const c_char, c_int) -> c_int;
        umad_close_port @ "IBUMAD_1.0" (c_int) -> c_int;
        umad_get_fd @ "IBUMAD_1.0" (c_int) -> c_int;
        umad_size @ "IBUMAD_1.0" () -> usize;
        umad_register2 @ "IBUMAD_1.0" (c_int, *mut umad_reg_attr, *mut u32) -> c_int;
        umad_unregister @ "IBUMAD_1.0" (c_int, c_int) -> c_int;
        umad_send @ "IBUMAD_1.0" (c_int, c_int, *mut c_void, c_int, c_int, c_int) -> c_int;
        umad_recv @ "IBUMAD_1.0" (c_int, *mut c_void, *mut c_int, c_int) -> c_int;
        umad_poll @ "IBUMAD_1.0" (c_int, c_int) -> c_int;
    }
}
