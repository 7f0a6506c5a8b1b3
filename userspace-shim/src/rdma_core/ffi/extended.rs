//! The parts of `<infiniband/verbs.h>` that its inline functions reach through `verbs_context`.

use std::ffi::{c_int, c_uint, c_void};

use super::declare::{c_constants, c_types};
use super::verbs::*;

pub(crate) type QueryDeviceEx =
    unsafe extern "C" fn(*mut ibv_context, *const c_void, *mut ibv_device_attr_ex, usize) -> c_int;
pub(crate) type CreateQpEx =
    unsafe extern "C" fn(*mut ibv_context, *mut ibv_qp_init_attr_ex) -> *mut ibv_qp;
pub(crate) type CreateFlow = unsafe extern "C" fn(*mut ibv_qp, *mut ibv_flow_attr) -> *mut c_void;
pub(crate) type DestroyFlow = unsafe extern "C" fn(*mut c_void) -> c_int;
pub(crate) type WrStart = unsafe extern "C" fn(*mut ibv_qp_ex);
pub(crate) type WrComplete = unsafe extern "C" fn(*mut ibv_qp_ex) -> c_int;
pub(crate) type WrAtomicWrite = unsafe extern "C" fn(*mut ibv_qp_ex, u32, u64, *const c_void);

/// The kernel's bit in `device_cap_flags_ex`, for which rdma-core's headers have no name.
pub(crate) const DEVICE_ATOMIC_WRITE: u64 = 1 << 40;

c_constants! {
    IBV_QP_INIT_ATTR_PD: u32 = 1;
    IBV_QP_INIT_ATTR_SEND_OPS_FLAGS: u32 = 1 << 6;
    IBV_QP_EX_WITH_ATOMIC_WRITE: u64 = 1 << 12;
    IBV_FLOW_ATTR_SNIFFER: c_uint = 3;
}

c_types! {
    struct verbs_context {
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
        _before_wr_start: [*mut c_void; 17],
        wr_start: Option<WrStart>,
        wr_complete: Option<WrComplete>,
        _wr_abort: *mut c_void,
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
