//! Two connection managers with each other.

use std::collections::HashSet;

use bareverbs::{
    AckTimeout, ConnectParams, Endpoint, EndpointState, Mtu, Port, QpAttr, QpState, RejectReason,
    Status,
};
use bareverbs_shim::sim::{Fabric, Faults};

use crate::support::{CONFIG, JUMBO, Pair, Side, fault, ms, pattern, status};

const PLAIN: ConnectParams<'_> = ConnectParams::new();
const TOO_LONG: (Status, &str) = (Status::BufferOverflow, "private_data");

/// Has A ask B for a connection. Gives A's endpoint, and the request that B has taken.
fn requested(pair: &mut Pair, params: &ConnectParams<'_>) -> (Endpoint, Endpoint) {
    let (listener, address) = pair.b.listening(1);
    let active = pair.a.dial(address, params);
    pair.run(ms(10));
    (active, pair.b.next_request(listener).unwrap().unwrap())
}

fn padded(bytes: &[u8], len: usize) -> Vec<u8> {
    [bytes, &vec![0; len - bytes.len()]].concat()
}

#[test]
fn private_data_arrives_as_its_whole_field() {
    for (asking, accepting) in [(0, 0), (5, 7), (56, 196)] {
        let (mut pair, data) = (Pair::new(1), pattern(196, 1));
        let (active, passive) = requested(&mut pair, &PLAIN.with_private_data(&data[..asking]));
        assert_eq!(pair.b.endpoint(passive).unwrap().private_data(), padded(&data[..asking], 56));
        pair.b
            .node
            .accept(passive, pair.b.qp, &PLAIN.with_private_data(&data[..accepting]))
            .unwrap();
        pair.run(ms(1));
        assert_eq!(
            pair.a.endpoint(active).unwrap().private_data(),
            padded(&data[..accepting], 196)
        );
    }
}

#[test]
fn too_much_private_data_is_refused_and_changes_nothing() {
    let mut pair = Pair::new(1);
    let long = PLAIN.with_private_data(&[1; 57]);
    assert_eq!(fault(pair.a.node.connect(pair.a.qp, (pair.b.ip, 1), &long)), TOO_LONG);
    let (_, passive) = requested(&mut pair, &PLAIN);
    let long = PLAIN.with_private_data(&[1; 197]);
    assert_eq!(fault(pair.b.node.accept(passive, pair.b.qp, &long)), TOO_LONG);
    assert_eq!(fault(pair.b.reject(passive, &[1; 149])), TOO_LONG);
    pair.b.node.accept(passive, pair.b.qp, &PLAIN).unwrap();
    pair.run(ms(1));
    pair.assert_works();
}

#[test]
fn a_rejection_brings_its_reason_and_data_and_flushes_the_qp() {
    for len in [2, 148] {
        let (mut pair, data) = (Pair::new(1), pattern(len, 1));
        pair.a.receive(1);
        let (active, passive) = requested(&mut pair, &PLAIN);
        pair.b.reject(passive, &data).unwrap();
        pair.run(ms(1));
        assert_eq!(pair.a.failure(active), Status::ConnectionRefused);
        let info = pair.a.endpoint(active).unwrap();
        assert_eq!(info.reject_reason(), Some(RejectReason::CONSUMER));
        assert_eq!(info.private_data(), padded(&data, 148));
        assert_eq!(pair.a.statuses(), [Status::Flushed]);
    }
}

#[test]
fn a_connect_that_waits_finds_a_late_listener_or_is_refused_after_its_retries() {
    let (mut pair, waiting) = (Pair::new(1), PLAIN.with_waits_for_listener(true));
    let (late, qp) = ((pair.b.ip, 7).into(), pair.a.another_qp());
    let endpoint = pair.a.dial(late, &waiting);
    let astray = pair.a.connect(qp, (pair.b.ip, 9), &waiting).unwrap();
    pair.run(ms(1250));
    assert_eq!([endpoint, astray].map(|it| pair.a.state(it)), [EndpointState::Connecting; 2]);
    let listener = pair.b.listen(late, 1).unwrap();
    pair.run(ms(300));
    assert!(pair.b.next_request(listener).unwrap().is_some());
    assert_eq!(pair.a.failure(astray), Status::ConnectionRefused);
}

#[test]
fn a_port_with_no_listener_refuses_as_does_one_whose_listener_goes() {
    let mut pair = Pair::new(1);
    let (listener, address) = pair.b.listening(1);
    let (waiting, qp) = (pair.a.dial(address, &PLAIN), pair.a.another_qp());
    let astray = pair.a.connect(qp, (address.ip(), 9), &PLAIN).unwrap();
    pair.run(ms(5));
    pair.b.destroy_listener(listener).unwrap();
    pair.run(ms(1));
    for endpoint in [astray, waiting] {
        assert_eq!(pair.a.failure(endpoint), Status::ConnectionRefused);
        assert_eq!(
            pair.a.endpoint(endpoint).unwrap().reject_reason(),
            Some(RejectReason::NO_LISTENER)
        );
    }
}

#[test]
fn an_address_that_nobody_has_is_unreachable() {
    let mut pair = Pair::new(1);
    let endpoint = pair.a.dial(([198, 18, 0, 77], 1).into(), &PLAIN);
    pair.run(ms(3000));
    assert_eq!(pair.a.failure(endpoint), Status::HostUnreachable);
}

#[test]
fn a_link_that_is_always_busy_fails_a_connect_in_the_usual_time() {
    let mut pair = Pair::connected();
    pair.fabric.set_faults(Faults::new().with_busy_links(1.0));
    let (qp, params) = (pair.a.another_qp(), PLAIN.with_cm_retries(1));
    let endpoint = pair.a.connect(qp, (pair.b.ip, 1), &params).unwrap();
    pair.a.send(b"x");
    pair.run(ms(8000));
    assert_eq!(pair.a.failure(endpoint), Status::Timeout);
    assert_eq!(pair.a.statuses(), [Status::RetryExceeded]);
}

#[test]
fn a_request_that_is_withdrawn_cannot_be_accepted() {
    let mut pair = Pair::new(1);
    let (active, passive) = requested(&mut pair, &PLAIN);
    pair.a.disconnect(active).unwrap();
    pair.run(ms(1));
    assert_eq!(pair.a.failure(active), Status::Cancelled);
    assert_eq!(status(pair.b.node.accept(passive, pair.b.qp, &PLAIN)), Status::ConnectionAborted);
    assert_eq!(pair.b.qp_state(), QpState::Init);
}

#[test]
fn a_slow_accept_outlasts_the_requesters_timeout() {
    let mut pair = Pair::new(1);
    let (active, passive) = requested(&mut pair, &PLAIN.with_cm_timeout(AckTimeout::new(10)));
    pair.run(ms(30_000));
    pair.b.node.accept(passive, pair.b.qp, &PLAIN).unwrap();
    pair.run(ms(1));
    assert_eq!(pair.a.state(active), EndpointState::Connected);
}

#[test]
fn a_receive_posted_before_accept_takes_the_first_message() {
    let mut pair = Pair::new(1);
    pair.b.receive(5);
    pair.connect(&PLAIN.with_rnr_retry(0));
    pair.a.send(b"first");
    pair.run(ms(1));
    assert_eq!(pair.b.arrived(), b"first");
}

#[test]
fn the_mtu_is_the_most_that_both_links_carry() {
    for (ours, theirs, mtu) in [
        (JUMBO, JUMBO, Mtu::B4096),
        (JUMBO, 1500, Mtu::B1024),
        (1500, JUMBO, Mtu::B1024),
        (JUMBO, 2143, Mtu::B1024),
        (JUMBO, 2144, Mtu::B2048),
        (JUMBO, 352, Mtu::B256),
    ] {
        let fabric = Fabric::new(1);
        let [a, b] = [ours, theirs].map(|link| Side::on(fabric.node_with(&CONFIG, link).unwrap()));
        let mut pair = Pair { fabric, a, b };
        let (active, passive) = pair.connect(&PLAIN);
        assert_eq!(
            (pair.a.endpoint(active).unwrap().mtu(), pair.b.endpoint(passive).unwrap().mtu()),
            (mtu, mtu)
        );
        let inbox = pair.b.exposed(&[0; 4097], bareverbs::Access::REMOTE_WRITE);
        for len in mtu.bytes() as usize - 1..=mtu.bytes() as usize + 1 {
            // No other packet has as many headers.
            let data = pair.a.buffer(&pattern(len, len as u64));
            pair.b.receive(0);
            pair.a.post(bareverbs::Request::write(data, inbox.remote()).with_immediate(1));
            pair.run(ms(1));
            assert_eq!(pair.a.arrived(), crate::support::contents(&inbox)[..len]);
        }
    }
}

#[test]
fn first_psns_are_random_and_qp_numbers_are_not_soon_reused() {
    let fabric = Fabric::new(1);
    let one_qp = bareverbs_roce::Config::new(CONFIG.capacity().with_qps(1));
    let [a, b] = [(); 2].map(|()| Side::on(fabric.node_with(&one_qp, JUMBO).unwrap()));
    let (mut pair, mut psns, mut qpns) = (Pair { fabric, a, b }, HashSet::new(), HashSet::new());
    for _ in 0..50 {
        let (active, passive) = pair.connect(&PLAIN);
        for (side, endpoint) in [(&mut pair.a, active), (&mut pair.b, passive)] {
            psns.insert(side.query_qp(side.qp).unwrap().send_psn().get() >> 8);
            qpns.insert(side.qpn(side.qp).unwrap());
            side.destroy_endpoint(endpoint).unwrap();
            side.node.destroy_qp(side.qp).unwrap();
            side.qp = side.another_qp();
        }
    }
    assert!(psns.len() > 95 && qpns.len() == 100, "{} PSNs, {} QPNs", psns.len(), qpns.len());
}

#[test]
fn a_request_beyond_the_backlog_gets_in_on_a_retry() {
    let mut pair = Pair::new(1);
    let ((listener, address), qp) = (pair.b.listening(1), pair.a.another_qp());
    pair.a.dial(address, &PLAIN);
    pair.a.connect(qp, address, &PLAIN).unwrap();
    for span in [ms(10), ms(1100)] {
        pair.run(span);
        assert!(pair.b.next_request(listener).unwrap().is_some());
        assert_eq!(pair.b.next_request(listener), Ok(None));
    }
    assert_eq!(pair.b.cm_counters().backlog_full, 1);
}

#[test]
fn dropping_a_device_tells_its_peer() {
    let mut pair = Pair::new(1);
    let (_, passive) = pair.connect(&PLAIN);
    let Pair { fabric, a, mut b } = pair;
    b.receive(1);
    drop(a);
    fabric.run_for([&mut b.node], ms(1));
    assert_eq!(
        (b.state(passive), b.statuses()),
        (EndpointState::Disconnected, vec![Status::Flushed])
    );
}

#[test]
fn connections_come_and_go_on_a_bad_fabric() {
    let faults = Faults::new().with_loss(0.1).with_duplication(0.3).with_reordering(0.3);
    for seed in 0..100 {
        let mut pair = Pair::new(seed);
        pair.fabric.set_faults(faults.with_corruption(0.02).with_busy_links(0.2));
        // One side ends it, then the other, then both at once.
        for (a_ends, b_ends) in [(true, false), (false, true), (true, true)] {
            let (active, passive) = pair.connect(&PLAIN);
            pair.assert_works();
            let mut ends = [(&mut pair.a, active, a_ends), (&mut pair.b, passive, b_ends)];
            for (side, endpoint, _) in ends.iter_mut().filter(|end| end.2) {
                side.disconnect(*endpoint).unwrap();
            }
            pair.settle();
            for (side, endpoint) in [(&mut pair.a, active), (&mut pair.b, passive)] {
                assert_eq!(
                    (side.state(endpoint), side.deadline()),
                    (EndpointState::Disconnected, None)
                );
                side.destroy_endpoint(endpoint).unwrap();
                side.modify(&QpAttr::to(QpState::Reset));
                side.modify(&QpAttr::init(Port::FIRST));
            }
        }
    }
}
