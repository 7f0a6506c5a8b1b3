//! What is kept for an identifier, and what the program is shown of it.

use std::ffi::c_void;
use std::net::{IpAddr, SocketAddr};

use bareverbs::{ConnectParams, Endpoint, Listener, Mtu, Port, Qp};

use crate::convert::socket::to_storage;
use crate::ffi::*;
use crate::field::{Shown, field};

pub(crate) type IdPtr = *mut rdma_cm_id;
pub(crate) type ChannelPtr = *mut rdma_event_channel;

/// How far an identifier has got, as far as its events have told.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Stage {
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

pub(crate) struct Group {
    pub(crate) address: IpAddr,
    pub(crate) endpoint: Endpoint,
    pub(crate) context: *mut c_void,
    pub(crate) is_reported: bool,
}

#[derive(Default)]
pub(crate) struct Id {
    pub(crate) pointer: IdPtr,
    pub(crate) stage: Stage,
    pub(crate) local: Option<SocketAddr>,
    pub(crate) peer: Option<SocketAddr>,
    pub(crate) params: ConnectParams<'static>,
    pub(crate) listeners: Vec<Listener>,
    pub(crate) endpoint: Option<Endpoint>,
    /// The QP of a connection for which the program has none.
    pub(crate) stand_in: Option<Qp>,
    pub(crate) groups: Vec<Group>,
    pub(super) path: Box<ibv_sa_path_rec>,
    /// What `rdma_get_request` creates QPs with.
    pub(crate) qp_template: Option<ibv_qp_init_attr>,
    pub(crate) unacknowledged: u32,
    /// It has a channel of its own, and its calls wait for their events.
    pub(crate) is_synchronous: bool,
    pub(crate) is_passive: bool,
    /// The program left its port to the library.
    pub(crate) has_any_port: bool,
    pub(crate) reuses_address: bool,
    pub(crate) is_ipv6_only: bool,
    /// Its queues that the library made, and so destroys.
    pub(crate) owns_cq: [bool; 2],
}

// SAFETY: `create` makes the struct, and it is freed only after the last use of `self`.
unsafe impl Shown for Id {
    type C = rdma_cm_id;

    fn shown(&self) -> IdPtr {
        self.pointer
    }
}

impl Id {
    pub(crate) fn channel(&self) -> ChannelPtr {
        field!(self, channel).get()
    }

    pub(crate) fn qp(&self) -> *mut ibv_qp {
        field!(self, qp).get()
    }

    /// The context that it shows, or null until it is bound to the device.
    pub(crate) fn verbs(&self) -> *mut ibv_context {
        field!(self, verbs).get()
    }

    pub(crate) fn is_datagram(&self) -> bool {
        field!(self, ps).get() == RDMA_PS_UDP
    }

    pub(crate) fn set_addresses(&mut self, local: SocketAddr, peer: Option<SocketAddr>) {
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

    /// Shows the program the device.
    pub(crate) fn attach(&mut self, (verbs, pd): (*mut ibv_context, *mut ibv_pd)) {
        field!(self, verbs).set(verbs);
        field!(self, port_num).set(Port::FIRST.get());
        if field!(self, pd).get().is_null() {
            field!(self, pd).set(pd);
        }
    }

    pub(crate) fn show_path(&mut self, mtu: Mtu) {
        let rdma_ib_addr { sgid, dgid, pkey } = field!(self, route.addr.addr).get();
        *self.path = ibv_sa_path_rec {
            dgid,
            sgid,
            pkey,
            hop_limit: 64,
            traffic_class: self.params.traffic_class(),
            reversible: 1,
            numb_path: 1,
            // "Exactly"
            mtu_selector: 2,
            mtu: mtu.code(),
            ..Default::default()
        };
        let path = &raw mut *self.path;
        field!(self, route.path_rec).set(path);
        field!(self, route.num_paths).set(1);
    }

    pub(super) fn endpoints(&self) -> impl Iterator<Item = Endpoint> {
        self.endpoint.into_iter().chain(self.groups.iter().map(|group| group.endpoint))
    }
}
