//! Identifiers: what is kept for each, and their making and ending.

use std::collections::BTreeMap;
use std::ffi::{c_int, c_uint, c_void};
use std::net::{IpAddr, SocketAddr};

use bareverbs::{AckTimeout, ConnectParams, Cq, Endpoint, Listener, Pd, Qp, QpType};
use bareverbs_shim::AnyDevice;

use super::addresses::to_storage;
use super::events::{Event, acknowledge_own};
use crate::entry::{Minus, Out, Plain, Pointer, Void, entries};
use crate::failure::{Failure, Result, given, supported, valid};
use crate::ffi::*;
use crate::field::{Shown, field};
use crate::mailbox::Mailbox;
use crate::state::{State, lock, lock_when};
use crate::verbs::{context, domain};

pub(super) type IdPtr = *mut rdma_cm_id;
pub(super) type ChannelPtr = *mut rdma_event_channel;

/// How far an identifier has got, as far as its events have told.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Stage {
    #[default]
    Idle,
    Bound,
    AddressResolved,
    RouteResolved,
    Listening,
    Requested,
    Connecting,
    Connected,
    Ended,
}

pub(super) struct Group {
    pub(super) address: IpAddr,
    pub(super) endpoint: Endpoint,
    pub(super) context: *mut c_void,
    pub(super) is_reported: bool,
}

#[derive(Default)]
pub(super) struct Id {
    pub(super) pointer: IdPtr,
    pub(super) stage: Stage,
    pub(super) local: Option<SocketAddr>,
    pub(super) peer: Option<SocketAddr>,
    pub(super) params: ConnectParams<'static>,
    pub(super) listeners: Vec<Listener>,
    pub(super) endpoint: Option<Endpoint>,
    /// The QP of a connection for which the program has none.
    pub(super) stand_in: Option<Qp>,
    pub(super) groups: Vec<Group>,
    pub(super) path: Box<ibv_sa_path_rec>,
    /// What `rdma_get_request` creates QPs with.
    pub(super) qp_template: Option<ibv_qp_init_attr>,
    pub(super) unacknowledged: u32,
    /// It has a channel of its own, and its calls wait for their events.
    pub(super) is_synchronous: bool,
    pub(super) is_passive: bool,
    /// The program left its port to the library.
    pub(super) has_any_port: bool,
    pub(super) reuses_address: bool,
    pub(super) is_ipv6_only: bool,
    /// Its queues that the library made, and so destroys.
    pub(super) owns_cq: [bool; 2],
}

// SAFETY: `create` makes the struct, and it is freed only after the last use of `self`.
unsafe impl Shown for Id {
    type C = rdma_cm_id;

    fn shown(&self) -> IdPtr {
        self.pointer
    }
}

impl Id {
    pub(super) fn channel(&self) -> ChannelPtr {
        field!(self, channel).get()
    }

    pub(super) fn qp(&self) -> *mut ibv_qp {
        field!(self, qp).get()
    }

    /// The context that it shows, or null until it is bound to the device.
    pub(super) fn verbs(&self) -> *mut ibv_context {
        field!(self, verbs).get()
    }

    pub(super) fn is_datagram(&self) -> bool {
        field!(self, ps).get() == RDMA_PS_UDP
    }

    pub(super) fn set_addresses(&mut self, local: SocketAddr, peer: Option<SocketAddr>) {
        (self.local, self.peer) = (Some(local), peer);
        let gid =
            |address: SocketAddr| ibv_gid { raw: bareverbs::Gid::from(address.ip()).octets() };
        let mut shown = field!(self, route.addr).get();
        (shown.src_storage, shown.addr.sgid, shown.addr.pkey) =
            (to_storage(local), gid(local), 0xffff);
        if let Some(peer) = peer {
            (shown.dst_storage, shown.addr.dgid) = (to_storage(peer), gid(peer));
        }
        field!(self, route.addr).set(shown);
    }

    pub(super) fn endpoints(&self) -> impl Iterator<Item = Endpoint> {
        self.endpoint.into_iter().chain(self.groups.iter().map(|group| group.endpoint))
    }
}

#[derive(Default)]
pub(crate) struct Tables {
    pub(super) ids: BTreeMap<IdPtr, Id>,
    pub(super) channels: Channels,
    pub(super) last_destroyed: Option<ChannelPtr>,
    /// The context and the PD that all identifiers share.
    pub(super) shared: Option<(*mut ibv_context, *mut ibv_pd)>,
    /// The PD and the CQ of all stand-in QPs.
    pub(super) for_stand_ins: Option<(Pd, Cq)>,
}

pub(super) type Channels = BTreeMap<ChannelPtr, Mailbox<Box<Event>>>;

impl Tables {
    pub(super) fn id(&mut self, id: IdPtr) -> Result<&mut Id> {
        self.ids.get_mut(&id).ok_or_else(|| Failure::foreign("id"))
    }

    pub(crate) fn is_shared(&self, context: *mut ibv_context) -> bool {
        self.shared.is_some_and(|(shared, _)| shared == context)
    }

    /// Programs also destroy an identifier's QP with `ibv_destroy_qp`.
    pub(crate) fn forget_qp(&mut self, qp: *mut ibv_qp) {
        let users = self.ids.values().filter(|id| id.qp() == qp);
        users.for_each(|id| field!(id, qp).set(std::ptr::null_mut()));
    }

    pub(super) fn create_channel(&mut self) -> Result<ChannelPtr> {
        let events = Mailbox::new()?;
        let channel = Box::into_raw(Box::new(rdma_event_channel { fd: events.fd() }));
        self.channels.insert(channel, events);
        Ok(channel)
    }

    pub(super) fn destroy_channel(&mut self, channel: ChannelPtr) {
        if self.channels.remove(&channel).is_some() {
            self.last_destroyed = Some(channel);
            // SAFETY: it was in the table, so `create_channel` made it.
            drop(unsafe { Box::from_raw(channel) });
        }
    }

    /// `wanted`, or a new channel if that is null.
    pub(super) fn channel_or_new(&mut self, wanted: ChannelPtr) -> Result<ChannelPtr> {
        if wanted.is_null() {
            return self.create_channel();
        }
        self.channels.get(&wanted).map(|_| wanted).ok_or_else(|| Failure::foreign("channel"))
    }

    pub(super) fn create(
        &mut self,
        wanted: ChannelPtr,
        context: *mut c_void,
        ps: c_uint,
    ) -> Result<&mut Id> {
        supported(matches!(ps, RDMA_PS_TCP | RDMA_PS_UDP), "port spaces other than TCP and UDP")?;
        let qp_type = if ps == RDMA_PS_UDP { QpType::Ud } else { QpType::Rc }.code().into();
        let channel = self.channel_or_new(wanted)?;
        let pointer = Box::into_raw(Box::new(rdma_cm_id {
            channel,
            context,
            ps,
            qp_type,
            ..Default::default()
        }));
        let id = Id { pointer, is_synchronous: wanted.is_null(), ..Default::default() };
        Ok(self.ids.entry(pointer).or_insert(id))
    }

    /// Takes out an identifier's unread events. A request is its listener's until it is read.
    pub(super) fn take_events(
        &mut self,
        id: IdPtr,
    ) -> Result<impl Iterator<Item = Box<Event>> + use<>> {
        let channel = self.id(id)?.channel();
        let events = self.channels.get_mut(&channel).map(|it| it.remove(|event| event.owner == id));
        Ok(events.into_iter().flatten())
    }

    /// Moves an identifier and its unread events to `wanted`, or to a channel of its own if that is null.
    pub(super) fn migrate(&mut self, pointer: IdPtr, wanted: ChannelPtr) -> Result<()> {
        let (old, was_synchronous) =
            self.id(pointer).map(|id| (id.channel(), id.is_synchronous))?;
        let channel = self.channel_or_new(wanted)?;
        let unread = self.take_events(pointer)?;
        let id = self.id(pointer)?;
        field!(id, channel).set(channel);
        id.is_synchronous = wanted.is_null();
        for event in unread {
            let about = event.c.id;
            given(self.channels.get_mut(&channel), "channel")?.push(event);
            if about != pointer {
                self.migrate(about, wanted)?;
            }
        }
        if was_synchronous && old != channel {
            self.destroy_channel(old);
        }
        Ok(())
    }

    fn destroy(&mut self, mut device: Option<&mut AnyDevice>, pointer: IdPtr) -> Result<()> {
        for unread in self.take_events(pointer)?.filter(|event| event.c.id != pointer) {
            self.destroy(device.as_deref_mut(), unread.c.id)?;
        }
        let Some(id) = self.ids.remove(&pointer) else { return Ok(()) };
        if id.is_synchronous {
            self.destroy_channel(id.channel());
        }
        // SAFETY: `create` made it, and it has left the table.
        drop(unsafe { Box::from_raw(pointer) });
        let Some(device) = device else { return Ok(()) };
        id.listeners.iter().try_for_each(|&listener| device.destroy_listener(listener))?;
        id.endpoints().try_for_each(|endpoint| device.destroy_endpoint(endpoint))?;
        Ok(id.stand_in.map_or(Ok(()), |qp| device.destroy_qp(qp))?)
    }
}

/// The context and the PD that all identifiers share.
pub(super) fn shared(state: &mut State) -> Result<(*mut ibv_context, *mut ibv_pd)> {
    if let Some(shared) = state.cm.shared {
        return Ok(shared);
    }
    state.device()?;
    let context = context::open(state)?;
    let pd = domain::alloc_pd(state, context)?;
    Ok(*state.cm.shared.insert((context, pd)))
}

fn disconnect_where(state: &mut State, is_it: impl Fn(Option<Qp>) -> bool) {
    let Some(device) = state.adapter.if_open() else { return };
    for endpoint in state.cm.ids.values().flat_map(Id::endpoints) {
        if device.endpoint(endpoint).is_ok_and(|info| is_it(info.qp())) {
            // This fails only for a stale handle, and it has just been used.
            let _ = device.disconnect(endpoint);
        }
    }
}

/// Ends what a QP is connected with or has joined, so that it can be destroyed.
pub(crate) fn release_qp(state: &mut State, qp: Qp) {
    disconnect_where(state, |used| used == Some(qp));
}

pub(crate) fn disconnect_all(state: &mut State) {
    disconnect_where(state, |_| true);
    // A poll sends only a few messages, and a process that ends has no later one.
    for _ in 0..state.cm.ids.len() {
        state.poll();
    }
}

pub(super) fn destroy(id: IdPtr) -> Result<()> {
    acknowledge_own(id)?;
    let mut state =
        lock_when(|state| state.cm.ids.get(&id).is_none_or(|id| id.unacknowledged == 0));
    let State { adapter, cm, .. } = &mut *state;
    cm.destroy(adapter.if_open().map(|device| &mut **device), id)
}

/// # Safety
///
/// `value` is null or has `len` bytes.
unsafe fn option<const N: usize>(value: *const u8, len: usize) -> Result<[u8; N]> {
    // SAFETY: the caller vouches for it.
    let bytes = unsafe { crate::entry::array(value, len, "optval") }?;
    bytes.try_into().map_err(|_| Failure::invalid("optlen is not that option's"))
}

entries! {
    fn rdma_create_id(channel: ChannelPtr, into: Out<'_, IdPtr>, context: *mut c_void, ps: c_uint) -> Minus {
        given(into, "id")?.write(lock().cm.create(channel, context, ps)?.pointer);
        Ok(())
    }

    fn rdma_destroy_id(id: IdPtr) -> Minus {
        destroy(id)
    }

    fn rdma_set_option(id: IdPtr, level: c_int, name: c_int, value: *const u8, len: usize) -> Minus {
        let mut state = lock();
        let id = state.cm.id(id)?;
        // SAFETY: the contract.
        let (byte, int) = unsafe { (option::<1>(value, len), option::<4>(value, len)) };
        match (level, name) {
            (RDMA_OPTION_ID, RDMA_OPTION_ID_TOS) => id.params = id.params.with_traffic_class(byte?[0]),
            (RDMA_OPTION_ID, RDMA_OPTION_ID_REUSEADDR) => id.reuses_address = int? != [0; 4],
            (RDMA_OPTION_ID, RDMA_OPTION_ID_AFONLY) => id.is_ipv6_only = int? != [0; 4],
            (RDMA_OPTION_ID, RDMA_OPTION_ID_ACK_TIMEOUT) => {
                let [code] = byte?;
                valid(code < 32, "the timeout is above 31")?;
                id.params = id.params.with_ack_timeout(AckTimeout::new(code));
            }
            _ => return Err(Failure::unsupported("that option")),
        }
        Ok(())
    }

    fn rdma_get_src_port(id: IdPtr) -> Plain<Be16> {
        Ok(lock().cm.id(id)?.local.map_or(0, |address| address.port().to_be()))
    }

    fn rdma_get_dst_port(id: IdPtr) -> Plain<Be16> {
        Ok(lock().cm.id(id)?.peer.map_or(0, |address| address.port().to_be()))
    }

    fn rdma_get_devices(count: Out<'_, c_int>) -> Pointer<*mut ibv_context> {
        Ok(context::list_of(shared(&mut lock())?.0, count))
    }

    fn rdma_free_devices(list: *mut *mut ibv_context) -> Void {
        // SAFETY: the contract.
        unsafe { context::free_list(list) };
        Ok(())
    }
}
