//! The events that follow from the states of listeners and endpoints.

use std::ffi::c_int;
use std::ptr;
use std::task::Poll;

use bareverbs::{Endpoint, EndpointInfo, EndpointState, Error, Status};
use bareverbs_shim::AnyDevice;

use super::event::Event;
use super::id::{Id, IdPtr, Stage};
use super::news;
use super::tables::Tables;
use crate::failure::{Result, given};
use crate::ffi::*;
use crate::field::field;

/// Linux's code for a lookup that the program there rejected.
const LOOKUP_REJECTED: c_int = 2;

impl Id {
    fn established(
        &mut self,
        device: &AnyDevice,
        endpoint: Endpoint,
        info: &EndpointInfo,
    ) -> Box<Event> {
        let awaits_program = !self.is_passive && !self.is_datagram() && self.qp().is_null();
        let kind =
            if awaits_program { RDMA_CM_EVENT_CONNECT_RESPONSE } else { RDMA_CM_EVENT_ESTABLISHED };
        let event = Event::new(self.pointer, kind);
        let event = if self.is_datagram() {
            event.with_peer(device, endpoint)
        } else {
            event.with_terms(info)
        };
        event.with_data(if self.is_passive { &[] } else { info.private_data() })
    }

    fn failed(&mut self, info: &EndpointInfo, error: Error) -> Box<Event> {
        log::debug!("the connection from {} to {} failed: {error}", info.local(), info.peer());
        let (kind, status) = match (info.reject_reason(), error.status()) {
            (_, Status::ConnectionRefused) if self.is_datagram() => {
                (RDMA_CM_EVENT_UNREACHABLE, LOOKUP_REJECTED)
            }
            (Some(reason), _) => (RDMA_CM_EVENT_REJECTED, reason.get().into()),
            (_, status @ (Status::Timeout | Status::HostUnreachable)) => {
                (RDMA_CM_EVENT_UNREACHABLE, -status.errno())
            }
            (_, status) => (RDMA_CM_EVENT_CONNECT_ERROR, -status.errno()),
        };
        let is_refused =
            kind == RDMA_CM_EVENT_REJECTED || error.status() == Status::ConnectionRefused;
        Event::new(self.pointer, kind).with_status(status).with_data(if is_refused {
            info.private_data()
        } else {
            &[]
        })
    }

    /// Moves the stage one step towards the endpoint's state.
    fn next_event(&mut self, device: &AnyDevice) -> Option<Box<Event>> {
        use EndpointState as E;
        let endpoint = self.endpoint.filter(|_| self.stage != Stage::Ended)?;
        let info = device.endpoint(endpoint).ok()?;
        let event;
        (self.stage, event) = match (self.stage, info.state()) {
            (Stage::Connecting, E::Connected | E::Disconnecting | E::Disconnected) => {
                (Stage::Connected, self.established(device, endpoint, info))
            }
            (Stage::Connected, E::Disconnected | E::Failed(_)) if !self.is_datagram() => {
                (Stage::Ended, Event::new(self.pointer, RDMA_CM_EVENT_DISCONNECTED))
            }
            (Stage::Requested | Stage::Connecting, E::Failed(error)) => {
                (Stage::Ended, self.failed(info, error))
            }
            _ => return None,
        };
        Some(event)
    }

    fn next_group_event(&mut self, device: &AnyDevice) -> Option<Box<Event>> {
        self.groups.iter_mut().filter(|group| !group.is_reported).find_map(|group| {
            let mut event = match device.endpoint(group.endpoint).ok()?.state() {
                EndpointState::Connected => Event::new(self.pointer, RDMA_CM_EVENT_MULTICAST_JOIN)
                    .with_peer(device, group.endpoint),
                EndpointState::Failed(error) => {
                    Event::new(self.pointer, RDMA_CM_EVENT_MULTICAST_ERROR)
                        .with_status(-error.status().errno())
                }
                _ => return None,
            };
            (group.is_reported, event.c.param.ud.private_data) = (true, group.context);
            event.group = Some(group.address);
            Some(event)
        })
    }
}

impl Tables {
    #[inline]
    pub(crate) fn deliver(&mut self, device: &mut AnyDevice) {
        if news::take() {
            self.deliver_news(device);
        }
    }

    fn deliver_news(&mut self, device: &mut AnyDevice) {
        let (mut requests, mut context) = (Vec::new(), news::context());
        for id in self.ids.values_mut() {
            while let Some(event) = id.next_event(device).or_else(|| id.next_group_event(device)) {
                id.post(&mut self.channels, event);
            }
            for endpoint in id.endpoints() {
                // Any change of state wakes the waker, and one that is ready has had its last.
                let _ = device.poll_disconnected(endpoint, &mut context);
            }
            for &listener in &id.listeners {
                while let Poll::Ready(Ok(endpoint)) = device.poll_request(listener, &mut context) {
                    requests.push((id.pointer, endpoint));
                }
            }
        }
        for (listener, endpoint) in requests {
            if let Err(failure) = self.offer(device, listener, endpoint) {
                log::warn!("a connection request was rejected: {failure}");
                // This fails only for a stale handle.
                let _ = device.destroy_endpoint(endpoint);
            }
        }
    }

    /// Makes the identifier for a request, and tells its listener's channel.
    fn offer(&mut self, device: &AnyDevice, listener: IdPtr, endpoint: Endpoint) -> Result<()> {
        let (info, shared) = (device.endpoint(endpoint)?, given(self.shared, "the context")?);
        let parent = self.id(listener)?;
        let (context, ps) = (field!(parent, context).get(), field!(parent, ps).get());
        let channel = if parent.is_synchronous { ptr::null_mut() } else { parent.channel() };
        let params = parent.params;
        let id = self.create(channel, context, ps)?;
        (id.stage, id.endpoint, id.is_passive, id.params) =
            (Stage::Requested, Some(endpoint), true, params);
        news::note();
        id.set_addresses(info.local(), Some(info.peer()));
        id.attach(shared);
        id.show_path(info.mtu());
        let event = Event::new(id.pointer, RDMA_CM_EVENT_CONNECT_REQUEST);
        let mut event = if id.is_datagram() { event } else { event.with_terms(info) }
            .with_data(info.private_data());
        (event.c.listen_id, event.owner) = (listener, listener);
        given(self.ids.get_mut(&listener), "the listener")?.post(&mut self.channels, event);
        Ok(())
    }
}
