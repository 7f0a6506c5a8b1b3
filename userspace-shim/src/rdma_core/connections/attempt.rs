//! The steps from a connect or a lookup to its request: the peer's link address, and then a path.
//!
//! Linux always asks for the path's full MTU and its own service level, and lets a path be given only
//! to an identifier that has none. So asking for others takes a second identifier, which gets the
//! first one's path.

use std::net::SocketAddr;

use bareverbs::{ConnectParams, Mtu, Qpn, Result};

use super::id::{Id, Space};
use super::scope::{NOT_OURS, beside};
use crate::rdma_core::ffi::*;

/// A request that has had no answer yet.
pub(super) struct Attempt {
    peer: SocketAddr,
    qpn: Qpn,
    /// Without its private data.
    params: ConnectParams<'static>,
    private_data: Vec<u8>,
    /// The path to use in place of Linux's choice.
    path: Option<ibv_sa_path_rec>,
}

impl Attempt {
    pub(super) fn new(peer: SocketAddr, qpn: Qpn, params: &ConnectParams<'_>) -> Self {
        let kept = ConnectParams::new()
            .with_initiator_depth(params.initiator_depth())
            .with_responder_resources(params.responder_resources())
            .with_rnr_retry(params.rnr_retry())
            .with_retry_count(params.retry_count())
            .with_ack_timeout(params.ack_timeout())
            .with_max_mtu(params.max_mtu())
            .with_service_level(params.service_level())
            .with_traffic_class(params.traffic_class());
        Self { peer, qpn, params: kept, private_data: params.private_data().to_vec(), path: None }
    }

    /// `id` is bound, and nothing more.
    pub(super) fn start(&self, id: &Id) -> Result<()> {
        if id.space() == Space::Connections {
            id.set_option(
                RDMA_OPTION_ID,
                RDMA_OPTION_ID_ACK_TIMEOUT,
                self.params.ack_timeout().get(),
            )?;
        }
        // Left alone, it is what the administrator has set for the port.
        if self.params.traffic_class() != 0 {
            id.set_option(RDMA_OPTION_ID, RDMA_OPTION_ID_TOS, self.params.traffic_class())?;
        }
        let local = id.local().ok_or(NOT_OURS)?;
        id.resolve_address(local, beside(self.peer, local))
    }

    pub(super) fn find_path(&self, id: &Id) -> Result<()> {
        match &self.path {
            Some(path) => id.set_option(RDMA_OPTION_IB, RDMA_OPTION_IB_PATH, path_data(path)),
            None => id.resolve_route(),
        }
    }

    /// Notes that the path of `id` is not the one that the program wants, if it is not.
    pub(super) fn adjust_path(&mut self, id: &Id) -> bool {
        let Some(path) = id.path().filter(|_| self.path.is_none()) else { return false };
        let mtu = path.mtu.min(self.params.max_mtu().code());
        // Left at 0, it is Linux's choice.
        let sl = Some(self.params.service_level()).filter(|&sl| sl != 0).unwrap_or(path.sl);
        self.path =
            ((mtu, sl) != (path.mtu, path.sl)).then_some(ibv_sa_path_rec { mtu, sl, ..path });
        self.path.is_some()
    }

    /// Notes that the peer cannot carry the MTU of `id`, if there is a smaller one to try.
    pub(super) fn lower_mtu(&mut self, id: &Id) -> bool {
        let lowered = self.path.or(id.path()).filter(|path| path.mtu > Mtu::B256.code());
        lowered
            .map(|path| self.path = Some(ibv_sa_path_rec { mtu: path.mtu - 1, ..path }))
            .is_some()
    }

    pub(super) fn send(&self, id: &Id) -> Result<()> {
        id.connect(self.qpn, &self.params.with_private_data(&self.private_data))
    }
}

/// A path in the form of the wire.
fn path_data(path: &ibv_sa_path_rec) -> ibv_path_data {
    /// The selector that means this value and no other.
    const EXACTLY: u8 = 2 << 6;
    let flow_label = u32::from_be(path.flow_label);
    ibv_path_data {
        flags: IBV_PATH_FLAG_GMP | IBV_PATH_FLAG_PRIMARY | IBV_PATH_FLAG_BIDIRECTIONAL,
        reserved: 0,
        path: ibv_path_record {
            dgid: path.dgid,
            sgid: path.sgid,
            dlid: path.dlid,
            slid: path.slid,
            flowlabel_hoplimit: (flow_label << 8 | u32::from(path.hop_limit)).to_be(),
            tclass: path.traffic_class,
            reversible_numpath: IBV_PATH_RECORD_REVERSIBLE | 1,
            pkey: path.pkey,
            qosclass_sl: u16::from(path.sl).to_be(),
            mtu: EXACTLY | path.mtu,
            rate: EXACTLY | path.rate,
            packetlifetime: EXACTLY | path.packet_life_time,
            ..Default::default()
        },
    }
}
