//! Nodes with the usual objects on them, and pairs of those.

use std::fmt::Debug;
use std::net::{IpAddr, SocketAddr};
use std::ops::{Deref, DerefMut};
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

use bareverbs::{
    Access, AddressVector, Buffer, Capacity, Completion, ConnectParams, Cq, Destination, Endpoint,
    EndpointState, Error, EventKind, Exposed, Listener, Mtu, Pd, Port, Psn, Qkey, Qp, QpAttr,
    QpConfig, QpSizes, QpState, QpType, Qpn, Request, Source, Status,
};
use bareverbs_roce::{Config, Counters};
use bareverbs_shim::sim::{Fabric, Node};

/// What a receive's memory holds before anything arrives.
pub const BLANK: u8 = 0xee;
pub const SIZES: QpSizes = QpSizes::new(64, 64).with_segments(4).with_max_inline(64);
pub const CONFIG: Config = Config::new(Capacity::host());
/// A link MTU that carries RDMA's largest.
pub const JUMBO: usize = 4200;
pub const QKEY: Qkey = Qkey::new(0x1122_3344);

pub const fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

/// Bytes that differ with `salt`, and do not repeat from one packet to the next.
pub fn pattern(len: usize, salt: u64) -> Vec<u8> {
    let byte = |index: u64| (index + (salt << 20)).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 56;
    (1..=len as u64).map(|index| byte(index).to_le_bytes()[0]).collect()
}

pub fn contents(memory: &Exposed) -> Vec<u8> {
    let mut bytes = vec![0; memory.len()];
    memory.read(0, &mut bytes).unwrap();
    bytes
}

/// The status of a verb that must fail.
#[track_caller]
pub fn status<T: Debug>(result: Result<T, Error>) -> Status {
    result.unwrap_err().status()
}

/// The status and subject of a verb that must fail.
#[track_caller]
pub fn fault<T: Debug>(result: Result<T, Error>) -> (Status, &'static str) {
    let error = result.unwrap_err();
    (error.status(), error.subject())
}

/// A node with a PD, a CQ, and a QP in `Init`.
pub struct Side {
    pub node: Node,
    pub ip: IpAddr,
    pub pd: Pd,
    pub cq: Cq,
    pub qp: Qp,
}

impl Side {
    pub fn new(fabric: &Fabric) -> Self {
        Self::on(fabric.node().unwrap())
    }

    pub fn on(node: Node) -> Self {
        Self::sized(node, 256, SIZES)
    }

    pub fn sized(mut node: Node, cq_depth: u32, sizes: QpSizes) -> Self {
        let (pd, cq) = (node.create_pd().unwrap(), node.create_cq(cq_depth).unwrap());
        let qp = node.create_qp(&QpConfig::rc(pd, cq, sizes)).unwrap();
        node.modify_qp(qp, &QpAttr::init(Port::FIRST)).unwrap();
        Self { ip: node.view().link().ip(), node, pd, cq, qp }
    }

    /// Another QP on the same CQ, in `Reset`.
    pub fn another_qp(&mut self) -> Qp {
        self.node.create_qp(&QpConfig::rc(self.pd, self.cq, SIZES)).unwrap()
    }

    /// Makes a new UD QP its own, ready on port 1 with [`QKEY`].
    pub fn switch_to_ud(&mut self) {
        self.qp = self.node.create_qp(&QpConfig::new(QpType::Ud, self.pd, self.cq, SIZES)).unwrap();
        self.node.start_qp(self.qp, Port::FIRST, QKEY).unwrap();
    }

    /// QP `qpn` at `peer`, through a new address handle.
    pub fn destination(&mut self, peer: IpAddr, qpn: Qpn) -> Destination {
        let path = AddressVector::new(Port::FIRST, self.ip.into(), peer.into());
        Destination::new(self.node.create_ah(self.pd, &path).unwrap(), qpn, QKEY)
    }

    /// The move to `Rtr` for a QP that is connected by hand.
    pub fn towards(&self, peer: IpAddr, qpn: Qpn, mtu: Mtu, psn: u32) -> QpAttr {
        let path = AddressVector::new(Port::FIRST, self.ip.into(), peer.into());
        QpAttr::ready_to_receive(path, mtu, qpn, Psn::new(psn))
    }

    pub fn modify(&mut self, change: &QpAttr) {
        self.node.modify_qp(self.qp, change).unwrap();
    }

    /// A buffer whose active bytes are `bytes`, which may be none.
    pub fn buffer(&mut self, bytes: &[u8]) -> Buffer {
        let mut buffer = self.node.allocate(self.pd, bytes.len().max(1)).unwrap();
        buffer.set_range(..bytes.len()).unwrap();
        buffer.copy_from_slice(bytes);
        buffer
    }

    pub fn blank(&mut self, len: usize) -> Buffer {
        self.buffer(&vec![BLANK; len])
    }

    pub fn exposed(&mut self, bytes: &[u8], access: Access) -> Exposed {
        let buffer = self.buffer(bytes);
        self.node.expose(buffer, access).unwrap()
    }

    #[track_caller]
    pub fn post(&mut self, request: Request<impl Source>) {
        self.node.post_send(self.qp, request).unwrap();
    }

    #[track_caller]
    pub fn send(&mut self, bytes: &[u8]) {
        let buffer = self.buffer(bytes);
        self.post(Request::send(buffer));
    }

    #[track_caller]
    pub fn receive(&mut self, len: usize) {
        let room = self.blank(len);
        self.node.post_recv(self.qp, room, 0).unwrap();
    }

    pub fn completions(&mut self) -> Vec<Completion> {
        std::iter::from_fn(|| self.node.poll_cq(self.cq).unwrap()).collect()
    }

    pub fn statuses(&mut self) -> Vec<Status> {
        self.completions().iter().map(Completion::status).collect()
    }

    /// The one completion that there is.
    #[track_caller]
    pub fn completion(&mut self) -> Completion {
        let [only] = self.completions().try_into().expect("exactly one completion");
        only
    }

    /// The bytes that the one completion, a success, has brought.
    #[track_caller]
    pub fn arrived(&mut self) -> Vec<u8> {
        let mut done = self.completion();
        assert_eq!(done.status(), Status::Success);
        done.take_buffer().unwrap()[..done.byte_len()].to_vec()
    }

    /// Reads and acknowledges every event.
    pub fn events(&mut self) -> Vec<EventKind> {
        let mut kinds = Vec::new();
        while let Some(event) = self.node.next_event() {
            kinds.push(event.kind());
            self.node.ack_event(event);
        }
        kinds
    }

    pub fn counters(&mut self) -> Counters {
        self.node.view().counters()
    }

    pub fn qp_state(&self) -> QpState {
        self.node.query_qp(self.qp).unwrap().state()
    }

    pub fn state(&self, endpoint: Endpoint) -> EndpointState {
        self.node.endpoint(endpoint).unwrap().state()
    }

    /// The status that an endpoint has failed with.
    #[track_caller]
    pub fn failure(&self, endpoint: Endpoint) -> Status {
        match self.state(endpoint) {
            EndpointState::Failed(error) => error.status(),
            state => panic!("the endpoint is {state:?}"),
        }
    }

    pub fn listening(&mut self, backlog: u32) -> (Listener, SocketAddr) {
        let listener = self.node.listen((self.ip, 0), backlog).unwrap();
        (listener, self.node.listener_address(listener).unwrap())
    }

    pub fn dial(&mut self, peer: SocketAddr, params: &ConnectParams<'_>) -> Endpoint {
        self.node.connect(self.qp, peer, params).unwrap()
    }

    pub fn set_carrier(&mut self, up: bool) {
        self.node.view().link().set_carrier(up);
    }
}

impl Deref for Side {
    type Target = Node;

    fn deref(&self) -> &Node {
        &self.node
    }
}

impl DerefMut for Side {
    fn deref_mut(&mut self) -> &mut Node {
        &mut self.node
    }
}

/// Two nodes on a fabric.
pub struct Pair {
    pub fabric: Fabric,
    pub a: Side,
    pub b: Side,
}

impl Pair {
    pub fn new(seed: u64) -> Self {
        let fabric = Fabric::new(seed);
        Self { a: Side::new(&fabric), b: Side::new(&fabric), fabric }
    }

    pub fn connected() -> Self {
        let mut pair = Self::new(1);
        pair.connect(&ConnectParams::new());
        pair
    }

    #[track_caller]
    pub fn connect(&mut self, params: &ConnectParams<'_>) -> (Endpoint, Endpoint) {
        let Self { fabric, a, b } = self;
        fabric.connect((&mut a.node, a.qp), (&mut b.node, b.qp), params).unwrap()
    }

    /// Keeps a copy of every frame from now on.
    pub fn tap(&self) -> Receiver<Vec<u8>> {
        let (copies, frames) = channel();
        self.fabric.set_filter(move |frame| {
            let _ = copies.send(frame.to_vec());
            true
        });
        frames
    }

    pub fn run(&mut self, span: Duration) {
        self.fabric.run_for([&mut self.a.node, &mut self.b.node], span);
    }

    /// Runs for longer than any timer takes.
    pub fn settle(&mut self) {
        self.run(Duration::from_secs(120));
    }

    /// Checks that a message gets through each way.
    #[track_caller]
    pub fn assert_works(&mut self) {
        for is_forward in [true, false] {
            let Self { fabric, a, b } = self;
            let (from, to) = if is_forward { (a, b) } else { (b, a) };
            let message = pattern(100, fabric.stats().sent);
            to.receive(100);
            from.send(&message);
            fabric.run_for([&mut from.node, &mut to.node], Duration::from_secs(10));
            assert_eq!(from.statuses(), [Status::Success]);
            assert_eq!(to.arrived(), message);
        }
    }
}
