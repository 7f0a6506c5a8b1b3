//! The UDP link, against itself and against a plain socket.

use std::io::ErrorKind;
use std::net::UdpSocket;
use std::time::Instant;
use std::{io, thread};

use bareverbs::Mtu;
use bareverbs_hal::Link;
use bareverbs_hal::wire::Ipv4;
use bareverbs_shim::link::UdpLink;

use crate::frames::{
    PATIENCE, is_readable, next, on_waking, pattern, queue, send, settle, sleep_on,
};
use crate::namespace::{NEEDS_NOTHING, NEEDS_VETH, in_namespace, run, veth_pair};
use crate::node::{Node, exchange, open, run_until};

/// A link on 127.0.0.1, and whatever `peer` opens on the same port.
pub(crate) fn link_and<T>(peer: impl Fn(u16) -> io::Result<T>) -> (UdpLink, T) {
    loop {
        let link = UdpLink::open([127, 0, 0, 1].into(), 0).unwrap();
        match peer(link.local_addr().port()) {
            Err(error) if error.kind() == ErrorKind::AddrInUse => {}
            peer => return (link, peer.unwrap()),
        }
    }
}

fn link_and_socket() -> (UdpLink, UdpSocket) {
    let (link, socket) = link_and(|port| UdpSocket::bind(("127.0.0.2", port)));
    socket.set_read_timeout(Some(PATIENCE)).unwrap();
    socket.connect(link.local_addr()).unwrap();
    (link, socket)
}

fn two_links() -> (UdpLink, UdpLink) {
    link_and(|port| UdpLink::open([127, 0, 0, 2].into(), port))
}

/// A frame from 127.0.0.`from` to 127.0.0.`to`, laid out by hand.
fn frame(from: u8, to: u8, port: u16, packet: &[u8]) -> Vec<u8> {
    let len = |headers: usize| u16::try_from(headers + packet.len()).unwrap().to_be_bytes();
    let addresses = [127, 0, 0, from, 127, 0, 0, to];
    let mut ip = [&[0x45, 0][..], &len(28), &[0, 0, 0x40, 0, 64, 17, 0, 0], &addresses].concat();
    let sum: u32 = ip.chunks(2).map(|word| u32::from(word[0]) << 8 | u32::from(word[1])).sum();
    ip[10..12].copy_from_slice(&(!(sum % 0xffff)).to_be_bytes()[2..]);
    let ethernet = [2, 0, 127, 0, 0, to, 2, 0, 127, 0, 0, from, 8, 0];
    let udp = [port.to_be_bytes(), 4791u16.to_be_bytes(), len(8), [0, 0]].concat();
    [&ethernet[..], &ip, &udp, packet].concat()
}

fn outgoing(link: &UdpLink, packet: &[u8]) -> Vec<u8> {
    frame(1, 2, link.local_addr().port(), packet)
}

fn datagram(socket: &UdpSocket) -> Vec<u8> {
    let mut bytes = vec![0; 65_536];
    let len = socket.recv(&mut bytes).unwrap();
    bytes[..len].to_vec()
}

/// Bursts that end a run in each way: by a shorter or longer packet, by count and by size.
fn bursts() -> impl Iterator<Item = Vec<Vec<u8>>> {
    let lens = [vec![100, 100, 60, 60, 200, 16, 16, 17], vec![32; 140], vec![4112; 17], vec![9188]];
    let packets =
        |lens: Vec<usize>| lens.into_iter().enumerate().map(|(at, len)| pattern(at, len)).collect();
    lens.into_iter().map(packets)
}

#[test]
fn two_adapters_move_data_at_mtu_4096() {
    let (a, b) = two_links();
    let (mut a, mut b) = (Node::new(a, "127.0.0.1"), Node::new(b, "127.0.0.2"));
    assert_eq!((a.mtu(), b.mtu()), (Mtu::B4096, Mtu::B4096));
    exchange(&mut a, &mut b);
}

#[test]
fn on_a_real_interface_the_mtu_is_the_interfaces_and_the_port_is_4791() {
    in_namespace(NEEDS_VETH, || {
        veth_pair(1500);
        run("ip address add 192.0.2.1/24 dev left");
        run("ip address add 192.0.2.2/24 dev right label right:1");
        let (mut a, mut b) = (Node::open("udp", "192.0.2.1"), Node::open("udp", "192.0.2.2"));
        assert_eq!((a.link().mtu(), b.mtu()), (1500, Mtu::B1024));
        assert!(run("ss -uan").contains("192.0.2.1:4791"));
        exchange(&mut a, &mut b);
    });
}

#[test]
fn a_plain_socket_gets_each_packet_of_a_burst_as_one_datagram() {
    let (mut link, socket) = link_and_socket();
    for burst in bursts() {
        for packet in &burst {
            let frame = outgoing(&link, packet);
            queue(&mut link, &frame).unwrap();
        }
        link.flush();
        burst.iter().for_each(|packet| assert_eq!(datagram(&socket), *packet));
    }
}

#[test]
fn a_link_gets_the_very_frames_that_another_was_given() {
    let (mut a, mut b) = two_links();
    for burst in bursts() {
        let frames: Vec<_> = burst.iter().map(|packet| outgoing(&a, packet)).collect();
        frames.iter().for_each(|frame| queue(&mut a, frame).unwrap());
        a.flush();
        // One frame for each waking, so the descriptor must stand for those inside the link.
        frames.iter().for_each(|frame| assert_eq!(next(&mut b), *frame));
        assert!(!is_readable(&b));
    }
}

#[test]
fn a_run_of_equal_packets_crosses_the_kernel_as_one() {
    in_namespace(NEEDS_NOTHING, || {
        let (mut a, mut b) = two_links();
        let frame = outgoing(&a, &pattern(0, 80));
        (0..64).for_each(|_| queue(&mut a, &frame).unwrap());
        a.flush();
        (0..64).for_each(|_| assert_eq!(next(&mut b), frame));
        let statistics = std::fs::read_to_string("/proc/net/snmp").unwrap();
        let udp = statistics.lines().filter(|line| line.starts_with("Udp:")).nth(1).unwrap();
        assert!(udp.starts_with("Udp: 1 0 0 1 "), "one datagram in and one out: {udp}");
    });
}

#[test]
fn a_route_that_cannot_segment_loses_nothing() {
    in_namespace(NEEDS_NOTHING, || {
        let (mut link, socket) = link_and_socket();
        // Linux will cut one long datagram into fragments, but refuses a run of them.
        run("ip link set lo mtu 1500");
        let packets: Vec<_> = (0..20).map(|seed| pattern(seed, 2000)).collect();
        let frames: Vec<_> = packets.iter().map(|packet| outgoing(&link, packet)).collect();
        frames.iter().for_each(|frame| queue(&mut link, frame).unwrap());
        link.flush();
        packets.iter().for_each(|packet| assert_eq!(datagram(&socket), *packet));
        assert_eq!((link.counters().sent, link.counters().dropped.total()), (20, 0));
    });
}

#[test]
fn a_full_socket_holds_the_sender_back_and_then_wakes_it() {
    const SLOW: &str = "tc qdisc add dev lo root tbf rate 8kbit burst 70k limit 50m";
    in_namespace(SLOW, || {
        let (mut a, mut b) = two_links();
        let port = a.local_addr().port();
        let numbered = move |seed| frame(1, 2, port, &pattern(seed, 4112));
        run(SLOW);
        let count = (0..2000).take_while(|&seed| queue(&mut a, &numbered(seed)).is_ok()).count();
        a.flush();
        assert_eq!((a.counters().busy, is_readable(&a)), (1, false));

        let reader = thread::spawn(move || (0..=count).all(|seed| next(&mut b) == numbered(seed)));
        run("tc qdisc change dev lo root tbf rate 50mbit burst 70k limit 50m");
        // The queue takes up its new rate when the next packet comes.
        let kick = UdpSocket::bind("127.0.0.9:0").unwrap();
        kick.send_to(&[], kick.local_addr().unwrap()).unwrap();
        on_waking(&mut a, |a| queue(a, &numbered(count)).ok());
        while a.counters().sent <= count as u64 {
            sleep_on(&a);
            a.flush();
        }
        assert!(reader.join().unwrap());
        assert_eq!(a.counters().dropped.total(), 0);
        settle(&mut a);
    });
}

/// Runs more bursts with no sleep than it takes for a link to stop watching its socket.
fn keep_polling(link: &mut UdpLink) {
    for _ in 0..2000 {
        assert_eq!(link.receive(|_| ()), None);
        link.flush();
    }
}

/// Takes the next packet as a caller does that never sleeps.
fn polled_for(link: &mut UdpLink) -> Vec<u8> {
    let start = Instant::now();
    loop {
        assert!(start.elapsed() < PATIENCE, "nothing came");
        let packet = link.receive(|frame| frame[42..].to_vec());
        link.flush();
        if let Some(packet) = packet {
            return packet;
        }
    }
}

#[test]
fn a_caller_that_only_polls_gets_every_datagram_in_order() {
    let (mut link, socket) = link_and_socket();
    for count in [1, 2, 16, 17, 40] {
        keep_polling(&mut link);
        let packets: Vec<_> = (0..count).map(|seed| pattern(seed, 20 + 4 * seed)).collect();
        packets.iter().for_each(|packet| _ = socket.send(packet).unwrap());
        packets.iter().for_each(|packet| assert_eq!(&polled_for(&mut link), packet));
    }
}

#[test]
fn a_caller_that_has_only_polled_is_woken_again_once_it_prepares_to_sleep() {
    let (mut link, socket) = link_and_socket();
    for seed in 0..3 {
        keep_polling(&mut link);
        // The first is read by itself, and must not hide the second from a sleeper.
        [seed, 9].iter().for_each(|&seed| _ = socket.send(&pattern(seed, 20)).unwrap());
        assert!(!is_readable(&link), "nobody is to be woken");
        assert_eq!(polled_for(&mut link), pattern(seed, 20));
        assert!(!link.prepare_sleep());
        assert_eq!(next(&mut link)[42..], pattern(9, 20));

        settle(&mut link);
        socket.send(&pattern(seed, 24)).unwrap();
        assert_eq!(next(&mut link)[42..], pattern(seed, 24));
    }
}

#[test]
fn the_traffic_class_reaches_the_wire() {
    in_namespace(NEEDS_NOTHING, || {
        use rustix::net::{AddressFamily, SocketType, ipproto, socket};
        let (mut link, _peer) = link_and_socket();
        let raw = UdpSocket::from(
            socket(AddressFamily::INET, SocketType::RAW, Some(ipproto::UDP)).unwrap(),
        );
        raw.set_read_timeout(Some(PATIENCE)).unwrap();
        for (class, count) in [(0x68, 1), (0, 1), (0xb8, 3)] {
            let mut frame = outgoing(&link, &pattern(0, 80));
            frame[15] = class;
            (0..count).for_each(|_| queue(&mut link, &frame).unwrap());
        }
        link.flush();
        assert_eq!([(); 3].map(|()| datagram(&raw)[1]), [0x68, 0, 0xb8]);
    });
}

#[test]
fn the_traffic_class_arrives_with_its_ecn_bits_on_lone_and_joined_datagrams() {
    let (mut a, mut b) = two_links();
    let classes = [0x6a, 0x6b, 0x6b, 0x6b, 0, 0, 0xc2];
    for class in classes {
        let mut frame = outgoing(&a, &pattern(0, 80));
        frame[15] = class;
        queue(&mut a, &frame).unwrap();
    }
    a.flush();
    for class in classes {
        let frame = next(&mut b);
        assert_eq!((frame[15], &frame[42..]), (class, &pattern(0, 80)[..]));
        assert!(Ipv4::parse(&frame[14..]).is_some(), "the checksum is wrong");
    }
}

#[test]
fn datagrams_of_impossible_lengths_are_counted_drops() {
    let (mut link, socket) = link_and_socket();
    for len in [0, 1, 15, 9189, 65_507, 16] {
        socket.send(&pattern(len, len)).unwrap();
    }
    assert_eq!(next(&mut link), frame(2, 1, socket.local_addr().unwrap().port(), &pattern(16, 16)));
    let counters = link.counters();
    assert_eq!(
        (counters.dropped.too_short, counters.dropped.too_long, counters.received),
        (3, 2, 1)
    );
}

#[test]
fn junk_of_a_possible_length_is_dropped_by_the_adapter() {
    let (link, socket) = link_and_socket();
    let mut node = Node::new(link, "127.0.0.1");
    socket.send(&pattern(1, 64)).unwrap();
    socket.send(&pattern(2, 65)).unwrap();
    let dropped = run_until([&mut node], |[node]| {
        Some(node.device.view().counters().dropped).filter(|dropped| dropped.total() == 2)
    });
    assert_eq!((dropped.bad_icrc, dropped.malformed), (1, 1));
}

#[test]
fn datagrams_that_find_the_socket_full_are_counted() {
    let (link, socket) = link_and_socket();
    assert_eq!(link.counters().dropped.overrun, 0);
    (0..400).for_each(|_| _ = socket.send(&[0; 65_000]).unwrap());
    assert!((1..400).contains(&link.counters().dropped.overrun), "{:?}", link.counters());
}

#[test]
fn frames_that_the_peer_could_not_make_up_again_are_counted_drops() {
    let (mut link, socket) = link_and_socket();
    let (before, after) = (outgoing(&link, &pattern(1, 64)), outgoing(&link, &pattern(2, 64)));
    queue(&mut link, &before).unwrap();
    // The EtherType, length, ID, flags, protocol, source address and both ports.
    for at in [12, 17, 19, 20, 23, 29, 35, 37] {
        let mut other = after.clone();
        other[at] ^= 0x40;
        queue(&mut link, &other).unwrap();
    }
    for len in [0, 41, 9231, usize::MAX] {
        link.transmit(len, |frame| frame.fill(0)).unwrap();
    }
    send(&mut link, &after);
    assert_eq!([datagram(&socket), datagram(&socket)], [pattern(1, 64), pattern(2, 64)]);
    let dropped = link.counters().dropped;
    assert_eq!((dropped.unsupported, dropped.too_short, dropped.too_long), (8, 2, 2));
}

#[test]
fn a_peer_with_no_route_is_a_counted_drop_that_holds_up_no_other() {
    in_namespace(NEEDS_VETH, || {
        veth_pair(1500);
        run("ip address add 192.0.2.1/24 dev left");
        let mut link = open("udp", "192.0.2.1").unwrap();
        let to = |peer: [u8; 4]| {
            let mut frame = frame(0, 0, 4791, &pattern(0, 64));
            frame[26..34].copy_from_slice([[192, 0, 2, 1], peer].as_flattened());
            frame
        };
        (0..3).for_each(|_| queue(&mut link, &to([198, 51, 100, 1])).unwrap());
        send(&mut link, &to([192, 0, 2, 1]));
        assert_eq!(next(&mut link)[42..], pattern(0, 64));
        assert_eq!((link.counters().dropped.unreachable, link.counters().sent), (3, 1));
    });
}

#[test]
fn arp_is_answered_inside_the_link() {
    let (mut link, _socket) = link_and_socket();
    let (own, peer) = ([2, 0, 127, 0, 0, 1, 127, 0, 0, 1], [2, 0, 127, 0, 0, 2, 127, 0, 0, 2]);
    let kind = [8, 6, 0, 1, 8, 0, 6, 4, 0];
    send(&mut link, &[&[0xff; 6], &own[..6], &kind, &[1], &own, &[0; 6], &peer[6..]].concat());
    assert_eq!(next(&mut link), [&own[..6], &peer[..6], &kind, &[2], &peer, &own].concat());
    assert_eq!((link.counters().sent, is_readable(&link)), (0, false));
}
