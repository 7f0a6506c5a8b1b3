//! The parts of `<infiniband/verbs.h>` that its inline functions reach through `verbs_context`.

use std::ffi::{c_int, c_uint, c_void};

use super::declare::{c_constants, c_types};
use super::verbs::*;

pub type QueryDeviceEx =
    unsafe extern "C" fn(*mut ibv_context, *const c_void, *mut ibv_device_attr_ex, usize) -> c_int;
pub type CreateQpEx =
    unsafe extern "C" fn(*mut ibv_context, *mut ibv_qp_init_attr_ex) -> *mut ibv_qp;
pub type CreateFlow = unsafe extern "C" fn(*mut ibv_qp, *mut ibv_flow_attr) -> *mut c_void;
pub type DestroyFlow = unsafe extern "C" fn(*mut c_void) -> c_int;
pub type WrStart = unsafe extern "C" fn(*mut ibv_qp_ex);
pub type WrComplete = unsafe extern "C" fn(*mut ibv_qp_ex) -> c_int;
pub type WrAtomicWrite = unsafe extern "C" fn(*mut ibv_qp_ex, u32, u64, *const c_void);

/// The kernel's bit in `device_cap_flags_ex`, for which rdma-core's headers have no name.
pub const DEVICE_ATOMIC_WRITE: u64 = 1 << 40;

c_constants! {
    IBV_QP_INIT_ATTR_PD: u32 = 1;
    IBV_QP_INIT_ATTR_SEND_OPS_FLAGS: u32 = 1 << 6;
    IBV_QP_EX_WITH_ATOMIC_WRITE: u64 = 1 << 12;
    IBV_FLOW_ATTR_SNIFFER: c_uint = 3;
}

c_types! {
    struct verbs_context {
        query_port: Entry,
        advise_mr: Entry,
        _before_reg_dm_mr: [*mut c_void; 5],
        reg_dm_mr: Entry,
        alloc_dm: Entry,
        free_dm: Entry,
        _before_alloc_parent_domain: [*mut c_void; 4],
        alloc_parent_domain: Entry,
        dealloc_td: Entry,
        alloc_td: Entry,
        _before_create_cq_ex: [*mut c_void; 8],
        create_cq_ex: Entry,
        _priv: *mut c_void,
        query_device_ex: Option<QueryDeviceEx>,
        ibv_destroy_flow: Option<DestroyFlow>,
        _before_create_flow: *mut c_void,
        ibv_create_flow: Option<CreateFlow>,
        _before_create_qp_ex: [*mut c_void; 2],
        create_qp_ex: Option<CreateQpEx>,
        _before_sz: [*mut c_void; 4],
        _placeholder: u64,
        sz: usize,
        context: ibv_context,
    }

    struct ibv_odp_caps {
        general_caps: u64,
        per_transport_caps: [u32; 3],
    }

    struct ibv_device_attr_ex {
        orig_attr: ibv_device_attr,
        comp_mask: u32,
        odp_caps: ibv_odp_caps,
        completion_timestamp_mask: u64,
        hca_core_clock: u64,
        device_cap_flags_ex: u64,
        _before_max_dm_size: [u64; 11],
        max_dm_size: u64,
        _pci_atomic_caps: [u16; 3],
        xrc_odp_caps: u32,
        phys_port_cnt_ex: u32,
    }

    struct ibv_rx_hash_conf {
        rx_hash_function: u8,
        rx_hash_key_len: u8,
        rx_hash_key: *mut u8,
        rx_hash_fields_mask: u64,
    }

    struct ibv_qp_init_attr_ex {
        qp_context: *mut c_void,
        send_cq: *mut ibv_cq,
        recv_cq: *mut ibv_cq,
        srq: *mut ibv_srq,
        cap: ibv_qp_cap,
        qp_type: c_uint,
        sq_sig_all: c_int,
        comp_mask: u32,
        pd: *mut ibv_pd,
        xrcd: *mut c_void,
        create_flags: u32,
        max_tso_header: u16,
        rwq_ind_tbl: *mut c_void,
        rx_hash_conf: ibv_rx_hash_conf,
        source_qpn: u32,
        send_ops_flags: u64,
    }

    struct ibv_qp_ex {
        qp_base: ibv_qp,
        comp_mask: u64,
        wr_id: u64,
        wr_flags: c_uint,
        wr_atomic_cmp_swp: Entry,
        wr_atomic_fetch_add: Entry,
        wr_bind_mw: Entry,
        wr_local_inv: Entry,
        wr_rdma_read: Entry,
        wr_rdma_write: Entry,
        wr_rdma_write_imm: Entry,
        wr_send: Entry,
        wr_send_imm: Entry,
        wr_send_inv: Entry,
        wr_send_tso: Entry,
        wr_set_ud_addr: Entry,
        wr_set_xrc_srqn: Entry,
        wr_set_inline_data: Entry,
        wr_set_inline_data_list: Entry,
        wr_set_sge: Entry,
        wr_set_sge_list: Entry,
        wr_start: Option<WrStart>,
        wr_complete: Option<WrComplete>,
        wr_abort: Entry,
        wr_atomic_write: Option<WrAtomicWrite>,
    }

    struct ibv_flow_attr {
        comp_mask: u32,
        r#type: c_uint,
        size: u16,
        priority: u16,
        num_of_specs: u8,
        port: u8,
        flags: u32,
    }
}
