//! QPs of one port that talk to each other.

use std::net::IpAddr;

use bareverbs::{Access, ConnectParams, EndpointState, Inline, Lid, Qpn, Request, Status};
use bareverbs_shim::sim::Fabric;

use crate::support::*;

#[test]
fn a_node_connects_to_itself_and_nothing_reaches_the_link() {
    let fabric = Fabric::new(1);
    let mut side = Side::new(&fabric);
    let (other, (listener, address)) = (side.another_qp(), side.listening(1));
    let active = side.dial(address, &ConnectParams::new());
    let passive = fabric.run_until([&mut side.node], |[node]| node.next_request(listener)).unwrap();
    side.accept(passive, other, &ConnectParams::new()).unwrap();
    fabric.run_for([&mut side.node], ms(10));
    assert_eq!([side.state(active), side.state(passive)], [EndpointState::Connected; 2]);

    let bytes = pattern(1 << 20, 0);
    let (memory, data) = (side.exposed(&vec![0; 1 << 20], Access::REMOTE), side.buffer(&bytes));
    let room = side.blank(1 << 20);
    side.post(Request::write(data, memory.remote()));
    side.post(Request::read(room, memory.remote()));
    fabric.run_for([&mut side.node], ms(10));
    let [_, mut read] = side.completions().try_into().unwrap();
    assert!(read.status() == Status::Success && *read.take_buffer().unwrap() == bytes);
    assert_eq!((fabric.stats().sent, side.counters().retransmitted), (0, 0));
}

#[test]
fn a_group_has_its_members_on_the_port_and_on_the_link() {
    let (mut pair, group) = (Pair::new(1), IpAddr::from([239, 1, 2, 3]));
    for side in [&mut pair.a, &mut pair.b] {
        side.switch_to_ud();
        side.node.attach_multicast(side.qp, group.into(), Lid::new(0)).unwrap();
        (0..3).for_each(|_| side.receive(64));
    }
    let to = pair.a.destination(group, Qpn::MULTICAST);
    (0..2).for_each(|_| pair.a.post(Request::send_to(Inline(b"all"), to)));
    pair.run(ms(10));
    for side in [&mut pair.a, &mut pair.b] {
        assert_eq!(side.completions().iter().filter(|done| done.byte_len() == 43).count(), 2);
    }
}

#[test]
fn an_adapter_without_loopback_cannot_reach_itself() {
    let fabric = Fabric::new(1);
    let mut side = Side::on(fabric.node_with(&CONFIG.with_loopback(false), JUMBO).unwrap());
    let (_, address) = side.listening(1);
    let active = side.dial(address, &ConnectParams::new());
    fabric.run_for([&mut side.node], ms(10));
    assert_eq!(side.failure(active), Status::HostUnreachable);
}
