//! Messages that are late, repeated or someone else's, and must not end or hold up a connection.

use bareverbs::{Arena, Instant, Pkey, Port};
use bareverbs_hal::{HostAddress, Link};
use bareverbs_shim::sim::Fabric;

use super::*;
use crate::script::station;

#[test]
fn an_mra_counts_once_for_each_try() {
    let (mut script, endpoint, req) = Script::asked(&ConnectParams::new().with_cm_retries(1));
    let mra = Message::new(MRA, ID, req.sender()).set(9, &[19 << 3]);
    let mut kinds = Vec::new();
    // Each try lasts its own timeout and the two that the MRA asks for.
    for _ in 0..7 {
        script.tell(&mra);
        kinds.push(script.messages(CM_TIMEOUT).first().map(|sent| sent.kind));
    }
    assert_eq!(kinds, [None, None, Some(REQ), None, None, Some(REJ), None]);
    assert_eq!(script.side.failure(endpoint), Status::Timeout);
}

#[test]
fn an_mra_buys_time_only_for_the_message_that_it_names() {
    for (subject, repeats) in [(0, 1), (1, 0), (2, 1)] {
        let (mut script, _, rep) = Script::accepted(&ConnectParams::new());
        script.tell(&Message::new(MRA, ID, rep.sender()).set(8, &[subject << 6, 21 << 3]));
        assert_eq!(script.messages(CM_TIMEOUT).len(), repeats, "subject {subject}");
    }
}

#[test]
fn a_late_copy_of_a_rejected_request_leaves_the_next_connection_of_its_qp_alone() {
    let (mut script, endpoint, rep) = Script::accepted(&ConnectParams::new());
    script.tell(&Message::new(RTU, ID, rep.sender()));
    // It had asked for too large an MTU, or at the wrong port.
    for (at, byte, reason) in [(50, 5 << 4, 26), (15, 0, 8)] {
        let earlier = script.request().set(0, &(ID - 1).to_be_bytes()).set(at, &[byte]);
        assert_eq!(script.tell(&earlier), [rejection(0, ID - 1, reason)]);
    }
    assert_eq!(script.side.state(endpoint), EndpointState::Connected);
}

#[test]
fn zeros_do_not_name_a_connection_whose_peer_has_not_answered_yet() {
    let (mut script, _) = Script::listening();
    let endpoint = script.side.dial((script.link.ip(), PORT).into(), &ConnectParams::new());
    let req = script.message();
    for stray in [
        rejection(0, 0, 4),
        script.request().set(0, &[9; 4]).set(16, &[0; 8]).set_u24(32, 0),
        reply(&req).set(0, &[0; 4]),
    ] {
        assert_eq!(script.tell(&stray), []);
        assert_eq!(script.side.state(endpoint), EndpointState::Connecting);
    }
    script.tell(&reply(&req));
    assert_eq!(script.side.state(endpoint), EndpointState::Connected);
}

#[test]
fn repeats_of_an_acceptance_do_not_prolong_the_time_wait() {
    let (mut script, endpoint, req) = Script::asked(&ConnectParams::new().with_cm_retries(1));
    script.side.destroy_endpoint(endpoint).unwrap();
    assert_eq!(script.message().kind, REJ);
    let answers = [(); 4].map(|()| {
        let answers = script.tell(&reply(&req));
        script.messages(CM_TIMEOUT);
        answers.len()
    });
    assert_eq!(answers, [1, 1, 0, 0]);
}

#[test]
fn another_address_cannot_end_a_connection_even_with_all_of_its_names() {
    let (mut script, endpoint, rep) = Script::accepted(&ConnectParams::new());
    script.tell(&Message::new(RTU, ID, rep.sender()));
    script.swap_peers();
    script.tell(&script.request().set(0, &[9; 4]));
    script.tell(&rejection(ID, rep.sender(), 28));
    script.tell(&Message::new(DREQ, ID, rep.sender()).set_u24(8, script.qpn()));
    assert_eq!(script.side.state(endpoint), EndpointState::Connected);
}

#[test]
fn another_partition_of_the_ports_can_neither_start_nor_end_a_connection() {
    let mut script = Script::neighbours(&CONFIG.with_pkeys(2), 1500);
    script.side.view().set_pkey(Port::FIRST, 1, Pkey::new(0x8005)).unwrap();
    let listener = script.side.node.listen((script.side.ip, PORT), 2).unwrap();
    let endpoint = script.side.dial((script.link.ip(), PORT).into(), &ConnectParams::new());
    let req = script.message();
    script.tell(&reply(&req));
    let request = script.request().set(0, &[9; 4]).set_u24(32, PEER_QPN + 1);
    for message in [request, Message::new(DREQ, ID, req.sender()).set_u24(8, script.qpn())] {
        let in_five = |frame: &mut Vec<u8>| frame[BTH + 2..][..2].copy_from_slice(&[0x80, 5]);
        script.inject(&edited(&script.datagram(&message), in_five));
        assert_eq!(script.messages(MOMENT), []);
    }
    assert_eq!(script.side.next_request(listener), Ok(None));
    assert_eq!(script.side.state(endpoint), EndpointState::Connected);
    assert_eq!(script.side.cm_counters().unsupported, 2);
}

#[test]
fn the_same_address_behind_another_port_is_another_peer() {
    let fabric = Fabric::new(1);
    let (links, mut link) = ([(); 2].map(|()| fabric.link(1500)), fabric.link(1500));
    let (ports, peer) = (links.each_ref().map(station), station(&link));
    let links = links.map(|link| {
        let address = HostAddress::new(link.ip());
        (link, address)
    });
    let config = CONFIG.with_ports(2);
    let mut node = bareverbs_roce::open_ports(links, [1; 16], &config, Arena::heap()).unwrap();
    let listener = node.listen((ports[0].ip, PORT), 1).unwrap();
    let mut tell = |node: &mut bareverbs::Device<_>, port: usize, message: &Message| {
        let frame = message.packet().frame(peer, ports[port], 1);
        link.transmit(frame.len(), |to| to.copy_from_slice(&frame)).unwrap();
        let end = fabric.now().after(MOMENT);
        while fabric.now() < end {
            fabric.advance(node.poll(fabric.now()).map_or(end, |due| Instant::min(due, end)));
        }
    };
    tell(&mut node, 0, &request(peer, ports[0]));
    let endpoint = node.next_request(listener).unwrap().unwrap();
    let withdrawal = rejection(ID, 0, 4).set(12, &GUID);
    for (port, stays) in [(1, true), (0, false)] {
        tell(&mut node, port, &withdrawal);
        assert_eq!(node.endpoint(endpoint).unwrap().state() == EndpointState::Requested, stays);
    }
}
