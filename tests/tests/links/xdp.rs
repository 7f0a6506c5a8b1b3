//! The XDP link, against itself, the packet link and Linux, in another network namespace.

use std::io::{self, BufRead, BufReader, ErrorKind};
use std::net::UdpSocket;
use std::process::{Command, Stdio};
use std::{env, iter};

use bareverbs::Mtu;
use bareverbs_hal::{Link, MacAddr};
use bareverbs_shim::link::{PacketLink, XdpLink};

use crate::frames::{
    A, B, PATIENCE, await_carrier, follow_the_cable, frame, is_readable, next, on_waking, queue,
    send, settle,
};
use crate::namespace::{
    NEEDS_VETH, across_cable, in_namespace, only_this_test, run, skip, veth_pair,
};
use crate::node::{Node, exchange, open, ping_from_linux};

/// A user namespace gives no right to load a program, and the kernel may lack XDP.
pub(crate) fn with_xdp(test: impl FnOnce()) {
    in_namespace(NEEDS_VETH, || {
        run(NEEDS_VETH);
        match XdpLink::open("probe", 0, A).map(drop) {
            Err(why)
                if [ErrorKind::PermissionDenied, ErrorKind::Unsupported].contains(&why.kind()) =>
            {
                skip(&why.to_string());
            }
            opened => {
                opened.unwrap();
                test();
            }
        }
    });
}

fn link(interface: &str, queue: u32, mac: MacAddr) -> XdpLink {
    let mut link = XdpLink::open(interface, queue, mac).unwrap();
    await_carrier(&mut link, true);
    link
}

fn two_links(mtu: usize) -> [XdpLink; 2] {
    let b = across_cable(mtu, || link("right", 0, B));
    [link("left", 0, A), b]
}

/// Whether `b` gets `probe`. A frame follows on each of its two ways in, so there is no need to wait.
fn passes([a, b]: &mut [XdpLink; 2], probe: &[u8]) -> bool {
    let mut markers = vec![frame(B, 99, 99), frame(MacAddr::BROADCAST, 99, 99)];
    send(a, probe);
    markers.iter().for_each(|marker| send(a, marker));
    let mut others = 0;
    while !markers.is_empty() {
        let got = next(b);
        others += usize::from(!markers.contains(&got));
        markers.retain(|marker| *marker != got);
    }
    others == 1
}

fn has_program(interface: &str) -> bool {
    run(&format!("ip link show {interface}")).contains("prog/xdp")
}

#[test]
fn two_adapters_move_data_across_a_cable() {
    with_xdp(|| {
        let b = across_cable(1500, || open("xdp:right", "192.0.2.2").unwrap());
        run("ip address add 192.0.2.9/24 dev left");
        let mut a = Node::open("xdp", "192.0.2.1");
        assert_eq!((a.mtu(), a.link().interface()), (Mtu::B1024, Some("left")));
        exchange(&mut a, &mut Node::new(b, "192.0.2.2"));
    });
}

#[test]
fn an_adapter_moves_data_to_one_on_a_packet_link_with_the_largest_mtu() {
    with_xdp(|| {
        let b = across_cable(4200, || open("packet:right", "192.0.2.2").unwrap());
        let mut a = Node::open("xdp:left,0", "192.0.2.1");
        assert_eq!(a.mtu(), Mtu::B4096);
        exchange(&mut a, &mut Node::new(b, "192.0.2.2"));
    });
}

#[test]
fn linux_pings_the_adapter_and_still_reaches_its_host() {
    with_xdp(|| {
        let (link, host) = across_cable(1500, || {
            run("ip address add 192.0.2.3/24 dev right");
            (open("xdp", "192.0.2.2").unwrap(), UdpSocket::bind("192.0.2.3:4791").unwrap())
        });
        await_carrier(&mut PacketLink::open("left", A).unwrap(), true);
        run("ip address add 192.0.2.1/24 dev left");
        let mut node = Node::new(link, "192.0.2.2");
        ping_from_linux(&mut node);
        assert!(run("ip neighbour").contains("192.0.2.2 dev left lladdr 02:00:c0:00:02:02"));

        let peer = UdpSocket::bind("192.0.2.1:0").unwrap();
        for (from, to) in [(&peer, &host), (&host, &peer)] {
            let mut got = [0; 8];
            to.set_read_timeout(Some(PATIENCE)).unwrap();
            from.send_to(b"the host", to.local_addr().unwrap()).unwrap();
            assert_eq!((to.recv(&mut got).unwrap(), &got), (8, b"the host"));
        }
    });
}

#[test]
fn it_takes_from_the_host_only_its_own_frames_on_its_own_queue() {
    with_xdp(|| {
        let queues = "numtxqueues 2 numrxqueues 2";
        run(&format!("ip link add name left up {queues} type veth peer name right {queues}"));
        run("ip link set right up");
        // It sees what the host does.
        let mut host = PacketLink::open("right", B).unwrap();
        let mut b = link("right", 1, B);
        let (own, everyones) = (frame(B, 1, 100), frame(MacAddr::BROADCAST, 2, 100));
        for queue in [1, 0] {
            let mut a = link("left", queue, A);
            for frame in [&own, &everyones] {
                send(&mut a, frame);
                assert_eq!(next(&mut b), *frame);
            }
            let seen = iter::repeat_with(|| next(&mut host)).take_while(|got| *got != everyones);
            assert_eq!(seen.count(), usize::from(queue == 0));
        }
        assert_eq!(b.counters().received, 4);
    });
}

#[test]
fn it_gets_no_frame_of_another_station_or_vlan() {
    with_xdp(|| {
        let links = &mut two_links(1500);
        let plain = frame(B, 0, 100);
        let tagged = |tag: [u8; 4]| [&plain[..12], &tag, &plain[12..]].concat();
        assert!(passes(links, &plain));
        for byte in 0..6 {
            let mut other = plain.clone();
            other[byte] ^= 4;
            assert!(!passes(links, &other));
        }
        assert!(!passes(links, &tagged([0x81, 0, 0, 5])));
        assert!(!passes(links, &tagged([0x88, 0xa8, 0, 5])));
        assert!(passes(links, &tagged([0x81, 0, 0x60, 0])), "a tag with only a priority");
        settle(&mut links[0]);
        assert_eq!(links[0].counters().received, 0, "its own broadcasts");
    });
}

#[test]
fn it_gets_a_groups_frames_while_it_is_a_member() {
    with_xdp(|| {
        let links = &mut two_links(1500);
        let group = |number| MacAddr::new([1, 0, 0x5e, 0, 1, number]);
        for accept in [false, true, true, false] {
            links[1].set_multicast(group(0), accept);
            assert_eq!(passes(links, &frame(group(0), 0, 100)), accept);
            assert!(!passes(links, &frame(group(1), 0, 100)));
        }
    });
}

#[test]
fn frames_of_one_two_and_three_chunks_stay_whole_as_the_rings_wrap() {
    with_xdp(|| {
        let [mut a, mut b] = two_links(9000);
        let frames = [60, 3839, 3840, 3841, 4096, 4097, 7681, 8192, 8193, 9014, 9013]
            .map(|len| frame(B, len, len));
        // The chunks of a round do not divide those of a ring, so a frame lies across its end.
        for _ in 0..300 {
            frames.iter().for_each(|frame| queue(&mut a, frame).unwrap());
            a.flush();
            frames.iter().for_each(|frame| assert!(next(&mut b) == *frame, "{}", frame.len()));
        }
        assert_eq!((a.counters().sent, b.counters().received), (3300, 3300));
        assert_eq!(a.counters().dropped.total() + b.counters().dropped.total(), 0);
    });
}

#[test]
fn short_frames_are_padded_and_impossible_ones_are_counted() {
    with_xdp(|| {
        veth_pair(3100);
        let mut b = link("right", 0, B);
        run("ip link set right mtu 9000");
        run("ip link set left mtu 9000");
        let mut a = link("left", 0, A);
        for frame in [&[0; 13][..], &frame(B, 0, 9019), &frame(B, 0, 3119), &frame(B, 0, 9014)] {
            send(&mut a, frame);
        }
        send(&mut a, &frame(B, 0, 14));
        assert_eq!(next(&mut b), [frame(B, 0, 14), vec![0; 46]].concat());
        let (a, b) = (a.counters(), b.counters());
        assert_eq!((a.sent, a.dropped.too_short, a.dropped.too_long), (3, 1, 1));
        assert_eq!((b.received, b.dropped.too_long), (1, 2));
    });
}

#[test]
fn what_a_full_receiver_or_the_interface_drops_is_counted() {
    with_xdp(|| {
        let [mut a, mut b] = two_links(1500);
        let short = frame(B, 0, 60);
        (0..2100).for_each(|_| send(&mut a, &short));
        (0..2048).for_each(|_| assert_eq!(next(&mut b), short));
        assert_eq!((a.counters().sent, b.counters().dropped.overrun), (2100, 52));

        // The other end refuses what is longer than its own MTU.
        run("ip link set left mtu 1600");
        drop(a);
        let mut a = link("left", 0, A);
        [1600, 60, 1600].iter().for_each(|&len| queue(&mut a, &frame(B, 0, len)).unwrap());
        a.flush();
        assert_eq!(next(&mut b), short);
        assert_eq!((a.counters().sent, a.counters().dropped.refused), (1, 2));
    });
}

#[test]
fn a_slow_interface_with_no_xdp_of_its_own_holds_the_sender_back_and_wakes_it() {
    with_xdp(|| {
        let mut b = across_cable(1500, || link("right", 0, B));
        run("ip link add link left name upper up type macvlan mode passthru");
        let mut a = link("upper", 0, A);
        assert!(run("ip link show upper").contains("xdpgeneric") && !a.is_zero_copy());
        send(&mut b, &frame(A, 0, 100));
        assert_eq!(next(&mut a), frame(A, 0, 100));

        run("tc qdisc add dev left root tbf rate 8kbit burst 2000 limit 10000000");
        let numbered = |number: u64| [frame(B, 0, 100), number.to_be_bytes().into()].concat();
        let queued = (0..2000).take_while(|&number| queue(&mut a, &numbered(number)).is_ok());
        let queued = queued.count() as u64;
        a.flush();
        assert!(a.counters().busy == 1 && a.counters().sent < queued, "{:?}", a.counters());
        run("tc qdisc change dev left root tbf rate 1gbit burst 2000 limit 10000000");
        on_waking(&mut a, |a| queue(a, &numbered(queued)).ok());
        while a.counters().sent <= queued {
            on_waking(&mut a, |_| Some(()));
        }
        // Frames that two cores take from the queue can pass each other.
        let mut got = Vec::from_iter((0..=queued).map(|_| next(&mut b)));
        got.sort();
        assert!(got.into_iter().eq((0..=queued).map(numbered)));
        settle(&mut a);
        assert!(!is_readable(&a) && a.counters().dropped.total() == 0);
    });
}

#[test]
fn the_carrier_follows_the_cable_and_wakes_the_descriptor() {
    with_xdp(|| {
        veth_pair(1500);
        follow_the_cable([link("left", 0, A), link("right", 0, B)], passes, XdpLink::counters);
    });
}

#[test]
fn the_program_goes_with_the_link_or_with_a_process_that_is_killed() {
    const HOLDER: &str = "BAREVERBS_TEST_HOLDS_XDP";
    if env::var_os(HOLDER).is_some() {
        let _link = link("left", 0, A);
        eprintln!("attached");
        return drop(io::stdin().read_line(&mut String::new()));
    }
    with_xdp(|| {
        veth_pair(1500);
        let mut command = Command::new(env::current_exe().unwrap());
        command.args(only_this_test()).env(HOLDER, "1").stdout(Stdio::null());
        let mut holder = command.stdin(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let said = BufReader::new(holder.stderr.take().unwrap()).lines().next();
        assert_eq!((&*said.unwrap().unwrap(), has_program("left")), ("attached", true));
        holder.kill().unwrap();
        holder.wait().unwrap();
        assert!(!has_program("left"));
        // Each comes before the kernel has freed the queue of the last.
        (0..3).for_each(|_| drop(link("left", 0, A)));
        assert!(!has_program("left"));
    });
}
