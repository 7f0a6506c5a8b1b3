//! IPv6, VLANs, gateways, and several addresses on a port.

use std::net::{IpAddr, SocketAddr};
use std::sync::mpsc::Receiver;

use bareverbs::{
    AddressVector, ConnectParams, Destination, EndpointState, EventKind, Gid, Grh, Inline, Lid,
    Mtu, Port, Qpn, Request, Status,
};
use bareverbs_hal::{HostAddress, Link, VlanId};
use bareverbs_shim::sim::Fabric;

use crate::packet::*;
use crate::script::*;
use crate::support::*;

const PORT: Port = Port::FIRST;

fn host(text: &str) -> HostAddress {
    text.parse().unwrap()
}

fn on_vlan(text: &str, id: u16) -> HostAddress {
    host(text).with_vlan(VlanId::new(id).unwrap())
}

/// Two nodes that each have one more address, which `ip` then is.
fn pair_at(addresses: [HostAddress; 2]) -> Pair {
    let fabric = Fabric::new(1);
    let [a, b] = addresses.map(|address| {
        let mut side = Side::on(fabric.node_with(&CONFIG.with_addresses(3), JUMBO).unwrap());
        side.view().add_address(PORT, address).unwrap();
        Side { ip: address.ip(), ..side }
    });
    Pair { fabric, a, b }
}

/// The four bytes after the MAC addresses, of each frame that has RoCE's UDP port.
fn starts_of_roce(frames: &Receiver<Vec<u8>>) -> Vec<Vec<u8>> {
    let is_roce = |frame: &Vec<u8>| frame.windows(2).any(|pair| pair == 4791u16.to_be_bytes());
    frames.try_iter().filter(is_roce).map(|frame| frame[12..16].to_vec()).collect()
}

/// Connects `a` to `b`'s `ip`, and gives the address that it connected from.
fn connect(pair: &mut Pair, params: &ConnectParams<'_>) -> Result<SocketAddr, Status> {
    let (listener, address) = pair.b.listening(1);
    let active = pair.a.dial(address, params);
    pair.run(ms(100));
    if let Some(passive) = pair.b.next_request(listener).unwrap() {
        pair.b.node.accept(passive, pair.b.qp, params).unwrap();
    }
    pair.settle();
    match pair.a.state(active) {
        EndpointState::Connected => Ok(pair.a.endpoint(active).unwrap().local()),
        _ => Err(pair.a.failure(active)),
    }
}

#[test]
fn a_connection_over_ipv6_finds_its_neighbour_and_carries_its_traffic_class() {
    let mut pair = pair_at(["2001:db8::1/64", "2001:db8::2/64"].map(host));
    let from = connect(&mut pair, &ConnectParams::new().with_traffic_class(0x68)).unwrap();
    assert_eq!(from.ip(), pair.a.ip);
    let frames = pair.tap();
    pair.assert_works();
    let starts = starts_of_roce(&frames);
    assert_eq!(starts, [[0x86, 0xdd, 0x66, 0xa0]; 4]);
}

#[test]
fn a_link_local_address_has_index_0_and_serves_link_local_peers() {
    let mut pair = pair_at(["2001:db8::1", "2001:db8::2"].map(host));
    for side in [&mut pair.a, &mut pair.b] {
        let address = HostAddress::link_local(side.view().link().mac());
        assert_eq!(side.view().add_address(PORT, address), Ok(0));
        side.ip = address.ip();
        assert_eq!(
            side.query_gid(PORT, 0),
            Ok(Gid::link_local(side.query_device().unwrap().node_guid()))
        );
    }
    assert_eq!(connect(&mut pair, &ConnectParams::new()).unwrap().ip(), pair.a.ip);
    pair.assert_works();
}

#[test]
fn on_a_vlan_both_directions_have_the_tag_and_the_priority() {
    for addresses in [["10.0.0.1/24", "10.0.0.2/24"], ["2001:db8::1/64", "2001:db8::2/64"]] {
        let mut pair = pair_at(addresses.map(|address| on_vlan(address, 0x123)));
        connect(&mut pair, &ConnectParams::new().with_service_level(5)).unwrap();
        let frames = pair.tap();
        pair.assert_works();
        let tags = starts_of_roce(&frames);
        assert_eq!(tags, [[0x81, 0x00, 5 << 5 | 0x01, 0x23]; 4]);
    }
}

#[test]
fn an_address_cannot_be_reached_from_another_vlan() {
    for ours in [on_vlan("10.0.0.1/24", 7), host("10.0.0.1/24")] {
        let mut pair = pair_at([ours, on_vlan("10.0.0.2/24", 8)]);
        assert_eq!(connect(&mut pair, &ConnectParams::new()), Err(Status::HostUnreachable));
    }
}

#[test]
fn a_peer_beyond_the_prefix_is_reached_through_the_gateway() {
    let mut script = Script::strangers(&CONFIG.with_addresses(2), JUMBO);
    let (gateway, far) = (Station { ip: [10, 0, 0, 254], ..script.peer }, [203, 0, 113, 5]);
    let (node, own) = (Station { ip: [10, 0, 0, 1], ..script.node }, host("10.0.0.1/24"));
    script.side.view().add_address(PORT, own).unwrap();
    script.side.ip = own.ip();
    let rtr = script.side.towards(far.into(), Qpn::new(PEER_QPN), Mtu::B256, IN);
    let qp = script.side.qp;
    assert_eq!(status(script.side.modify_qp(qp, &rtr)), Status::HostUnreachable);

    script.side.view().remove_address(PORT, own.ip()).unwrap();
    script.side.view().add_address(PORT, own.with_gateway(gateway.ip.into())).unwrap();
    let grh = rtr.path().grh().with_traffic_class(26 << 2 | 2).with_hop_limit(17);
    script.side.modify(&rtr.with_path(rtr.path().with_grh(grh)));
    script.side.modify(&Script::rts());
    script.side.send(b"routed");
    assert_eq!(script.frames(MOMENT), [arp_request(node, gateway.ip)]);
    script.inject(&arp_reply(gateway, node));
    let [frame] = script.frames(MOMENT).try_into().unwrap();
    assert_eq!(Packet::parse(&frame), packet(SEND_ONLY, OUT).bytes(b"routed"));
    assert_eq!((&frame[..6], &frame[IP + 16..UDP]), (&gateway.mac[..], &far[..]));
    assert_eq!((frame[IP + 1], frame[IP + 8]), (26 << 2 | 2, 17));

    let qpn = script.side.qpn(qp).unwrap().get();
    script.inject(&answer(ACK, OUT, 1).frame(Station { ip: far, ..gateway }, node, qpn));
    script.frames(MOMENT);
    assert_eq!(script.side.statuses(), [Status::Success]);
}

#[test]
fn a_connection_starts_from_the_address_in_the_peers_subnet() {
    let mut pair = pair_at(["10.0.1.1/24", "10.0.2.2/24"].map(host));
    pair.a.view().add_address(PORT, host("10.0.2.1/24")).unwrap();
    assert_eq!(
        connect(&mut pair, &ConnectParams::new()).unwrap().ip(),
        IpAddr::from([10, 0, 2, 1])
    );
}

#[test]
fn a_gid_that_moves_to_another_index_raises_an_event_and_keeps_its_connection() {
    let mut pair = pair_at(["10.0.0.1/24", "10.0.0.2/24"].map(host));
    connect(&mut pair, &ConnectParams::new()).unwrap();
    assert_eq!(pair.a.events(), [EventKind::GidChange(PORT)]);
    let ip = pair.a.ip;
    assert_eq!(pair.a.query_gid(PORT, 2), Ok(ip.into()));

    pair.a.view().remove_address(PORT, ip).unwrap();
    pair.b.receive(4);
    pair.a.send(b"held");
    pair.run(ms(10));
    assert_eq!((pair.a.events(), pair.b.statuses()), (vec![EventKind::GidChange(PORT)], vec![]));

    assert_eq!(pair.a.view().add_address(PORT, host("10.9.9.9")), Ok(2));
    assert_eq!(pair.a.view().add_address(PORT, host("10.0.0.1/24")), Ok(3));
    assert_eq!(
        status(pair.a.view().add_address(PORT, host("10.8.8.8"))),
        Status::InsufficientResources
    );
    pair.run(ms(10));
    assert_eq!(
        (pair.a.events(), pair.b.arrived()),
        (vec![EventKind::GidChange(PORT)], b"held".to_vec())
    );
}

#[test]
fn an_ipv6_group_on_a_vlan_gets_its_datagram_behind_the_ipv6_header() {
    let mut pair = pair_at(["2001:db8::1/64", "2001:db8::2/64"].map(|address| on_vlan(address, 9)));
    let (group, Pair { a, b, .. }) = ("ff0e::4791".parse::<Gid>().unwrap(), &mut pair);
    a.switch_to_ud();
    b.switch_to_ud();
    b.node.attach_multicast(b.qp, group, Lid::new(0)).unwrap();
    b.receive(64);
    let grh = Grh::new(a.ip.into(), group).with_flow_label(0xf_1234).with_traffic_class(8);
    let path = AddressVector::new(PORT, a.ip.into(), group).with_grh(grh).with_service_level(3);
    let ah = a.node.create_ah(a.pd, &path).unwrap();
    a.post(Request::send_to(Inline(b"all"), Destination::new(ah, Qpn::MULTICAST, QKEY)));
    pair.run(ms(10));

    let mut done = pair.b.completion();
    let (sender, bytes) = (done.sender().unwrap(), done.take_buffer().unwrap());
    let seen = Grh::from_prefix(&bytes).unwrap();
    assert_eq!(
        (seen.source(), seen.destination(), seen.flow_label()),
        (grh.source(), group, 0xf_1234)
    );
    assert_eq!((&bytes[40..43], sender.service_level), (&b"all"[..], 3));
    let back = pair.b.reply_path(&sender, &bytes).unwrap().grh();
    assert_eq!((back.source(), back.destination()), (pair.b.ip.into(), pair.a.ip.into()));
}
