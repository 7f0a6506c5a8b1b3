//! From rdma_cm's events to news for the device.

use std::time::Duration;

use bareverbs::{
    AckTimeout, Error, Instant, Listener, Mtu, Psn, QpAttr, QpState, Qpn, RejectReason, Result,
    Status,
};

use super::attempt::Attempt;
use super::id::{Event, Id, Space};
use super::scope::{NOT_OURS, plain};
use super::state::{Connection, Connections, News, Offer, Request, Stage};
use crate::rdma_core::context::mtu;
use crate::rdma_core::errno::REMOVED;
use crate::rdma_core::ffi::*;

/// The most events that one poll reads.
const BURST: usize = 16;
const SWEEP_INTERVAL: Duration = Duration::from_millis(100);

const UNREACHABLE: Error = Error::new(Status::HostUnreachable, "Linux found no way to the peer");
pub(super) const GAVE_UP: Error = Error::new(Status::ConnectionAborted, "the peer gave up");

impl Connections {
    /// Says whether there may be more. `on_request` hears of each listener that gets a request.
    pub(in crate::rdma_core) fn read_events(
        &mut self,
        mut on_request: impl FnMut(Listener),
    ) -> bool {
        for _ in 0..BURST {
            let Some(mut event) = self.channel.next_event() else { return false };
            match event.request.take() {
                Some(id) => self.queue_request(id, event).into_iter().for_each(&mut on_request),
                None => self.on_event(event),
            }
        }
        true
    }

    fn on_event(&mut self, event: Event) {
        let Some(Connection { endpoint, id, stage }) = self.connections.remove(&event.key) else {
            return;
        };
        // An endpoint that ends is not put back, and dropping its identifier answers the peer.
        match self.advance(id, stage, event) {
            Ok((id, stage, news)) => {
                self.news.extend(news.map(|news| (endpoint, news)));
                self.insert(Connection { endpoint, id, stage });
            }
            Err(ending) => {
                self.keys.remove(&endpoint);
                self.news.push_back((endpoint, ending));
            }
        }
    }

    /// Gives the endpoint's next stage, or else the news that ends it.
    fn advance(
        &self,
        id: Id,
        stage: Stage,
        event: Event,
    ) -> Result<(Id, Stage, Option<News>), News> {
        if id.space() == Space::Datagrams
            && let Some(news) = self.datagram_news(&stage, &event)
        {
            return Ok((id, Stage::Connected, Some(news?)));
        }
        let reason = RejectReason::new(event.status.try_into().unwrap_or(0));
        let rejected = |event: Event| News::Rejected(reason, event.private_data);
        match (event.kind, stage) {
            (RDMA_CM_EVENT_ADDR_RESOLVED, Stage::Asking(attempt)) => {
                attempt.find_path(&id)?;
                Ok((id, Stage::Asking(attempt), None))
            }
            (RDMA_CM_EVENT_ROUTE_RESOLVED, Stage::Asking(mut attempt)) => {
                if attempt.adjust_path(&id) {
                    return self.start_again(id, attempt);
                }
                attempt.send(&id)?;
                Ok((id, Stage::Asking(attempt), None))
            }
            (RDMA_CM_EVENT_REJECTED, Stage::Asking(mut attempt)) => {
                if reason == RejectReason::INVALID_MTU && attempt.lower_mtu(&id) {
                    return self.start_again(id, attempt);
                }
                Err(rejected(event))
            }
            (RDMA_CM_EVENT_CONNECT_RESPONSE, _) => {
                let offer = self.offer(&id, event)?;
                Ok((id, Stage::Answered, Some(News::Accepted(Box::new(offer)))))
            }
            (RDMA_CM_EVENT_ESTABLISHED, Stage::Answered) => {
                Ok((id, Stage::Connected, Some(News::Confirmed)))
            }
            (RDMA_CM_EVENT_REJECTED, _) => Err(rejected(event)),
            (RDMA_CM_EVENT_DISCONNECTED, _) => Err(News::Disconnected),
            (
                RDMA_CM_EVENT_ADDR_ERROR
                | RDMA_CM_EVENT_ROUTE_ERROR
                | RDMA_CM_EVENT_MULTICAST_ERROR,
                _,
            ) => Err(UNREACHABLE.into()),
            (RDMA_CM_EVENT_UNREACHABLE, _) => {
                Err(Error::new(Status::Timeout, "the peer did not answer").into())
            }
            (RDMA_CM_EVENT_CONNECT_ERROR, _) => Err(GAVE_UP.into()),
            (RDMA_CM_EVENT_DEVICE_REMOVAL, _) => Err(REMOVED.into()),
            (_, stage) => Ok((id, stage, None)),
        }
    }

    fn start_again(
        &self,
        id: Id,
        attempt: Box<Attempt>,
    ) -> Result<(Id, Stage, Option<News>), News> {
        let (space, local) = (id.space(), id.local().ok_or(NOT_OURS)?);
        drop(id);
        let id = self.bound_to(space, local)?;
        attempt.start(&id)?;
        Ok((id, Stage::Asking(attempt), None))
    }

    /// Dropping a request that cannot be kept rejects it.
    fn queue_request(&mut self, id: Id, event: Event) -> Option<Listener> {
        let index = self.listeners.iter().position(|listening| listening.id.key() == event.key);
        if let Some(index) = index
            && self.listeners[index].make_room()
            && self.is_ours(&id)
            && let (Ok(local), Ok(peer)) = (plain(id.local()), plain(id.peer()))
            && let Ok(offer) = self.offer(&id, event)
        {
            self.listeners[index].waiting.push_back((id, Request { local, peer, offer }));
            return Some(self.listeners[index].handle);
        }
        None
    }

    /// Ends the requests that the program holds and their peers have given up. Gives the time at
    /// which to look again.
    pub(in crate::rdma_core) fn sweep(&mut self, now: Instant) -> Option<Instant> {
        if self.next_sweep.is_some_and(|at| now < at) {
            return self.next_sweep;
        }
        for endpoint in std::mem::take(&mut self.asked) {
            let Some(Connection { id, stage: Stage::Asked, .. }) = self.get_mut(endpoint) else {
                continue;
            };
            if id.is_open_request() {
                self.asked.push(endpoint);
            } else {
                self.remove(endpoint);
                self.news.push_back((endpoint, GAVE_UP.into()));
            }
        }
        self.next_sweep = (!self.asked.is_empty()).then(|| now.after(SWEEP_INTERVAL));
        self.next_sweep
    }

    /// What a peer's request or acceptance means for our QP.
    fn offer(&self, id: &Id, event: Event) -> Result<Offer> {
        if id.space() == Space::Datagrams {
            return self.lookup_offer(id, event);
        }
        // Linux refuses once it has heard that the peer is gone.
        let [rtr, rts] =
            [QpState::Rtr, QpState::Rts].map(|state| id.qp_attr(state).or(Err(GAVE_UP)));
        let (rtr, rts) = (rtr?, rts?);
        let terms = QpAttr::ZERO
            .with_path(self.context.address_vector(&rtr.ah_attr)?)
            .with_path_mtu(mtu(rtr.path_mtu).unwrap_or(Mtu::B256))
            .with_destination_qpn(Qpn::new(rtr.dest_qp_num))
            .with_recv_psn(Psn::new(rtr.rq_psn))
            .with_send_psn(Psn::new(rts.sq_psn))
            .with_ack_timeout(AckTimeout::new(rts.timeout))
            .with_retry_count(rts.retry_cnt)
            .with_rnr_retry(rts.rnr_retry)
            .with_initiator_depth(event.initiator_depth)
            .with_responder_resources(event.responder_resources);
        Ok(Offer { terms, private_data: event.private_data })
    }
}
