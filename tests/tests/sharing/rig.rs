//! A shared node and a plain one on a simulated fabric.

use std::fmt::Debug;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::task::{Wake, Waker};
use std::time::Duration;

use bareverbs::{
    Capacity, Client, ConnectParams, Cq, Device, Endpoint, EndpointState, EventKind, Listener, Pd,
    Provider, Qp, QpConfig, QpSizes, Result, Shared, Status,
};
use bareverbs_roce::{Adapter, Config};
use bareverbs_shim::sim::{Fabric, Node, SimLink};

pub(crate) type SharedNode = Arc<Shared<Adapter<SimLink>>>;
pub(crate) type User = Client<SharedNode>;

pub(crate) struct Rig {
    pub(crate) fabric: Fabric,
    pub(crate) shared: SharedNode,
    pub(crate) peer: Node,
}

#[derive(Clone, Copy)]
pub(crate) struct Queues {
    pub(crate) pd: Pd,
    pub(crate) cq: Cq,
    pub(crate) qp: Qp,
}

/// A connection that the peer made to a client's listener.
pub(crate) struct Connection {
    pub(crate) ours: Queues,
    pub(crate) theirs: Queues,
    pub(crate) listener: Listener,
    pub(crate) endpoint: Endpoint,
    pub(crate) their_endpoint: Endpoint,
}

impl Queues {
    pub(crate) fn new<P: Provider + ?Sized>(device: &mut Device<P>) -> Self {
        let (pd, cq) = (device.create_pd().unwrap(), device.create_cq(16).unwrap());
        let sizes = QpSizes::new(8, 8).with_max_inline(16);
        Self { pd, cq, qp: device.create_qp(&QpConfig::rc(pd, cq, sizes)).unwrap() }
    }
}

impl Rig {
    pub(crate) fn new() -> Self {
        Self::with(Capacity::host())
    }

    pub(crate) fn with(capacity: Capacity) -> Self {
        let fabric = Fabric::new(1);
        let node = fabric.node_with(&Config::new(capacity), 1500).unwrap();
        Self { shared: Arc::new(Shared::new(node)), peer: fabric.node().unwrap(), fabric }
    }

    pub(crate) fn open(&self) -> User {
        Client::open(self.shared.clone()).unwrap()
    }

    pub(crate) fn address(&self, port: u16) -> SocketAddr {
        (self.shared.with(|node| node.view().link().ip()), port).into()
    }

    /// Runs both nodes for a virtual tenth of a second.
    pub(crate) fn settle(&mut self) {
        self.run_for(Duration::from_millis(100));
    }

    pub(crate) fn run_for(&mut self, span: Duration) {
        self.shared.with(|node| self.fabric.run_for([node, &mut self.peer], span));
    }

    pub(crate) fn connect(&mut self, user: &User) -> Connection {
        let (ours, theirs) = (user.with(Queues::new), Queues::new(&mut self.peer));
        let any_port = self.address(0);
        let listener = user.with(|node| node.listen(any_port, 1)).unwrap();
        let address = user.with(|node| node.listener_address(listener)).unwrap();
        let their_endpoint = self.peer.connect(theirs.qp, address, &ConnectParams::new()).unwrap();
        self.settle();
        let endpoint = user.with(|node| node.next_request(listener)).unwrap().unwrap();
        user.with(|node| node.accept(endpoint, ours.qp, &ConnectParams::new())).unwrap();
        self.settle();
        assert_eq!(self.their_state(their_endpoint), EndpointState::Connected);
        Connection { ours, theirs, listener, endpoint, their_endpoint }
    }

    pub(crate) fn their_state(&self, endpoint: Endpoint) -> EndpointState {
        self.peer.endpoint(endpoint).unwrap().state()
    }

    pub(crate) fn set_carrier(&mut self, up: bool) {
        self.shared.with(|node| node.view().link().set_carrier(up));
        self.shared.with(|node| node.poll(self.fabric.now()));
    }
}

/// Reads and acknowledges all of a client's events.
pub(crate) fn events(user: &User) -> Vec<EventKind> {
    let next = |node: &mut Node| {
        let event = node.next_event()?;
        let kind = event.kind();
        node.ack_event(event);
        Some(kind)
    };
    std::iter::from_fn(|| user.with(next)).collect()
}

#[track_caller]
pub(crate) fn status<T: Debug>(result: Result<T>) -> Status {
    result.unwrap_err().status()
}

/// A task that counts how often it is woken. It takes the device's lock each time, so a wake-up
/// under the lock would never return.
pub(crate) struct Task {
    device: SharedNode,
    wakes: AtomicUsize,
}

impl Task {
    pub(crate) fn new(rig: &Rig) -> (Arc<Self>, Waker) {
        let task = Arc::new(Self { device: rig.shared.clone(), wakes: AtomicUsize::new(0) });
        (task.clone(), task.into())
    }

    pub(crate) fn wakes(&self) -> usize {
        self.wakes.load(Ordering::Relaxed)
    }
}

impl Wake for Task {
    fn wake(self: Arc<Self>) {
        self.device.with(|_| self.wakes.fetch_add(1, Ordering::Relaxed));
    }
}
