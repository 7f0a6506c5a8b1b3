//! What rdma_cm's events mean for lookups and groups.

use std::ffi::c_int;

use bareverbs::{AddressVector, DatagramPeer, Mtu, QpAttr, RejectReason, Result};

use super::id::{Event, Id};
use super::state::{Connections, News, Offer, Stage};
use crate::rdma_core::context::gid;
use crate::rdma_core::ffi::RDMA_CM_EVENT_UNREACHABLE;

/// The statuses of a lookup's answer, from the specification.
const NO_SERVICE: c_int = 1;
const REJECTED: c_int = 2;

impl Connections {
    /// The answer that `event` brings, if it brings one. An error ends the endpoint.
    pub(super) fn datagram_news(&self, stage: &Stage, event: &Event) -> Option<Result<News, News>> {
        let private_data = event.private_data.clone();
        // Linux calls a peer that says no unreachable too. Its own errors are negative.
        if event.kind == RDMA_CM_EVENT_UNREACHABLE && event.status > 0 {
            let reason = match event.status {
                NO_SERVICE => RejectReason::NO_LISTENER,
                REJECTED => RejectReason::CONSUMER,
                _ => RejectReason::NO_RESOURCES,
            };
            return Some(Err(News::Rejected(reason, private_data)));
        }
        let (path, qpn, qkey) = event.destination?;
        let found = self.context.address_vector(&path).map(|mut path| {
            // Linux takes neither for a join. Left at 0, they are its choice.
            if let Stage::Joining(class, level) = *stage {
                let or = |ours, its| if ours == 0 { its } else { ours };
                let grh = path.grh().with_traffic_class(or(class, path.grh().traffic_class()));
                path = path.with_grh(grh).with_service_level(or(level, path.service_level()));
            }
            News::Resolved(Box::new(DatagramPeer::new(path, qpn, qkey)), private_data)
        });
        Some(found.map_err(News::Failed))
    }

    pub(super) fn lookup_offer(&self, id: &Id, event: Event) -> Result<Offer> {
        let [ours, theirs] = id.gids().map(gid);
        let mtu = self.context.query_port(id.port())?.active_mtu().unwrap_or(Mtu::B256);
        let path = AddressVector::new(id.port(), ours, theirs);
        let terms = QpAttr::ZERO.with_path(path).with_path_mtu(mtu);
        Ok(Offer { terms, private_data: event.private_data })
    }
}
