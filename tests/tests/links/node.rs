//! Software adapters on host links, which sleep on their descriptors.

use std::net::{IpAddr, UdpSocket};
use std::os::fd::{AsFd, OwnedFd};
use std::sync::LazyLock;
use std::{fs, io, time};

use bareverbs::{
    Access, Arena, Capacity, Completion, ConnectParams, Cq, Device, Endpoint, EndpointState,
    Instant, Listener, Mtu, Pd, Port, Qp, QpConfig, QpSizes, Request,
};
use bareverbs_roce::{Adapter, Config};
use bareverbs_shim::link::{HostLink, LinkSpec};
use rustix::event::{PollFd, PollFlags, poll};
use rustix::net::{AddressFamily, SocketType, ipproto, socket};

use crate::frames::{PATIENCE, await_carrier, pattern};

const SERVICE: u16 = 7000;

fn now() -> Instant {
    static START: LazyLock<time::Instant> = LazyLock::new(time::Instant::now);
    Instant::ZERO.after(START.elapsed())
}

pub(crate) fn open(spec: &str, address: &str) -> io::Result<HostLink> {
    spec.parse::<LinkSpec>()?.open(address.parse().unwrap())
}

/// A device with one QP.
pub(crate) struct Node {
    pub(crate) device: Device<Adapter<HostLink>>,
    address: IpAddr,
    descriptor: OwnedFd,
    pd: Pd,
    cq: Cq,
    qp: Qp,
}

impl Node {
    pub(crate) fn open(spec: &str, address: &str) -> Self {
        Self::new(open(spec, address).unwrap(), address)
    }

    pub(crate) fn new(link: impl Into<HostLink>, address: &str) -> Self {
        let (mut link, address) = (link.into(), address.parse().unwrap());
        await_carrier(&mut link, true);
        let descriptor = link.as_fd().try_clone_to_owned().unwrap();
        let (config, seed) = (Config::new(Capacity::host()), u128::from(now().as_nanos()));
        let mut device =
            bareverbs_roce::open(link, address, seed.to_le_bytes(), &config, Arena::heap())
                .unwrap();
        let (pd, cq) = (device.create_pd().unwrap(), device.create_cq(8).unwrap());
        let qp = device.create_qp(&QpConfig::rc(pd, cq, QpSizes::new(4, 4))).unwrap();
        Self { device, address, descriptor, pd, cq, qp }
    }

    pub(crate) fn link(&mut self) -> &mut HostLink {
        self.device.view().link()
    }

    pub(crate) fn mtu(&self) -> Mtu {
        self.device.query_port(Port::FIRST).unwrap().active_mtu().unwrap()
    }

    pub(crate) fn listen(&mut self) -> Listener {
        self.device.listen((self.address, SERVICE), 1).unwrap()
    }

    pub(crate) fn accept(&mut self, listener: Listener) -> Option<Endpoint> {
        let request = self.device.next_request(listener).unwrap()?;
        self.device.accept(request, self.qp, &ConnectParams::new()).unwrap();
        Some(request)
    }

    pub(crate) fn connect(&mut self, peer: IpAddr) -> Endpoint {
        self.device.connect(self.qp, (peer, SERVICE), &ConnectParams::new()).unwrap()
    }

    pub(crate) fn connected(&self, endpoint: Endpoint) -> Option<()> {
        let state = self.device.endpoint(endpoint).unwrap().state();
        assert!(!matches!(state, EndpointState::Failed(_)), "{state:?}");
        (state == EndpointState::Connected).then_some(())
    }

    pub(crate) fn post_recv(&mut self, len: usize) {
        let buffer = self.device.allocate(self.pd, len).unwrap();
        self.device.post_recv(self.qp, buffer, 0).unwrap();
    }

    pub(crate) fn post_send(&mut self, data: &[u8]) {
        let mut buffer = self.device.allocate(self.pd, data.len()).unwrap();
        buffer.copy_from_slice(data);
        self.device.post_send(self.qp, Request::send(buffer)).unwrap();
    }

    pub(crate) fn completion(&mut self) -> Option<Completion> {
        self.device.poll_cq(self.cq).unwrap().inspect(|done| done.result().unwrap())
    }
}

/// Polls `nodes`, and sleeps as the documentation says to, until `check` gives something.
#[track_caller]
pub(crate) fn run_until<const N: usize, T>(
    mut nodes: [&mut Node; N],
    mut check: impl FnMut(&mut [&mut Node; N]) -> Option<T>,
) -> T {
    let end = now().after(PATIENCE);
    loop {
        nodes.iter_mut().for_each(|node| _ = node.device.poll(now()));
        if let Some(found) = check(&mut nodes) {
            return found;
        }
        let due =
            nodes.iter_mut().filter_map(|node| node.device.prepare_sleep()).fold(end, Ord::min);
        let mut descriptors =
            nodes.each_ref().map(|node| PollFd::new(&node.descriptor, PollFlags::IN));
        _ = poll(&mut descriptors, Some(&due.since(now()).try_into().unwrap()));
        assert!(now() < end, "the condition was never met");
    }
}

/// Connects two nodes, then sends, writes and reads messages of awkward lengths, and checks each byte.
pub(crate) fn exchange(a: &mut Node, b: &mut Node) {
    let (listener, active) = (b.listen(), a.connect(b.address));
    let passive = run_until([a, b], |[_, b]| b.accept(listener));
    run_until([a, b], |[a, b]| a.connected(active).and(b.connected(passive)));
    for len in [1, 64, 1023, 1025, 4096, 4097, 65_536, 1_000_003] {
        let data = pattern(len, len);
        a.post_recv(len);
        b.post_send(&data);
        let mut received = run_until([a, b], |[a, _]| a.completion());
        _ = run_until([a, b], |[_, b]| b.completion());
        let buffer = received.take_buffer().unwrap();
        assert!(*buffer == *data, "a send of {len} bytes");

        let target = b.device.allocate(b.pd, len).unwrap();
        let target = b.device.expose(target, Access::REMOTE_WRITE | Access::REMOTE_READ).unwrap();
        a.device.post_send(a.qp, Request::write(buffer, target.remote())).unwrap();
        let mut buffer = run_until([a, b], |[a, _]| a.completion()).take_buffer().unwrap();
        buffer.fill(0);
        a.device.post_send(a.qp, Request::read(buffer, target.remote())).unwrap();
        let buffer = run_until([a, b], |[a, _]| a.completion()).take_buffer().unwrap();
        assert!(*b.device.revoke(target).unwrap() == *data, "a write of {len} bytes");
        assert!(*buffer == *data, "a read of {len} bytes");
    }
    for node in [a, b] {
        let dropped = node.device.view().counters().dropped;
        assert_eq!((dropped.bad_icrc, dropped.malformed), (0, 0));
        let counters = node.link().counters();
        // Without privilege, a socket's buffer may be smaller than the window.
        assert_eq!(counters.dropped.total(), counters.dropped.overrun, "{counters:?}");
        assert!(counters.sent > 250 && counters.received > 250, "{counters:?}");
    }
}

/// Has Linux ping `node`. The kernel does the ARP, and checks the answer's checksums.
pub(crate) fn ping_from_linux(node: &mut Node) {
    fs::write("/proc/sys/net/ipv4/ping_group_range", "0 0").unwrap();
    let pinger = socket(AddressFamily::INET, SocketType::DGRAM, Some(ipproto::ICMP)).unwrap();
    let (pinger, address) = (UdpSocket::from(pinger), node.address);
    pinger.set_read_timeout(Some(PATIENCE)).unwrap();
    for len in [0, 56, 1472] {
        let request = [&[8, 0, 0, 0, 0, 0, 0, 1], &pattern(len, len)[..]].concat();
        let sent = node.link().counters().sent;
        pinger.send_to(&request, (address, 0)).unwrap();
        // The first is preceded by an ARP reply.
        let due = sent + if len == 0 { 2 } else { 1 };
        run_until([node], |[node]| (node.link().counters().sent >= due).then_some(()));
        let mut reply = [0; 2000];
        let (got, from) = pinger.recv_from(&mut reply).unwrap();
        assert_eq!((from.ip(), reply[0], &reply[6..got]), (address, 0, &request[6..]));
    }
}
