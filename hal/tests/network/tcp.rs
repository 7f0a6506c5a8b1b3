//! Two smoltcp stacks, one of which shares its MAC and its addresses with an interface.

use bareverbs_hal::{Link, Pings, SharedMac, SharedMacConfig};
use smoltcp::iface::{self, SocketHandle, SocketSet};
use smoltcp::socket::tcp::{Socket, SocketBuffer};
use smoltcp::time::Instant;
use smoltcp::wire::{EthernetAddress, IpCidr};

use crate::bench::*;
use crate::frames::*;
use crate::shared::share;

const PORT: u16 = 18515;

struct Host {
    shared: SharedMac<Cable>,
    stack: iface::Interface,
    sockets: SocketSet<'static>,
    socket: SocketHandle,
}

impl Host {
    fn new(mut shared: SharedMac<Cable>, own: &str) -> Self {
        let config = iface::Config::new(EthernetAddress(shared.mac().octets()).into());
        let mut stack = iface::Interface::new(config, &mut shared.stack(), Instant::ZERO);
        stack.update_ip_addrs(|all| all.push(IpCidr::new(ip(own).into(), 24)).unwrap());
        let mut sockets = SocketSet::new(vec![]);
        let buffer = || SocketBuffer::new(vec![0; 32 << 10]);
        let socket = sockets.add(Socket::new(buffer(), buffer()));
        Self { shared, stack, sockets, socket }
    }

    fn socket(&mut self) -> &mut Socket<'static> {
        self.sockets.get_mut(self.socket)
    }

    /// Reads the link as the adapter does, sends `roce` if there is room, and polls the stack.
    /// Gives what the adapter's side received, and whether `roce` was sent.
    fn poll(&mut self, millis: u32, roce: Option<&[u8]>) -> (Vec<Vec<u8>>, bool) {
        let received = std::iter::from_fn(|| self.shared.receive(<[u8]>::to_vec)).collect();
        let send = |frame: &[u8]| {
            self.shared.transmit(frame.len(), |to| to.copy_from_slice(frame)).is_ok()
        };
        let is_sent = roce.is_some_and(send);
        self.shared.flush();
        self.stack.poll(Instant::from_millis(millis), &mut self.shared.stack(), &mut self.sockets);
        (received, is_sent)
    }
}

/// Echoes 100 kB over TCP, while RoCE frames flow both ways on links with room for `room` frames.
fn echo_beside_roce(config: SharedMacConfig, [own, peer]: [&str; 2], room: usize) {
    let mut hosts = [(OWN, own), (PEER, peer)].map(|(mac, address)| {
        let cable = Cable { room, ..Cable::new(mac) };
        Host::new(SharedMac::new(cable, &config, arena(config.arena_bytes())).unwrap(), address)
    });
    let roce = [Packet::new((OWN, own), (PEER, peer)), Packet::new((PEER, peer), (OWN, own))]
        .map(|packet| packet.udp(4791, &[9; 1040]));
    let [server, client] = &mut hosts;
    server.socket().listen(PORT).unwrap();
    let socket: &mut Socket<'_> = client.sockets.get_mut(client.socket);
    socket.connect(client.stack.context(), (ip(own), PORT), 50_000).unwrap();

    let message: Vec<u8> = (0..251).cycle().take(100_000).collect();
    let (mut written, mut in_server, mut echoed) = (0, vec![], vec![]);
    let (mut roce_sent, mut roce_received) = (0, 0);
    let read = |host: &mut Host, into: &mut Vec<u8>| {
        _ = host.socket().recv(|bytes| (bytes.len(), into.extend(&*bytes)))
    };
    for millis in 0..10_000 {
        let is_done = echoed.len() == message.len();
        for (side, other) in [(0, 1), (1, 0)] {
            let (received, is_sent) = hosts[side].poll(millis, (!is_done).then_some(&roce[side]));
            roce_sent += usize::from(is_sent);
            roce_received += received.iter().filter(|&frame| *frame == roce[other]).count();
            let sent = hosts[side].shared.inner_mut().take();
            hosts[other].shared.inner_mut().incoming.extend(sent);
        }
        if is_done {
            break;
        }
        let [server, client] = &mut hosts;
        written += client.socket().send_slice(&message[written..]).unwrap_or(0);
        read(server, &mut in_server);
        let taken = server.socket().send_slice(&in_server).unwrap_or(0);
        in_server.drain(..taken);
        read(client, &mut echoed);
    }
    assert!(echoed == message, "{} bytes came back", echoed.len());
    assert!(roce_sent > 10 && roce_received == roce_sent, "{roce_received} of {roce_sent}");
    assert_eq!(hosts.map(|host| host.shared.counters().queue_full), [0, 0]);
}

#[test]
fn tcp_runs_beside_roce() {
    for addresses in [[OWN4, PEER4], [OWN6, PEER6]] {
        echo_beside_roce(SharedMacConfig::new(), addresses, usize::MAX);
    }
}

#[test]
fn tcp_and_roce_both_get_through_a_link_that_is_always_full() {
    echo_beside_roce(SharedMacConfig::new(), [OWN4, PEER4], 2);
}

#[test]
fn tcp_runs_on_a_vlan() {
    echo_beside_roce(SharedMacConfig::new().with_vlan(VLAN), [OWN4, PEER4], 2);
}

#[test]
fn a_shared_address_answers_a_ping_once_and_roce_never() {
    for (pings, replies) in [(Pings::Adapter, 1), (Pings::Stack, 1), (Pings::Both, 2)] {
        let mut host = Host::new(share(SharedMacConfig::new().with_pings(pings)), OWN4);
        let mut bench = Bench::with(&[address(OWN4)]);
        let mut answers = |frame: Vec<u8>| {
            host.shared.inner_mut().incoming.push_back(frame);
            let (received, _) = host.poll(0, None);
            let ours = received.iter().flat_map(|frame| bench.answer(frame)).flatten();
            ours.chain(host.shared.inner_mut().take()).collect::<Vec<_>>()
        };
        let reply = arp_reply((OWN, OWN4), (PEER, PEER4));
        assert_eq!(answers(arp_request((PEER, PEER4), OWN4)), [reply.clone(), reply]);
        let (there, back) =
            (Packet::new((PEER, PEER4), (OWN, OWN4)), Packet::new((OWN, OWN4), (PEER, PEER4)));
        assert_eq!(answers(there.ping(&[1; 8])), vec![back.pong(&[1; 8]); replies]);
        assert_eq!(answers(there.udp(4791, &[1; 16])), NOTHING);
        // For any other port, smoltcp says that it is unreachable.
        assert_eq!(answers(there.udp(4792, &[1; 16])).len(), 1);
    }
}
