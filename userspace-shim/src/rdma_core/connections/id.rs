//! librdmacm's event channel and identifiers, with safe methods.

use std::ffi::{c_int, c_uint};
use std::io;
use std::net::SocketAddr;
use std::os::fd::{AsFd, BorrowedFd};
use std::ptr::{self, NonNull};

use bareverbs::{ConnectParams, Port, Qkey, QpState, Qpn, Result};
use rustix::net::SocketAddrAny;

use crate::rdma_core::errno::{self, check, created};
use crate::rdma_core::ffi::*;

/// How long Linux may look for a peer's link address, and then for a path.
const RESOLVE_MILLIS: c_int = 5000;

pub(super) struct EventChannel {
    cm: &'static RdmaCm,
    raw: NonNull<rdma_event_channel>,
}

/// What an identifier is for. Each has its own port numbers.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Space {
    Connections,
    Datagrams,
}

/// Tells one live identifier from another.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Key(usize);

/// A copy of an event, which has been acknowledged so that destroying its identifier never waits.
pub(super) struct Event {
    pub(super) kind: c_uint,
    pub(super) status: c_int,
    /// For a request, the listener.
    pub(super) key: Key,
    /// For a request, its new identifier.
    pub(super) request: Option<Id>,
    /// The depths that the peer's message allows this side.
    pub(super) initiator_depth: u8,
    pub(super) responder_resources: u8,
    pub(super) private_data: Vec<u8>,
    /// Where datagrams go, if this is the answer to a lookup or a join.
    pub(super) destination: Option<(ibv_ah_attr, Qpn, Qkey)>,
}

impl EventChannel {
    pub(super) fn new() -> io::Result<Self> {
        let cm = RdmaCm::load()?;
        // SAFETY: it asks nothing of its caller.
        let raw = unsafe { (cm.rdma_create_event_channel)() };
        Ok(Self { cm, raw: created(raw, "Linux's rdma_ucm module")? })
    }

    /// The identifier must be dropped before the channel is.
    pub(super) fn create_id(&self, space: Space) -> Result<Id> {
        let (create, mut raw) = (self.cm.rdma_create_id, ptr::null_mut());
        let space = if space == Space::Datagrams { RDMA_PS_UDP } else { RDMA_PS_TCP };
        // SAFETY: the channel is open.
        let result = unsafe { create(self.raw.as_ptr(), &mut raw, ptr::null_mut(), space) };
        check(result, "rdma_cm")?;
        Ok(Id { cm: self.cm, raw: created(raw, "rdma_cm")?, group: None })
    }

    pub(super) fn next_event(&self) -> Option<Event> {
        let mut raw = ptr::null_mut();
        // SAFETY: the channel is open.
        if unsafe { (self.cm.rdma_get_cm_event)(self.raw.as_ptr(), &mut raw) } != 0 {
            return None;
        }
        // SAFETY: the event and its private data are ours until it is acknowledged. Both kinds of
        // parameter start with that data, librdmacm zeroes the rest, and a request's identifier is new.
        unsafe {
            let rdma_cm_event { id, listen_id, event: kind, status, param } = raw.read();
            let data = NonNull::new(param.conn.private_data.cast_mut().cast::<u8>());
            let len = usize::from(param.conn.private_data_len);
            let is_request = kind == RDMA_CM_EVENT_CONNECT_REQUEST;
            let is_found = matches!(kind, RDMA_CM_EVENT_ESTABLISHED | RDMA_CM_EVENT_MULTICAST_JOIN)
                && (*id).ps == RDMA_PS_UDP;
            let rdma_ud_param { ah_attr, qp_num, qkey, .. } = param.ud;
            let event = Event {
                destination: is_found.then(|| (ah_attr, Qpn::new(qp_num), Qkey::new(qkey))),
                kind,
                status,
                key: Key(if is_request { listen_id.addr() } else { id.addr() }),
                request: NonNull::new(id).filter(|_| is_request).map(|raw| Id {
                    cm: self.cm,
                    raw,
                    group: None,
                }),
                initiator_depth: param.conn.initiator_depth,
                responder_resources: param.conn.responder_resources,
                private_data: data
                    .map(|data| NonNull::slice_from_raw_parts(data, len).as_ref().to_vec())
                    .unwrap_or_default(),
            };
            (self.cm.rdma_ack_cm_event)(raw);
            Some(event)
        }
    }
}

impl AsFd for EventChannel {
    fn as_fd(&self) -> BorrowedFd<'_> {
        // SAFETY: the channel keeps it open.
        unsafe { BorrowedFd::borrow_raw(self.raw.as_ref().fd) }
    }
}

impl Drop for EventChannel {
    fn drop(&mut self) {
        // SAFETY: the channel is ours, and its identifiers are gone.
        unsafe { (self.cm.rdma_destroy_event_channel)(self.raw.as_ptr()) };
    }
}

/// A listener, or one end of a connection, with no QP of librdmacm's. Dropping it sends the peer
/// whatever its state calls for: a rejection, a disconnect or the answer to one.
pub(super) struct Id {
    cm: &'static RdmaCm,
    raw: NonNull<rdma_cm_id>,
    /// The group that it has joined.
    group: Option<SocketAddr>,
}

impl Id {
    pub(super) fn key(&self) -> Key {
        Key(self.raw.addr().get())
    }

    /// librdmacm changes these only inside calls, and none is under way.
    fn fields(&self) -> rdma_cm_id {
        // SAFETY: the identifier is alive.
        unsafe { self.raw.read() }
    }

    /// The device that it is bound to, or null.
    pub(super) fn device(&self) -> *mut ibv_device {
        // SAFETY: librdmacm keeps its context of the device open.
        NonNull::new(self.fields().verbs)
            .map_or(ptr::null_mut(), |c| unsafe { (*c.as_ptr()).device })
    }

    pub(super) fn space(&self) -> Space {
        if self.fields().ps == RDMA_PS_UDP { Space::Datagrams } else { Space::Connections }
    }

    /// This side's GID, and the peer's.
    pub(super) fn gids(&self) -> [ibv_gid; 2] {
        let rdma_ib_addr { sgid, dgid, .. } = self.fields().route.addr.addr;
        [sgid, dgid]
    }

    pub(super) fn port(&self) -> Port {
        Port::new(self.fields().port_num)
    }

    pub(super) fn local(&self) -> Option<SocketAddr> {
        socket_address(&self.fields().route.addr.src_storage)
    }

    pub(super) fn peer(&self) -> Option<SocketAddr> {
        socket_address(&self.fields().route.addr.dst_storage)
    }

    pub(super) fn path(&self) -> Option<ibv_sa_path_rec> {
        let route = self.fields().route;
        // SAFETY: a route has as many records as it says.
        (route.num_paths > 0).then(|| unsafe { route.path_rec.read() })
    }

    /// `T` is the option's type, or Linux refuses it.
    pub(super) fn set_option<T>(&self, level: c_int, name: c_int, mut value: T) -> Result<()> {
        let (set, value) = (self.cm.rdma_set_option, (&raw mut value).cast());
        // SAFETY: the identifier is alive, and the size is the value's.
        check(unsafe { set(self.raw.as_ptr(), level, name, value, size_of::<T>()) }, "params")
    }

    pub(super) fn bind(&self, address: SocketAddr) -> Result<()> {
        let mut address = SocketAddrAny::from(address);
        // SAFETY: the identifier is alive, and the address is as long as its family says.
        let result =
            unsafe { (self.cm.rdma_bind_addr)(self.raw.as_ptr(), address.as_mut_ptr().cast()) };
        check(result, "address")
    }

    pub(super) fn listen(&self, backlog: c_int) -> Result<()> {
        // SAFETY: the identifier is alive.
        check(unsafe { (self.cm.rdma_listen)(self.raw.as_ptr(), backlog) }, "address")
    }

    pub(super) fn resolve_address(&self, local: SocketAddr, peer: SocketAddr) -> Result<()> {
        let [mut local, mut peer] = [local, peer].map(SocketAddrAny::from);
        let (local, peer) = (local.as_mut_ptr().cast(), peer.as_mut_ptr().cast());
        // SAFETY: the identifier is alive, and each address is as long as its family says.
        check(
            unsafe { (self.cm.rdma_resolve_addr)(self.raw.as_ptr(), local, peer, RESOLVE_MILLIS) },
            "peer",
        )
    }

    pub(super) fn resolve_route(&self) -> Result<()> {
        // SAFETY: the identifier is alive.
        check(unsafe { (self.cm.rdma_resolve_route)(self.raw.as_ptr(), RESOLVE_MILLIS) }, "peer")
    }

    /// What the exchange so far has settled for a QP's move to `state`.
    pub(super) fn qp_attr(&self, state: QpState) -> Result<ibv_qp_attr> {
        let mut attr = ibv_qp_attr { qp_state: state.code().into(), ..Default::default() };
        // SAFETY: the identifier is alive.
        let result = unsafe { (self.cm.rdma_init_qp_attr)(self.raw.as_ptr(), &mut attr, &mut 0) };
        check(result, "endpoint").map(|()| attr)
    }

    /// Whether a request can still be accepted. Linux raises no event for one that has not been, so
    /// this is the only way to learn that the peer has given up.
    pub(super) fn is_open_request(&self) -> bool {
        self.qp_attr(QpState::Rtr).is_ok()
    }

    pub(super) fn connect(&self, qpn: Qpn, params: &ConnectParams<'_>) -> Result<()> {
        let mut param = conn_param(qpn, params);
        // SAFETY: the identifier is alive, and the private data outlives the call.
        check(unsafe { (self.cm.rdma_connect)(self.raw.as_ptr(), &mut param) }, "peer")
    }

    pub(super) fn accept(&self, qpn: Qpn, params: &ConnectParams<'_>) -> Result<()> {
        let mut param = conn_param(qpn, params);
        // SAFETY: the identifier is alive, and the private data outlives the call.
        check(unsafe { (self.cm.rdma_accept)(self.raw.as_ptr(), &mut param) }, "endpoint")
    }

    pub(super) fn establish(&self) -> Result<()> {
        // SAFETY: the identifier is alive.
        check(unsafe { (self.cm.rdma_establish)(self.raw.as_ptr()) }, "endpoint")
    }

    /// Takes an accepted connection for established, without the peer's word.
    pub(super) fn presume_established(&self) {
        // SAFETY: the identifier is alive.
        unsafe { (self.cm.rdma_notify)(self.raw.as_ptr(), IBV_EVENT_COMM_EST) };
    }

    /// This fails only if the peer has given up already.
    pub(super) fn reject(self, private_data: &[u8]) {
        let (data, len) = (private_data.as_ptr().cast(), data_len(private_data));
        // SAFETY: the identifier is alive, and the private data is at least that long.
        unsafe { (self.cm.rdma_reject)(self.raw.as_ptr(), data, len) };
    }

    pub(super) fn join(&mut self, group: SocketAddr) -> Result<()> {
        /// The kernel's `ENOTSUPP`, which is not meant to leave it.
        const NOT_SUPPORTED: c_int = 524;
        let (join, mut address) = (self.cm.rdma_join_multicast, SocketAddrAny::from(group));
        // SAFETY: the identifier is alive, and the address is as long as its family says.
        match unsafe { join(self.raw.as_ptr(), address.as_mut_ptr().cast(), ptr::null_mut()) } {
            -1 if errno::last() == NOT_SUPPORTED => {
                check(libc::EOPNOTSUPP, "an IPv6 group on RoCEv2")
            }
            result => check(result, "group"),
        }?;
        self.group = Some(group);
        Ok(())
    }

    pub(super) fn disconnect(&self) -> Result<()> {
        // SAFETY: the identifier is alive.
        check(unsafe { (self.cm.rdma_disconnect)(self.raw.as_ptr()) }, "endpoint")
    }
}

impl Drop for Id {
    fn drop(&mut self) {
        // Destroying it would leave the group too, but leak librdmacm's record of that.
        if let Some(mut group) = self.group.map(SocketAddrAny::from) {
            // SAFETY: the identifier is alive, and the address is as long as its family says.
            unsafe { (self.cm.rdma_leave_multicast)(self.raw.as_ptr(), group.as_mut_ptr().cast()) };
        }
        // SAFETY: the identifier is ours, and all of its events have been acknowledged.
        unsafe { (self.cm.rdma_destroy_id)(self.raw.as_ptr()) };
    }
}

fn conn_param(qpn: Qpn, params: &ConnectParams<'_>) -> rdma_conn_param {
    rdma_conn_param {
        private_data: params.private_data().as_ptr().cast(),
        private_data_len: data_len(params.private_data()),
        responder_resources: params.responder_resources(),
        initiator_depth: params.initiator_depth(),
        flow_control: 1,
        retry_count: params.retry_count(),
        rnr_retry_count: params.rnr_retry(),
        srq: 0,
        qp_num: qpn.get(),
    }
}

fn data_len(private_data: &[u8]) -> u8 {
    private_data.len().try_into().unwrap_or(u8::MAX)
}

fn socket_address(storage: &libc::sockaddr_storage) -> Option<SocketAddr> {
    const LEN: u32 = 128;
    const { assert!(size_of::<libc::sockaddr_storage>() == LEN as usize) };
    // SAFETY: librdmacm starts from zeros, so all of the storage is initialised.
    unsafe { SocketAddrAny::read(ptr::from_ref(storage).cast(), LEN) }.try_into().ok()
}
