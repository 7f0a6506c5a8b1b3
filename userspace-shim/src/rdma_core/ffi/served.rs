//! The parts of the headers that only an implementation of the libraries needs.

use std::ffi::{c_char, c_int, c_uint, c_void};

use libc::{sockaddr, socklen_t};

use super::declare::{c_constants, c_types};
use super::verbs::*;

c_constants! {
    IBV_NODE_CA: c_int = 1;
    IBV_FORK_UNNEEDED: c_int = 2;
    IBV_GID_TYPE_ROCE_V2: u32 = 2;

    IBV_ACCESS_ZERO_BASED: c_uint = 1 << 5;
    IBV_ACCESS_ON_DEMAND: c_uint = 1 << 6;
    IBV_ACCESS_HUGETLB: c_uint = 1 << 7;
    IBV_ACCESS_OPTIONAL_RANGE: c_uint = 0x3ff0_0000;
    IBV_REREG_MR_CHANGE_TRANSLATION: c_int = 1;
    IBV_REREG_MR_CHANGE_PD: c_int = 1 << 1;
    IBV_REREG_MR_CHANGE_ACCESS: c_int = 1 << 2;
    IBV_REREG_MR_FLAGS_SUPPORTED: c_int = 7;
    IBV_REREG_MR_ERR_INPUT: c_int = -1;
    IBV_ODP_SUPPORT: u64 = 1;
    IBV_ODP_SUPPORT_IMPLICIT: u64 = 1 << 1;
    IBV_ODP_SUPPORT_SEND: u32 = 1;
    IBV_ODP_SUPPORT_RECV: u32 = 1 << 1;
    IBV_ODP_SUPPORT_WRITE: u32 = 1 << 2;
    IBV_ODP_SUPPORT_READ: u32 = 1 << 3;
    IBV_ODP_SUPPORT_ATOMIC: u32 = 1 << 4;
    IBV_ODP_SUPPORT_SRQ_RECV: u32 = 1 << 5;
    IBV_ADVISE_MR_ADVICE_PREFETCH: c_uint = 0;
    IBV_ADVISE_MR_ADVICE_PREFETCH_WRITE: c_uint = 1;
    IBV_ADVISE_MR_ADVICE_PREFETCH_NO_FAULT: c_uint = 2;
    IBV_ADVISE_MR_FLAG_FLUSH: u32 = 1;

    IBV_WC_STANDARD_FLAGS: u64 = 0x7f;
    IBV_CQ_INIT_ATTR_MASK_FLAGS: u32 = 1;
    IBV_CQ_INIT_ATTR_MASK_PD: u32 = 1 << 1;
    IBV_CREATE_CQ_ATTR_SINGLE_THREADED: u32 = 1;
    IBV_QP_INIT_ATTR_CREATE_FLAGS: u32 = 1 << 2;
    IBV_QP_EX_WITH_RDMA_WRITE: u64 = 1;
    IBV_QP_EX_WITH_RDMA_WRITE_WITH_IMM: u64 = 1 << 1;
    IBV_QP_EX_WITH_SEND: u64 = 1 << 2;
    IBV_QP_EX_WITH_SEND_WITH_IMM: u64 = 1 << 3;
    IBV_QP_EX_WITH_RDMA_READ: u64 = 1 << 4;
    IBV_QP_EX_WITH_ATOMIC_CMP_AND_SWP: u64 = 1 << 5;
    IBV_QP_EX_WITH_ATOMIC_FETCH_AND_ADD: u64 = 1 << 6;
    IBV_QP_EX_WITH_LOCAL_INV: u64 = 1 << 7;
    IBV_QP_EX_WITH_BIND_MW: u64 = 1 << 8;
    IBV_QP_EX_WITH_SEND_WITH_INV: u64 = 1 << 9;
    IBV_WR_ATOMIC_WRITE: c_uint = 15;
    IBV_SRQ_INIT_ATTR_TYPE: u32 = 1;
    IBV_SRQ_INIT_ATTR_PD: u32 = 1 << 1;

    RAI_PASSIVE: c_int = 1;
    RAI_NUMERICHOST: c_int = 2;
    RAI_FAMILY: c_int = 8;
    RDMA_OPTION_ID_REUSEADDR: c_int = 1;
    RDMA_CM_JOIN_MC_ATTR_ADDRESS: u32 = 1;
    RDMA_CM_JOIN_MC_ATTR_JOIN_FLAGS: u32 = 1 << 1;
    RDMA_MC_JOIN_FLAG_SENDONLY_FULLMEMBER: u32 = 1;
}

c_types! {
    struct ibv_td {
        context: *mut ibv_context,
    }

    struct ibv_parent_domain_init_attr {
        pd: *mut ibv_pd,
        td: *mut ibv_td,
        comp_mask: u32,
        alloc: Entry,
        free: Entry,
        pd_context: *mut c_void,
    }

    struct ibv_alloc_dm_attr {
        length: usize,
        log_align_req: u32,
        comp_mask: u32,
    }

    struct ibv_dm {
        context: *mut ibv_context,
        memcpy_to_dm: Entry,
        memcpy_from_dm: Entry,
        comp_mask: u32,
        handle: u32,
    }

    struct ibv_mw_bind {
        wr_id: u64,
        send_flags: c_uint,
        bind_info: ibv_mw_bind_info,
    }

    struct ibv_cq_init_attr_ex {
        cqe: u32,
        cq_context: *mut c_void,
        channel: *mut ibv_comp_channel,
        comp_vector: u32,
        wc_flags: u64,
        comp_mask: u32,
        flags: u32,
        parent_domain: *mut ibv_pd,
    }

    struct ibv_cq_ex {
        context: *mut ibv_context,
        channel: *mut ibv_comp_channel,
        cq_context: *mut c_void,
        handle: u32,
        cqe: c_int,
        mutex: libc::pthread_mutex_t,
        cond: libc::pthread_cond_t,
        comp_events_completed: u32,
        async_events_completed: u32,
        comp_mask: u32,
        status: c_uint,
        wr_id: u64,
        start_poll: Entry,
        next_poll: Entry,
        end_poll: Entry,
        read_opcode: Entry,
        read_vendor_err: Entry,
        read_byte_len: Entry,
        read_imm_data: Entry,
        read_qp_num: Entry,
        read_src_qp: Entry,
        read_wc_flags: Entry,
        read_slid: Entry,
        read_sl: Entry,
        read_dlid_path_bits: Entry,
        _optional_readers: [*mut c_void; 5],
    }

    struct ibv_srq_init_attr_ex {
        srq_context: *mut c_void,
        attr: ibv_srq_attr,
        comp_mask: u32,
        srq_type: c_uint,
        pd: *mut ibv_pd,
        xrcd: *mut c_void,
        cq: *mut ibv_cq,
        tm_cap: [u32; 2],
    }

    struct ibv_data_buf {
        addr: *mut c_void,
        length: usize,
    }

    struct rdma_addrinfo {
        ai_flags: c_int,
        ai_family: c_int,
        ai_qp_type: c_uint,
        ai_port_space: c_uint,
        ai_src_len: socklen_t,
        ai_dst_len: socklen_t,
        ai_src_addr: *mut sockaddr,
        ai_dst_addr: *mut sockaddr,
        ai_src_canonname: *mut c_char,
        ai_dst_canonname: *mut c_char,
        ai_route_len: usize,
        ai_route: *mut c_void,
        ai_connect_len: usize,
        ai_connect: *mut c_void,
        ai_next: *mut rdma_addrinfo,
    }

    struct rdma_cm_join_mc_attr_ex {
        comp_mask: u32,
        join_flags: u32,
        addr: *mut sockaddr,
    }
}
