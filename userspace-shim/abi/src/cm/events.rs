//! Event channels, and the events that follow from the states of endpoints.

use std::ffi::{CStr, c_int, c_uint};
use std::net::IpAddr;
use std::ptr;
use std::task::Poll;

use bareverbs::{Endpoint, EndpointInfo, EndpointState, Error, Status};
use bareverbs_shim::AnyDevice;

use super::id::{ChannelPtr, Channels, Id, IdPtr, Stage, Tables};
use super::news;
use crate::entry::{Minus, Name, Pointer, Void, entries};
use crate::failure::{Failure, Result, given, valid};
use crate::ffi::*;
use crate::field::field;
use crate::mailbox::{Look, wait_for};
use crate::state::{lock, lock_when};
use crate::verbs::address::path_to_c;
use crate::verbs::names::name;

/// Linux's code for a lookup that the program there rejected.
const LOOKUP_REJECTED: c_int = 2;

#[repr(C)]
pub(super) struct Event {
    pub(super) c: rdma_cm_event,
    /// The identifier that cannot be destroyed until this is acknowledged.
    pub(super) owner: IdPtr,
    /// The multicast group that it is about.
    pub(super) group: Option<IpAddr>,
    private_data: Vec<u8>,
}

impl Event {
    pub(super) fn new(id: IdPtr, event: c_uint) -> Box<Self> {
        Box::new(Self {
            c: rdma_cm_event { id, event, ..Default::default() },
            owner: id,
            group: None,
            private_data: Vec::new(),
        })
    }

    /// The private data is in the same place for connections and datagrams.
    fn with_data(mut self: Box<Self>, bytes: &[u8]) -> Box<Self> {
        self.private_data = bytes.to_vec();
        self.c.param.conn.private_data =
            if bytes.is_empty() { ptr::null() } else { self.private_data.as_ptr().cast() };
        self.c.param.conn.private_data_len = bytes.len().try_into().unwrap_or(u8::MAX);
        self
    }

    fn with_terms(mut self: Box<Self>, info: &EndpointInfo) -> Box<Self> {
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

    fn with_peer(mut self: Box<Self>, device: &AnyDevice, endpoint: Endpoint) -> Box<Self> {
        if let Ok(peer) = device.datagram_peer(endpoint) {
            let (ah_attr, qp_num, qkey) =
                (path_to_c(device, peer.path()), peer.qpn().get(), peer.qkey().get());
            self.c.param.ud = rdma_ud_param { ah_attr, qp_num, qkey, ..Default::default() };
        }
        self
    }

    fn with_status(mut self: Box<Self>, status: c_int) -> Box<Self> {
        self.c.status = status;
        self
    }
}

impl Id {
    pub(super) fn post(&mut self, channels: &mut Channels, event: Box<Event>) {
        if let Some(events) = channels.get_mut(&self.channel()) {
            events.push(event);
        }
    }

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

/// # Safety
///
/// `event` is from `rdma_get_cm_event`, and is not used again.
pub(super) unsafe fn acknowledge(event: *mut rdma_cm_event) {
    // SAFETY: the caller vouches for it.
    let (event, mut state) = (unsafe { Box::from_raw(event.cast::<Event>()) }, lock());
    if let Ok(id) = state.cm.id(event.owner) {
        id.unacknowledged = id.unacknowledged.saturating_sub(1);
    }
    state.announce();
}

/// Acknowledges the event that a synchronous call left in the identifier.
pub(super) fn acknowledge_own(id: IdPtr) -> Result<()> {
    let event = lock().cm.id(id).map(|id| field!(id, event).take())?;
    if !event.is_null() {
        // SAFETY: only events from `rdma_get_cm_event` are left there.
        unsafe { acknowledge(event) };
    }
    Ok(())
}

/// Sleeps until the channel has an event.
fn next(channel: ChannelPtr) -> Result<&'static mut rdma_cm_event> {
    let mut event = ptr::null_mut();
    // SAFETY: there is room for the pointer, and the event lives until it is acknowledged.
    let found = unsafe { (rdma_get_cm_event(channel, &mut event) == 0).then(|| &mut *event) };
    found.ok_or_else(|| std::io::Error::last_os_error().into())
}

/// If the identifier is synchronous, waits for its next event and gives that outcome.
pub(super) fn finish(pointer: IdPtr) -> Result<()> {
    let own = lock().cm.id(pointer).map(|id| id.is_synchronous.then_some(id.channel()))?;
    let Some(channel) = own else { return Ok(()) };
    acknowledge_own(pointer)?;
    let event = next(channel)?;
    let errno = if event.status > 0 { libc::ECONNREFUSED } else { -event.status };
    let why = name(NAMES, event.event.cast_signed()).to_string_lossy();
    lock().cm.id(pointer).map(|id| field!(id, event).set(event))?;
    if errno == 0 { Ok(()) } else { Err(Failure::new(errno, why)) }
}

#[unsafe(export_name = "bareverbs_rdma_get_cm_event")]
pub(super) unsafe extern "C-unwind" fn rdma_get_cm_event(
    channel: ChannelPtr,
    into: *mut *mut rdma_cm_event,
) -> c_int {
    wait_for("rdma_get_cm_event", move || {
        valid(!into.is_null(), "event is NULL")?;
        let mut state = lock();
        let Some(events) = state.cm.channels.get_mut(&channel) else {
            // An event thread that has acknowledged the last event races with the program's clean-up.
            let was_here = state.cm.last_destroyed == Some(channel);
            return Ok(if was_here { Look::Destroyed } else { Look::Gone("channel") });
        };
        let Some(event) = events.pop() else { return Ok(Look::Empty(events.fd())) };
        state.cm.id(event.owner)?.unacknowledged += 1;
        // SAFETY: the contract.
        unsafe { into.write(Box::into_raw(event).cast()) };
        Ok(Look::Taken)
    })
}

const NAMES: &[&CStr] = &[
    c"RDMA_CM_EVENT_ADDR_RESOLVED",
    c"RDMA_CM_EVENT_ADDR_ERROR",
    c"RDMA_CM_EVENT_ROUTE_RESOLVED",
    c"RDMA_CM_EVENT_ROUTE_ERROR",
    c"RDMA_CM_EVENT_CONNECT_REQUEST",
    c"RDMA_CM_EVENT_CONNECT_RESPONSE",
    c"RDMA_CM_EVENT_CONNECT_ERROR",
    c"RDMA_CM_EVENT_UNREACHABLE",
    c"RDMA_CM_EVENT_REJECTED",
    c"RDMA_CM_EVENT_ESTABLISHED",
    c"RDMA_CM_EVENT_DISCONNECTED",
    c"RDMA_CM_EVENT_DEVICE_REMOVAL",
    c"RDMA_CM_EVENT_MULTICAST_JOIN",
    c"RDMA_CM_EVENT_MULTICAST_ERROR",
    c"RDMA_CM_EVENT_ADDR_CHANGE",
    c"RDMA_CM_EVENT_TIMEWAIT_EXIT",
];

entries! {
    fn rdma_create_event_channel() -> Pointer<rdma_event_channel> {
        lock().cm.create_channel()
    }

    fn rdma_destroy_event_channel(channel: ChannelPtr) -> Void {
        lock().cm.destroy_channel(channel);
        Ok(())
    }

    fn rdma_ack_cm_event(event: *mut rdma_cm_event) -> Minus {
        valid(!event.is_null(), "event is NULL")?;
        // SAFETY: the contract.
        unsafe { acknowledge(event) };
        Ok(())
    }

    fn rdma_migrate_id(pointer: IdPtr, wanted: ChannelPtr) -> Minus {
        acknowledge_own(pointer)?;
        let mut state = lock_when(|state| state.cm.ids.get(&pointer).is_none_or(|id| id.unacknowledged == 0));
        valid(!(state.cm.id(pointer)?.is_synchronous && wanted.is_null()), "the id is synchronous already")?;
        state.cm.migrate(pointer, wanted)
    }

    fn rdma_event_str(event: c_int) -> Name {
        Ok(usize::try_from(event).ok().and_then(|event| NAMES.get(event)).map_or(c"UNKNOWN EVENT", |it| it))
    }
}
