//! The packet link, against itself and against Linux.

use bareverbs::Mtu;
use bareverbs_hal::{Link, MacAddr};
use bareverbs_shim::link::PacketLink;

use crate::frames::{A, B, await_carrier, follow_the_cable, frame, next, send};
use crate::namespace::{NEEDS_VETH, in_namespace, run, veth_pair};
use crate::node::{Node, exchange, ping_from_linux};

fn two_links() -> [PacketLink; 2] {
    veth_pair(1500);
    [("left", A), ("right", B)].map(|(interface, mac)| {
        let mut link = PacketLink::open(interface, mac).unwrap();
        await_carrier(&mut link, true);
        link
    })
}

/// Whether `b` gets `probe`. A frame that it does get follows, so there is no need to wait.
fn passes([a, b]: &mut [PacketLink; 2], probe: &[u8]) -> bool {
    let marker = frame(B, 99, 99);
    send(a, probe);
    send(a, &marker);
    std::iter::repeat_with(|| next(b)).take_while(|frame| *frame != marker).count() == 1
}

#[test]
fn two_adapters_move_data_across_a_cable() {
    in_namespace(NEEDS_VETH, || {
        veth_pair(4200);
        let mut a = Node::open("packet:left", "192.0.2.1");
        assert_eq!(a.mtu(), Mtu::B4096);
        exchange(&mut a, &mut Node::open("packet:right", "192.0.2.2"));
    });
}

#[test]
fn two_adapters_move_data_on_one_interface() {
    in_namespace(NEEDS_VETH, || {
        veth_pair(1500);
        run("ip address add 192.0.2.9/24 dev right");
        let (mut a, mut b) = (Node::open("packet", "192.0.2.1"), Node::open("packet", "192.0.2.2"));
        assert_eq!((a.mtu(), a.link().interface()), (Mtu::B1024, Some("right")));
        exchange(&mut a, &mut b);
    });
}

#[test]
fn linux_finds_the_adapter_and_pings_it() {
    in_namespace(NEEDS_VETH, || {
        let _ready = two_links();
        run("ip address add 192.0.2.1/24 dev left");
        ping_from_linux(&mut Node::open("packet:right", "192.0.2.2"));
        assert!(run("ip neighbour").contains("192.0.2.2 dev left lladdr 02:00:c0:00:02:02"));
    });
}

#[test]
fn it_does_not_get_its_own_frames() {
    in_namespace(NEEDS_VETH, || {
        let [mut a, mut b] = two_links();
        send(&mut a, &frame(A, 1, 100));
        send(&mut a, &frame(MacAddr::BROADCAST, 2, 100));
        assert_eq!(next(&mut b), frame(MacAddr::BROADCAST, 2, 100));
        send(&mut b, &frame(A, 3, 100));
        assert_eq!(next(&mut a), frame(A, 3, 100));
    });
}

#[test]
fn it_gets_no_frame_of_another_station_or_vlan() {
    in_namespace(NEEDS_VETH, || {
        let links = &mut two_links();
        let plain = frame(B, 0, 100);
        let tagged = |tag: [u8; 2]| [&plain[..12], &[0x81, 0], &tag, &plain[12..]].concat();
        assert!(passes(links, &plain));
        assert!(!passes(links, &frame(MacAddr::new([2, 0, 0, 0, 0, 0xc]), 0, 100)));
        assert!(!passes(links, &frame(MacAddr::new([2, 1, 0, 0, 0, 0xb]), 0, 100)));
        assert!(!passes(links, &tagged([0, 5])));
        assert!(passes(links, &tagged([0x60, 0])), "a tag with only a priority");
    });
}

#[test]
fn it_gets_a_groups_frames_while_it_is_a_member() {
    in_namespace(NEEDS_VETH, || {
        let links = &mut two_links();
        let group = |number| MacAddr::new([1, 0, 0x5e, 0, 1, number]);
        for accept in [false, true, true, false] {
            links[1].set_multicast(group(0), accept);
            assert_eq!(passes(links, &frame(group(0), 0, 100)), accept);
            assert_eq!(run("ip maddress show dev right").contains("01:00:5e:00:01:00"), accept);
            assert!(!passes(links, &frame(group(1), 0, 100)));
        }
        (0..100).for_each(|number| links[1].set_multicast(group(number), true));
        assert!((0..100).all(|number| passes(links, &frame(group(number), 0, 100))));
    });
}

#[test]
fn the_carrier_follows_the_cable_and_wakes_the_descriptor() {
    in_namespace(NEEDS_VETH, || follow_the_cable(two_links(), passes, PacketLink::counters));
}
