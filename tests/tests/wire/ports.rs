//! The carrier, ARP and pings.

use std::time::Duration;

use bareverbs::{
    ConnectParams, EndpointState, EventKind, Port, PortState, QpAttr, QpState, Status,
};
use bareverbs_shim::sim::Fabric;

use crate::packet::*;
use crate::script::{MOMENT, OUT, Script, TIMEOUT};
use crate::support::{CONFIG, JUMBO, Pair, Side, ms, pattern, status};

const DOWN: EventKind = EventKind::PortError(Port::FIRST);
const UP: EventKind = EventKind::PortActive(Port::FIRST);

fn flip(pair: &mut Pair, up: bool) {
    pair.a.set_carrier(up);
    pair.run(ms(1));
}

#[test]
fn each_change_of_carrier_raises_one_event() {
    let mut pair = Pair::connected();
    for (up, event, state) in [(false, DOWN, PortState::Down), (true, UP, PortState::Active)] {
        flip(&mut pair, up);
        assert_eq!(pair.a.query_port(Port::FIRST).unwrap().state(), state);
        assert_eq!((pair.a.events(), pair.b.events()), (vec![event], vec![]));
    }
}

#[test]
fn flaps_that_nobody_reads_still_show_as_down_and_up() {
    let mut pair = Pair::connected();
    (0..100).for_each(|count| flip(&mut pair, count % 2 == 1));
    assert_eq!(pair.a.events(), [DOWN, UP]);
}

#[test]
fn a_short_flap_keeps_the_gid_and_the_connection() {
    let mut pair = Pair::connected();
    let gids = |side: &Side| [0, 1].map(|index| side.query_gid(Port::FIRST, index).unwrap());
    let before = gids(&pair.a);
    flip(&mut pair, false);
    pair.b.receive(4);
    pair.a.send(b"wait");
    pair.run(ms(100));
    flip(&mut pair, true);
    assert_eq!((pair.a.statuses(), pair.b.arrived()), (vec![Status::Success], b"wait".into()));
    assert_eq!(gids(&pair.a), before);
    assert_eq!(pair.a.query_qp(pair.a.qp).unwrap().path().grh().source(), pair.a.ip.into());
}

#[test]
fn qps_that_failed_while_the_port_was_down_stay_failed_until_they_are_reset() {
    let mut pair = Pair::new(1);
    let (active, passive) = pair.connect(&ConnectParams::new());
    flip(&mut pair, false);
    pair.a.send(b"lost");
    pair.settle();
    flip(&mut pair, true);
    pair.a.send(b"still lost");
    pair.settle();
    assert_eq!(pair.a.statuses(), [Status::RetryExceeded, Status::Flushed]);
    assert_eq!(pair.a.qp_state(), QpState::Error);

    pair.a.destroy_endpoint(active).unwrap();
    pair.settle();
    assert_eq!(pair.b.state(passive), EndpointState::Disconnected);
    for side in [&mut pair.a, &mut pair.b] {
        side.modify(&QpAttr::to(QpState::Reset));
    }
    pair.connect(&ConnectParams::new());
    pair.assert_works();
}

#[test]
fn connecting_through_a_port_that_is_down_fails_at_once() {
    let mut pair = Pair::new(1);
    flip(&mut pair, false);
    let refused = pair.a.node.connect(pair.a.qp, (pair.b.ip, 1), &ConnectParams::new());
    assert_eq!(status(refused), Status::HostUnreachable);
    flip(&mut pair, true);
    pair.connect(&ConnectParams::new());
}

#[test]
fn arp_is_answered_for_our_address_alone() {
    let mut script = Script::strangers(&CONFIG, JUMBO);
    script.assert_drops(&arp_request(script.peer, [198, 18, 0, 77]), |drops| drops.other_address);
    let from_a_group = Station { mac: [1; 6], ..script.peer };
    script.assert_drops(&arp_request(from_a_group, script.node.ip), |drops| drops.malformed);
    // A station that probes for a free address has none yet.
    for asker in [script.peer, Station { ip: [0; 4], ..script.peer }] {
        let padded = [arp_request(asker, script.node.ip), vec![0; 18]].concat();
        (0..10).for_each(|_| script.inject(&padded));
        assert_eq!(script.frames(MOMENT), vec![arp_reply(script.node, asker); 10]);
    }
}

#[test]
fn a_request_waits_for_arp_and_goes_out_with_the_answer() {
    let mut script = Script::strangers(&CONFIG, JUMBO);
    script.side.modify(&script.rtr());
    script.side.modify(&Script::rts());
    script.side.send(b"x");
    let question = arp_request(script.node, script.peer.ip);
    assert_eq!(script.frames(ms(15)), vec![question; 2]);
    script.inject(&arp_reply(script.peer, script.node));
    assert_eq!(script.hear(), [packet(SEND_ONLY, OUT).bytes(b"x")]);
}

#[test]
fn a_qp_follows_a_peer_whose_mac_address_has_changed() {
    let mut script = Script::connected();
    script.link = script.fabric.link(JUMBO);
    script.peer.mac = crate::script::station(&script.link).mac;
    script.side.send(b"x");
    assert_eq!(script.frames(TIMEOUT), [arp_request(script.node, script.peer.ip)]);
    script.inject(&arp_reply(script.peer, script.node));
    assert_eq!(script.wait(TIMEOUT), [packet(SEND_ONLY, OUT).bytes(b"x")]);
}

#[test]
fn a_connect_reaches_a_peer_whose_mac_address_has_changed() {
    let mut pair = Pair::new(1);
    // The board that had B's address before it.
    let mut old = pair.fabric.link(JUMBO);
    let [ours, theirs] =
        [&mut pair.a, &mut pair.b].map(|side| crate::script::station(side.view().link()));
    let frame = arp_reply(Station { mac: crate::script::station(&old).mac, ..theirs }, ours);
    bareverbs_hal::Link::transmit(&mut old, frame.len(), |to| to.copy_from_slice(&frame)).unwrap();
    pair.run(ms(1));
    pair.connect(&ConnectParams::new());
    pair.assert_works();
}

#[test]
fn one_neighbour_entry_serves_many_peers_at_once() {
    let fabric = Fabric::new(1);
    let mut hub = Side::on(fabric.node_with(&CONFIG.with_neighbours(1), JUMBO).unwrap());
    let mut peers: Vec<_> = (0..6).map(|_| Side::new(&fabric)).collect();
    let mut open = Vec::new();
    for peer in &mut peers {
        let ((listener, address), qp) = (peer.listening(1), hub.another_qp());
        open.push((listener, qp, hub.connect(qp, address, &ConnectParams::new()).unwrap()));
    }
    let run = |hub: &mut Side, peers: &mut [Side]| {
        let nodes: Vec<_> = peers.iter_mut().chain([hub]).map(|side| &mut side.node).collect();
        fabric.run_for(nodes, ms(200));
    };
    run(&mut hub, &mut peers);
    for (peer, &(listener, ..)) in peers.iter_mut().zip(&open) {
        let request = peer.next_request(listener).unwrap().unwrap();
        peer.receive(0);
        peer.node.accept(request, peer.qp, &ConnectParams::new()).unwrap();
    }
    run(&mut hub, &mut peers);
    for &(_, qp, endpoint) in &open {
        assert_eq!(hub.state(endpoint), EndpointState::Connected);
        hub.post_send(qp, bareverbs::Request::send(())).unwrap();
    }
    run(&mut hub, &mut peers);
    assert_eq!(hub.statuses(), [Status::Success; 6]);
}

#[test]
fn a_peer_that_never_answers_arp_fails_a_request_in_the_usual_time() {
    let mut script = Script::strangers(&CONFIG, JUMBO);
    script.side.modify(&script.rtr());
    script.side.modify(&Script::rts());
    script.side.send(b"x");
    assert_eq!(
        (script.wait(8 * TIMEOUT), script.side.statuses()),
        (vec![], vec![Status::RetryExceeded])
    );
    script.wait(Duration::from_secs(10));
    assert_eq!(script.side.deadline(), None);
}

fn icmp(from: Station, to: Station, kind: u8, len: usize) -> Vec<u8> {
    let mut message = [&[kind, 0, 0, 0, 0x12, 0x34, 0, 1], &pattern(len, 1)[..]].concat();
    let sum = checksum(&message);
    message[2..4].copy_from_slice(&sum);
    ip_frame(from, to, 1, &message)
}

#[test]
fn a_ping_comes_back_with_its_bytes() {
    let mut script = Script::strangers(&CONFIG, JUMBO);
    let (node, peer, lens) = (script.node, script.peer, [0, 1, 2, 3, 56, 1472]);
    lens.iter().for_each(|&len| script.inject(&icmp(peer, node, 8, len)));
    assert_eq!(script.frames(MOMENT), lens.map(|len| icmp(node, peer, 0, len)));
}

#[test]
fn a_ping_that_cannot_be_answered_is_counted() {
    let mut script = Script::connected();
    let (node, peer) = (script.node, script.peer);
    let mut damaged = icmp(peer, node, 8, 56);
    damaged[60] ^= 1;
    script.assert_drops(&damaged, |drops| drops.malformed);
    script.assert_drops(&ip_frame(peer, node, 1, &[8, 0, 0xf7]), |drops| drops.malformed);
    script.assert_drops(&icmp(peer, node, 8, 1473), |drops| drops.unanswered);
    script.assert_drops(&icmp(peer, node, 0, 56), |drops| drops.other_protocol);
    let elsewhere = Station { ip: [198, 18, 0, 77], ..node };
    script.assert_drops(&icmp(peer, elsewhere, 8, 56), |drops| drops.other_address);
    script.assert_untouched();
}

#[test]
fn a_ping_from_an_address_that_no_host_has_gets_no_answer() {
    let mut script = Script::connected();
    for ip in [[0; 4], [224, 0, 0, 1], [255; 4]] {
        let ping = icmp(Station { ip, ..script.peer }, script.node, 8, 56);
        script.assert_drops(&ping, |drops| drops.malformed);
    }
}
