//! `<rdma/rdma_cma.h>`

use std::ffi::{c_int, c_uint, c_void};

use libc::{sockaddr, sockaddr_storage};

use super::declare::{c_constants, c_library, c_types};
use super::verbs::*;

c_library! {
    /// The functions of librdmacm.
    struct RdmaCm = "librdmacm.so.1" in "librdmacm1" {
        rdma_create_event_channel @ "RDMACM_1.0" () -> *mut rdma_event_channel;
        rdma_destroy_event_channel @ "RDMACM_1.0" (*mut rdma_event_channel);
        rdma_get_cm_event @ "RDMACM_1.0"
            (*mut rdma_event_channel, *mut *mut rdma_cm_event) -> c_int;
        rdma_ack_cm_event @ "RDMACM_1.0" (*mut rdma_cm_event) -> c_int;
        rdma_create_id @ "RDMACM_1.0"
            (*mut rdma_event_channel, *mut *mut rdma_cm_id, *mut c_void, c_uint) -> c_int;
        rdma_destroy_id @ "RDMACM_1.0" (*mut rdma_cm_id) -> c_int;
        rdma_set_option @ "RDMACM_1.0" (*mut rdma_cm_id, c_int, c_int, *mut c_void, usize) -> c_int;
        rdma_bind_addr @ "RDMACM_1.0" (*mut rdma_cm_id, *mut sockaddr) -> c_int;
        rdma_listen @ "RDMACM_1.0" (*mut rdma_cm_id, c_int) -> c_int;
        rdma_resolve_addr @ "RDMACM_1.0"
            (*mut rdma_cm_id, *mut sockaddr, *mut sockaddr, c_int) -> c_int;
        rdma_resolve_route @ "RDMACM_1.0" (*mut rdma_cm_id, c_int) -> c_int;
        rdma_init_qp_attr @ "RDMACM_1.2" (*mut rdma_cm_id, *mut ibv_qp_attr, *mut c_int) -> c_int;
        rdma_connect @ "RDMACM_1.0" (*mut rdma_cm_id, *mut rdma_conn_param) -> c_int;
        rdma_accept @ "RDMACM_1.0" (*mut rdma_cm_id, *mut rdma_conn_param) -> c_int;
        rdma_establish @ "RDMACM_1.2" (*mut rdma_cm_id) -> c_int;
        rdma_notify @ "RDMACM_1.0" (*mut rdma_cm_id, c_uint) -> c_int;
        rdma_reject @ "RDMACM_1.0" (*mut rdma_cm_id, *const c_void, u8) -> c_int;
        rdma_join_multicast @ "RDMACM_1.0" (*mut rdma_cm_id, *mut sockaddr, *mut c_void) -> c_int;
        rdma_leave_multicast @ "RDMACM_1.0" (*mut rdma_cm_id, *mut sockaddr) -> c_int;
        rdma_disconnect @ "RDMACM_1.0" (*mut rdma_cm_id) -> c_int;
    }
}

c_constants! {
    RDMA_PS_TCP: c_uint = 0x106;
    RDMA_PS_UDP: c_uint = 0x111;

    RDMA_OPTION_ID: c_int = 0;
    RDMA_OPTION_ID_TOS: c_int = 0;
    RDMA_OPTION_ID_AFONLY: c_int = 2;
    RDMA_OPTION_ID_ACK_TIMEOUT: c_int = 3;
    RDMA_OPTION_IB: c_int = 1;
    RDMA_OPTION_IB_PATH: c_int = 1;

    IBV_PATH_FLAG_GMP: u32 = 1;
    IBV_PATH_FLAG_PRIMARY: u32 = 1 << 1;
    IBV_PATH_FLAG_BIDIRECTIONAL: u32 = 1 << 3 | 1 << 5;
    IBV_PATH_RECORD_REVERSIBLE: u8 = 0x80;

    RDMA_CM_EVENT_ADDR_RESOLVED: c_uint = 0;
    RDMA_CM_EVENT_ADDR_ERROR: c_uint = 1;
    RDMA_CM_EVENT_ROUTE_RESOLVED: c_uint = 2;
    RDMA_CM_EVENT_ROUTE_ERROR: c_uint = 3;
    RDMA_CM_EVENT_CONNECT_REQUEST: c_uint = 4;
    RDMA_CM_EVENT_CONNECT_RESPONSE: c_uint = 5;
    RDMA_CM_EVENT_CONNECT_ERROR: c_uint = 6;
    RDMA_CM_EVENT_UNREACHABLE: c_uint = 7;
    RDMA_CM_EVENT_REJECTED: c_uint = 8;
    RDMA_CM_EVENT_ESTABLISHED: c_uint = 9;
    RDMA_CM_EVENT_DISCONNECTED: c_uint = 10;
    RDMA_CM_EVENT_DEVICE_REMOVAL: c_uint = 11;
    RDMA_CM_EVENT_MULTICAST_JOIN: c_uint = 12;
    RDMA_CM_EVENT_MULTICAST_ERROR: c_uint = 13;
}

c_types! {
    struct rdma_event_channel {
        fd: c_int,
    }

    struct rdma_ib_addr {
        sgid: ibv_gid,
        dgid: ibv_gid,
        pkey: Be16,
    }

    struct rdma_addr {
        src_storage: sockaddr_storage,
        dst_storage: sockaddr_storage,
        addr: rdma_ib_addr,
    }

    struct ibv_sa_path_rec {
        dgid: ibv_gid,
        sgid: ibv_gid,
        dlid: Be16,
        slid: Be16,
        raw_traffic: c_int,
        flow_label: Be32,
        hop_limit: u8,
        traffic_class: u8,
        reversible: c_int,
        numb_path: u8,
        pkey: Be16,
        sl: u8,
        mtu_selector: u8,
        mtu: u8,
        rate_selector: u8,
        rate: u8,
        packet_life_time_selector: u8,
        packet_life_time: u8,
        preference: u8,
    }

    struct ibv_path_record {
        service_id: Be64,
        dgid: ibv_gid,
        sgid: ibv_gid,
        dlid: Be16,
        slid: Be16,
        flowlabel_hoplimit: Be32,
        tclass: u8,
        reversible_numpath: u8,
        pkey: Be16,
        qosclass_sl: Be16,
        mtu: u8,
        rate: u8,
        packetlifetime: u8,
        preference: u8,
        reserved: [u8; 6],
    }

    struct ibv_path_data {
        flags: u32,
        reserved: u32,
        path: ibv_path_record,
    }

    struct rdma_route {
        addr: rdma_addr,
        path_rec: *mut ibv_sa_path_rec,
        num_paths: c_int,
    }

    struct rdma_cm_id {
        verbs: *mut ibv_context,
        channel: *mut rdma_event_channel,
        context: *mut c_void,
        qp: *mut ibv_qp,
        route: rdma_route,
        ps: c_uint,
        port_num: u8,
        event: *mut rdma_cm_event,
        send_cq_channel: *mut ibv_comp_channel,
        send_cq: *mut ibv_cq,
        recv_cq_channel: *mut ibv_comp_channel,
        recv_cq: *mut ibv_cq,
        srq: *mut c_void,
        pd: *mut ibv_pd,
        qp_type: c_uint,
    }

    struct rdma_conn_param {
        private_data: *const c_void,
        private_data_len: u8,
        responder_resources: u8,
        initiator_depth: u8,
        flow_control: u8,
        retry_count: u8,
        rnr_retry_count: u8,
        srq: u8,
        qp_num: u32,
    }

    struct rdma_ud_param {
        private_data: *const c_void,
        private_data_len: u8,
        ah_attr: ibv_ah_attr,
        qp_num: u32,
        qkey: u32,
    }

    union rdma_event_param as rdma_cm_event.param {
        conn: rdma_conn_param,
        ud: rdma_ud_param,
    }

    struct rdma_cm_event {
        id: *mut rdma_cm_id,
        listen_id: *mut rdma_cm_id,
        event: c_uint,
        status: c_int,
        param: rdma_event_param,
    }
}
