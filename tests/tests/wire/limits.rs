//! A full table, a bad handle, a wrong state and a bad attribute each give their own error, and
//! leave a live connection working.

use bareverbs::{
    Access, AckTimeout, AddressVector, Arena, Capacity, ConnectParams, Cq, Endpoint, Error, Inline,
    Listener, Mtu, Pd, Port, Psn, Qp, QpAttr, QpConfig, QpSizes, QpState, QpType, Qpn, Refused,
    Request, RnrDelay, Status,
};
use bareverbs_roce::Config;
use bareverbs_shim::sim::{Fabric, Node};

use crate::script::THERE;
use crate::support::{CONFIG, JUMBO, Pair, SIZES, Side, fault, ms, status};

const PLAIN: ConnectParams<'_> = ConnectParams::new();
const INVALID: Status = Status::InvalidParameter;

/// A connected pair whose A has this capacity and link.
fn pair_with(capacity: Capacity, link_mtu: usize) -> Pair {
    let fabric = Fabric::new(1);
    let a = Side::on(fabric.node_with(&Config::new(capacity), link_mtu).unwrap());
    let mut pair = Pair { a, b: Side::new(&fabric), fabric };
    pair.connect(&PLAIN);
    pair
}

/// Checks that `create` works `room` times, and once more after each `destroy`.
#[track_caller]
fn assert_fills<T: std::fmt::Debug>(
    (capacity, room, limit): (Capacity, usize, &str),
    create: impl Fn(&mut Side) -> Result<T, Error>,
    destroy: impl Fn(&mut Side, T),
) {
    let mut pair = pair_with(capacity, JUMBO);
    let mut made: Vec<_> = (0..room).map(|_| create(&mut pair.a).unwrap()).collect();
    for _ in 0..3 {
        let (status, subject) = fault(create(&mut pair.a));
        assert!(
            status == Status::InsufficientResources && subject.contains(limit),
            "{status}: {subject}"
        );
        destroy(&mut pair.a, made.remove(0));
        made.push(create(&mut pair.a).unwrap());
    }
    destroy(&mut pair.a, made.remove(0));
    pair.assert_works();
}

#[test]
fn each_full_table_names_its_limit_and_has_room_again_after_a_destroy() {
    let host = Capacity::host();
    assert_fills(
        (host.with_pds(3), 2, "pds"),
        |a| a.create_pd(),
        |a, pd| a.destroy_pd(pd).unwrap(),
    );
    assert_fills(
        (host.with_cqs(3), 2, "cqs"),
        |a| a.create_cq(1),
        |a, cq| a.destroy_cq(cq).unwrap(),
    );
    assert_fills(
        (host.with_qps(3), 2, "qps"),
        |a| a.node.create_qp(&QpConfig::rc(a.pd, a.cq, SIZES)),
        |a, qp| a.destroy_qp(qp).unwrap(),
    );
    assert_fills(
        (host.with_regions(3), 3, "regions"),
        |a| a.node.allocate(a.pd, 1),
        |_, buffer| drop(buffer),
    );
    assert_fills(
        (host.with_listeners(3), 3, "listeners"),
        |a| a.node.listen((a.ip, 0), 1),
        |a, listener| a.destroy_listener(listener).unwrap(),
    );
    assert_fills(
        (host.with_endpoints(3), 2, "endpoints"),
        |a| {
            let qp = a.another_qp();
            a.connect(qp, ([198, 18, 0, 77], 1), &PLAIN)
        },
        |a, endpoint| a.destroy_endpoint(endpoint).unwrap(),
    );
}

#[test]
fn a_full_queue_too_many_segments_and_too_much_inline_data_are_three_errors() {
    let fabric = Fabric::new(1);
    let sizes = QpSizes::new(1, 1).with_segments(2).with_max_inline(4);
    let mut pair =
        Pair { a: Side::sized(fabric.node().unwrap(), 4, sizes), b: Side::new(&fabric), fabric };
    pair.connect(&PLAIN);
    let (qp, three) = (pair.a.qp, [(); 3].map(|()| pair.a.blank(1)));
    let refused = pair.a.post_send(qp, Request::send(three)).unwrap_err();
    let many = refused.error();
    let many_to_fill = pair.a.post_recv(qp, refused.into_inner(), 0).unwrap_err().discard();
    let long = pair.a.post_send(qp, Request::send(Inline(b"12345"))).unwrap_err().discard();
    pair.a.post(Request::write((), THERE));
    let full = pair.a.post_send(qp, Request::send(())).unwrap_err().discard();
    assert_eq!(
        [many, many_to_fill, long, full].map(|error| (
            error.status(),
            error.subject(),
            error.is_retryable()
        )),
        [
            (Status::DataOverrun, "send_segments", false),
            (Status::DataOverrun, "recv_segments", false),
            (Status::BufferOverflow, "max_inline", false),
            (Status::NoMoreEntries, "send_depth", true),
        ]
    );
    pair.run(ms(1));
    assert_eq!(pair.a.statuses(), [Status::Success]);
    pair.assert_works();
}

struct Handles(Pd, Cq, Qp, Listener, Endpoint);

fn handles(side: &mut Side) -> Handles {
    let qp = side.another_qp();
    let endpoint = side.connect(qp, ([198, 18, 0, 77], 1), &PLAIN).unwrap();
    Handles(
        side.create_pd().unwrap(),
        side.create_cq(1).unwrap(),
        qp,
        side.listening(1).0,
        endpoint,
    )
}

#[track_caller]
fn assert_all_invalid(side: &mut Side, &Handles(pd, cq, qp, listener, endpoint): &Handles) {
    let (good, ip) = (QpConfig::rc(side.pd, side.cq, SIZES), side.ip);
    let spare = side.another_qp();
    let statuses = [
        status(side.allocate(pd, 1)),
        status(side.register_frozen(pd, b"x", Access::empty())),
        status(side.create_qp(&good.with_pd(pd))),
        status(side.create_qp(&good.with_send_cq(cq))),
        status(side.create_qp(&good.with_recv_cq(cq))),
        status(side.poll_cq(cq)),
        status(side.raw().poll_cq(cq, &mut [])),
        status(side.qpn(qp)),
        status(side.query_qp(qp)),
        status(side.modify_qp(qp, &QpAttr::to(QpState::Error))),
        status(side.post_send(qp, Request::send(())).map_err(Refused::discard)),
        status(side.post_recv(qp, (), 0).map_err(Refused::discard)),
        status(side.batch(qp)),
        status(side.connect(qp, (ip, 1), &PLAIN)),
        status(side.listener_address(listener)),
        status(side.next_request(listener)),
        status(side.endpoint(endpoint)),
        status(side.accept(endpoint, spare, &PLAIN)),
        status(side.reject(endpoint, &[])),
        status(side.disconnect(endpoint)),
        status(side.destroy_endpoint(endpoint)),
        status(side.destroy_listener(listener)),
        status(side.destroy_qp(qp)),
        status(side.destroy_cq(cq)),
        status(side.destroy_pd(pd)),
    ];
    assert_eq!(statuses, [Status::InvalidHandle; 25]);
    side.destroy_qp(spare).unwrap();
}

#[test]
fn a_stale_handle_stays_invalid_when_its_slot_is_used_again() {
    let tight = Capacity::host().with_pds(2).with_cqs(2).with_qps(3).with_listeners(1);
    let mut pair = pair_with(tight.with_endpoints(2), JUMBO);
    let old = handles(&mut pair.a);
    pair.a.destroy_endpoint(old.4).unwrap();
    pair.a.destroy_listener(old.3).unwrap();
    pair.a.destroy_qp(old.2).unwrap();
    pair.a.destroy_cq(old.1).unwrap();
    pair.a.destroy_pd(old.0).unwrap();
    assert_all_invalid(&mut pair.a, &old);
    let new = handles(&mut pair.a);
    assert_eq!((new.0.index(), new.4.index()), (old.0.index(), old.4.index()));
    assert_all_invalid(&mut pair.a, &old);
    pair.assert_works();
}

#[test]
fn a_handle_or_token_of_another_device_is_invalid() {
    let mut pair = Pair::connected();
    let (_ours, theirs) = (handles(&mut pair.a), handles(&mut pair.b));
    assert_all_invalid(&mut pair.a, &theirs);
    let (qp, _twin, buffer) = (pair.a.qp, pair.a.blank(1), pair.b.blank(1));
    let refused = pair.a.post_send(qp, Request::send(buffer)).unwrap_err();
    assert_eq!(refused.error().status(), Status::InvalidParameterMix);
    let refused = pair.a.expose(refused.into_inner(), Access::REMOTE).unwrap_err();
    assert_eq!(refused.error().status(), Status::InvalidHandle);
    let refused = pair.a.deregister(refused.into_inner()).unwrap_err();
    assert_eq!(refused.error().status(), Status::InvalidHandle);
    pair.assert_works();
}

#[test]
fn what_is_in_use_is_busy() {
    let mut pair = Pair::connected();
    let Side { node, pd, cq, qp, .. } = &mut pair.a;
    let refusals = [node.destroy_qp(*qp), node.destroy_cq(*cq), node.destroy_pd(*pd)];
    assert_eq!(refusals.map(status), [Status::Busy; 3]);
    assert_eq!(status(node.connect(*qp, (pair.b.ip, 1), &PLAIN)), Status::ConnectionActive);
    let (_, address) = pair.a.listening(1);
    assert_eq!(status(pair.a.listen(address, 1)), Status::AddressInUse);
    pair.assert_works();
}

#[test]
fn each_qp_state_takes_only_its_own_verbs() {
    let mut pair = Pair::connected();
    let qp = pair.a.another_qp();
    let rtr = pair.a.towards(pair.b.ip, Qpn::new(9), Mtu::B256, 0);
    let steps = [QpAttr::init(Port::FIRST), rtr, QpAttr::ready_to_send(Psn::new(0))];
    for (reached, step) in steps.iter().enumerate() {
        let sent = pair.a.post_send(qp, Request::send(())).map_err(Refused::discard);
        assert_eq!(status(sent), Status::InvalidState);
        let received = pair.a.post_recv(qp, (), 0).map_err(|refused| refused.error().status());
        assert_eq!(received, if reached == 0 { Err(Status::InvalidState) } else { Ok(()) });
        for later in steps[reached + 1..].iter().chain([&QpAttr::to(QpState::Sqd)]) {
            assert_eq!(status(pair.a.modify_qp(qp, later)), Status::InvalidState);
        }
        pair.a.modify_qp(qp, step).unwrap();
    }
    assert_eq!(status(pair.a.node.connect(qp, (pair.b.ip, 1), &PLAIN)), Status::InvalidState);
    pair.a.modify_qp(qp, &QpAttr::to(QpState::Error)).unwrap();
    steps
        .iter()
        .for_each(|step| assert_eq!(status(pair.a.modify_qp(qp, step)), Status::InvalidState));
    assert_eq!(pair.a.statuses(), [Status::Flushed; 2]);
    pair.assert_works();
}

#[test]
fn a_bad_qp_attribute_is_named_and_changes_nothing() {
    let mut pair = pair_with(Capacity::host().with_reads(4), 1500);
    let (qp, ours, theirs) = (pair.a.another_qp(), pair.a.ip, pair.b.ip);
    let (init, rts) = (QpAttr::init(Port::FIRST), QpAttr::ready_to_send(Psn::new(0)));
    let rtr = pair.a.towards(theirs, Qpn::new(9), Mtu::B1024, 0);
    let path = |from: std::net::IpAddr, to: std::net::IpAddr| {
        rtr.with_path(AddressVector::new(Port::FIRST, from.into(), to.into()))
    };
    let of_init = [
        (init.with_port(Port::new(2)), INVALID, "port"),
        (init.with_pkey_index(1), INVALID, "pkey_index"),
        (init.with_access(Access::from_bits_retain(1 << 20)), INVALID, "access"),
        (QpAttr::to(QpState::Init), Status::InvalidParameterMix, "access"),
    ];
    let of_rtr = [
        (rtr.with_path_mtu(Mtu::B2048), INVALID, "path_mtu"),
        (rtr.with_responder_resources(5), INVALID, "responder_resources"),
        (rtr.with_rnr_delay(RnrDelay::new(32)), INVALID, "rnr_delay"),
        (rtr.with_destination_qpn(Qpn::new(1 << 24)), INVALID, "destination_qpn"),
        (rtr.with_path(rtr.path().with_global(false)), INVALID, "global"),
        (path(theirs, theirs), Status::InvalidAddress, "source"),
        (path(ours, [224, 0, 0, 1].into()), INVALID, "destination"),
        (path(ours, [0xfe80, 0, 0, 0, 0, 0, 0, 1].into()), INVALID, "IP versions"),
        (rtr.with_alternate_path(rtr.path().with_port(Port::new(2))), INVALID, "port"),
    ];
    let of_rts = [
        (rts.with_retry_count(8), INVALID, "retry_count"),
        (rts.with_rnr_retry(8), INVALID, "rnr_retry"),
        (rts.with_ack_timeout(AckTimeout::new(32)), INVALID, "ack_timeout"),
        (rts.with_initiator_depth(5), INVALID, "initiator_depth"),
        (rts.with_path_mtu(Mtu::B256), Status::InvalidParameterMix, "path_mtu"),
    ];
    for (good, bad) in [(init, &of_init[..]), (rtr, &of_rtr), (rts, &of_rts)] {
        let before = pair.a.query_qp(qp);
        for (change, expected, name) in bad {
            let (status, subject) = fault(pair.a.modify_qp(qp, change));
            assert!(
                status == *expected && subject.contains(name),
                "{name} gave {status}: {subject}"
            );
            assert_eq!(pair.a.query_qp(qp), before);
        }
        pair.a.modify_qp(qp, &good).unwrap();
    }
    pair.assert_works();
}

#[test]
fn a_bad_size_or_connection_parameter_is_named() {
    let mut pair = Pair::connected();
    let (a, peer) = (&mut pair.a, std::net::SocketAddr::new(pair.b.ip, 1));
    let (good, qp) = (QpConfig::rc(a.pd, a.cq, SIZES), a.another_qp());
    for (sizes, name) in [
        (SIZES.with_send_depth(16_385), "send_depth"),
        (SIZES.with_recv_depth(u32::MAX), "recv_depth"),
        (SIZES.with_send_segments(33), "send_segments"),
        (SIZES.with_recv_segments(33), "recv_segments"),
        (SIZES.with_max_inline(1025), "max_inline"),
    ] {
        assert_eq!(fault(a.create_qp(&good.with_sizes(sizes))), (INVALID, name));
    }
    assert_eq!(fault(a.create_qp(&good.with_qp_type(QpType::Unknown))), (INVALID, "qp_type"));
    assert_eq!([0, 65_537].map(|depth| fault(a.create_cq(depth))), [(INVALID, "depth"); 2]);
    for (params, name) in [
        (PLAIN.with_retry_count(8), "retry_count"),
        (PLAIN.with_rnr_retry(8), "rnr_retry"),
        (PLAIN.with_cm_retries(16), "cm_retries"),
        (PLAIN.with_cm_timeout(AckTimeout::NEVER), "cm_timeout"),
    ] {
        assert_eq!(fault(a.connect(qp, peer, &params)), (INVALID, name));
    }
    for peer in [([0; 4], 1), ([224, 0, 0, 1], 1), ([255; 4], 1), ([198, 18, 0, 2], 0)] {
        assert_eq!(fault(a.connect(qp, peer, &PLAIN)), (INVALID, "peer"));
    }
    assert_eq!(status(a.listen(peer, 1)), Status::InvalidAddress);
    assert_eq!(a.query_qp(qp).unwrap().state(), QpState::Reset);
    pair.assert_works();
}

#[test]
fn a_bad_setting_is_named_when_the_adapter_opens() {
    let (fabric, small) = (Fabric::new(1), Capacity::new());
    let open = |config: Config| -> Result<Node, Error> { fabric.node_with(&config, JUMBO) };
    for (config, name) in [
        (CONFIG.with_window(0), "window"),
        (CONFIG.with_window(65_537), "window"),
        (CONFIG.with_neighbours(0), "neighbours"),
        (CONFIG.with_ports(33), "ports"),
        (CONFIG.with_pkeys(0), "pkeys"),
        (CONFIG.with_name(&"n".repeat(65)), "name"),
        (Config::new(small.with_qps((1 << 20) + 1)), "qps"),
        (Config::new(small.with_segments(33)), "segments"),
        (Config::new(small.with_reads(256)), "reads"),
    ] {
        assert_eq!(fault(open(config)), (INVALID, name));
    }
    assert_eq!(status(fabric.node_with(&CONFIG, 351)), INVALID);
    let nobody = bareverbs_roce::open(
        fabric.link(1500),
        std::net::Ipv4Addr::UNSPECIFIED,
        [0; 16],
        &CONFIG,
        Arena::heap(),
    );
    assert_eq!(status(nobody), INVALID);
}
