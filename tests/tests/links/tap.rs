//! The TAP link, against itself and against Linux.

use bareverbs::{EventKind, Mtu, Port};
use bareverbs_hal::Link;
use bareverbs_shim::link::TapLink;
use rustix::thread::CapabilitySet;

use crate::frames::{A, B, await_carrier, frame, send, settle, sleep_on};
use crate::namespace::{NEEDS_TAP, in_namespace, run, without};
use crate::node::{Node, exchange, ping_from_linux, run_until};

#[test]
fn two_adapters_move_data_through_a_bridge() {
    in_namespace(NEEDS_TAP, || {
        // A bridge that snoops sends IGMP, whose IP options the adapter counts as malformed.
        run("ip link add name switch up type bridge mcast_snooping 0");
        let [mut a, mut b] = ["192.0.2.1", "192.0.2.2"].map(|address| {
            let mut node = Node::open("tap", address);
            run(&format!("ip link set {} master switch", node.link().interface().unwrap()));
            node
        });
        assert_eq!((b.mtu(), b.link().interface()), (Mtu::B1024, Some("bareverbs1")));
        exchange(&mut a, &mut b);
        drop((a, b));
        assert!(!run("ip link").contains("bareverbs"));
    });
}

#[test]
fn linux_finds_the_adapter_and_pings_it() {
    in_namespace(NEEDS_TAP, || {
        let mut node = Node::open("tap:rdma", "192.0.2.2");
        run("ip address add 192.0.2.1/24 dev rdma");
        ping_from_linux(&mut node);
        assert!(run("ip neighbour").contains("192.0.2.2 dev rdma lladdr 02:00:c0:00:02:02"));
    });
}

#[test]
fn a_tap_of_ones_own_needs_no_privilege_and_keeps_its_mtu() {
    in_namespace(NEEDS_TAP, || {
        run("ip tuntap add mine mode tap user 0");
        run("ip link set mine mtu 4200 up");
        let link = without(CapabilitySet::NET_ADMIN, || TapLink::open(Some("mine"), A).unwrap());
        let mut node = Node::new(link, "192.0.2.2");
        assert_eq!((node.link().mtu(), node.mtu()), (4200, Mtu::B4096));
        drop(node);
        assert!(run("ip link").contains("mine"));
    });
}

#[test]
fn taking_the_interface_down_and_up_wakes_the_device_with_port_events() {
    in_namespace(NEEDS_TAP, || {
        let mut node = Node::open("tap:rdma", "192.0.2.2");
        let port = Port::FIRST;
        for (state, due) in
            [("down", EventKind::PortError(port)), ("up", EventKind::PortActive(port))]
        {
            settle(node.link());
            run(&format!("ip link set rdma {state}"));
            sleep_on(node.link());
            let event = run_until([&mut node], |[node]| node.device.next_event());
            assert_eq!(event.kind(), due);
            node.device.ack_event(event);
        }
    });
}

#[test]
fn a_deleted_interface_leaves_the_link_down_and_asleep() {
    in_namespace(NEEDS_TAP, || {
        let mut link = TapLink::open(Some("rdma"), A).unwrap();
        run("ip link delete rdma");
        await_carrier(&mut link, false);
        send(&mut link, &frame(B, 0, 100));
        assert_eq!(link.counters().dropped.unreachable, 1);
        settle(&mut link);
    });
}
