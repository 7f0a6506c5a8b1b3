//! An event of the connection manager, with the private data that it points at.

use std::ffi::{c_int, c_uint};
use std::net::IpAddr;
use std::ptr;

use bareverbs::{Endpoint, EndpointInfo};
use bareverbs_shim::AnyDevice;

use super::id::IdPtr;
use crate::convert::path::path_to_c;
use crate::ffi::*;

#[repr(C)]
pub(crate) struct Event {
    pub(super) c: rdma_cm_event,
    /// The identifier that cannot be destroyed until this is acknowledged.
    pub(crate) owner: IdPtr,
    /// The multicast group that it is about.
    pub(crate) group: Option<IpAddr>,
    private_data: Vec<u8>,
}

impl Event {
    pub(crate) fn new(id: IdPtr, event: c_uint) -> Box<Self> {
        Box::new(Self {
            c: rdma_cm_event { id, event, ..Default::default() },
            owner: id,
            group: None,
            private_data: Vec::new(),
        })
    }

    /// The private data is in the same place for connections and datagrams.
    pub(super) fn with_data(mut self: Box<Self>, bytes: &[u8]) -> Box<Self> {
        self.private_data = bytes.to_vec();
        self.c.param.conn.private_data =
            if bytes.is_empty() { ptr::null() } else { self.private_data.as_ptr().cast() };
        self.c.param.conn.private_data_len = bytes.len().try_into().unwrap_or(u8::MAX);
        self
    }

    pub(super) fn with_terms(mut self: Box<Self>, info: &EndpointInfo) -> Box<Self> {
        self.c.param.conn = rdma_conn_param {
            responder_resources: info.responder_resources(),
            initiator_depth: info.initiator_depth(),
            retry_count: info.retry_count(),
            rnr_retry_count: info.rnr_retry(),
            qp_num: info.peer_qpn().map_or(0, |qpn| qpn.get()),
            ..Default::default()
        };
        self
    }

    pub(super) fn with_peer(
        mut self: Box<Self>,
        device: &AnyDevice,
        endpoint: Endpoint,
    ) -> Box<Self> {
        if let Ok(peer) = device.datagram_peer(endpoint) {
            let (ah_attr, qp_num, qkey) =
                (path_to_c(device, peer.path()), peer.qpn().get(), peer.qkey().get());
            self.c.param.ud = rdma_ud_param { ah_attr, qp_num, qkey, ..Default::default() };
        }
        self
    }

    pub(crate) fn with_status(mut self: Box<Self>, status: c_int) -> Box<Self> {
        self.c.status = status;
        self
    }
}
