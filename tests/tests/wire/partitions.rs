//! P_Keys.

use bareverbs::{EventKind, Inline, Mtu, Pkey, Port, PortChange, QpAttr, QpState, Request, Status};
use bareverbs_shim::sim::Fabric;

use crate::packet::BTH;
use crate::script::Script;
use crate::support::*;

const PORT: Port = Port::FIRST;

/// Two nodes whose second P_Keys are these.
fn pair_with(pkeys: [u16; 2]) -> Pair {
    let fabric = Fabric::new(1);
    let [a, b] = pkeys.map(|pkey| {
        let mut side = Side::on(fabric.node_with(&CONFIG.with_pkeys(2), JUMBO).unwrap());
        side.view().set_pkey(PORT, 1, Pkey::new(pkey)).unwrap();
        side
    });
    Pair { fabric, a, b }
}

/// Connects two QPs that have their ports' second P_Keys.
fn connect(pair: &mut Pair) {
    let Pair { a, b, .. } = pair;
    let ends = [(b.ip, b.qpn(b.qp).unwrap()), (a.ip, a.qpn(a.qp).unwrap())];
    for (side, (peer, qpn)) in [a, b].into_iter().zip(ends) {
        side.modify(&side.towards(peer, qpn, Mtu::B256, crate::script::OUT).with_pkey_index(1));
        side.modify(&Script::rts().with_retry_count(2));
    }
}

#[test]
fn qps_talk_only_within_a_partition_and_with_a_full_member() {
    let cases = [
        (0x8005, 0x8005, true),
        (5, 0x8005, true),
        (5, 5, false),
        (0x8005, 0x8006, false),
        (0x8000, 0x8000, false),
    ];
    for (ours, theirs, may_talk) in cases {
        let mut pair = pair_with([ours, theirs]);
        connect(&mut pair);
        pair.b.receive(2);
        pair.a.send(b"hi");
        pair.settle();
        let (status, refused) =
            if may_talk { (Status::Success, 0) } else { (Status::RetryExceeded, 3) };
        assert_eq!(pair.a.statuses(), [status], "{ours:#x} to {theirs:#x}");
        assert_eq!(pair.b.query_port(PORT).unwrap().bad_pkey_count(), refused);
        assert_eq!(
            (pair.b.counters().dropped.bad_pkey, pair.b.qp_state()),
            (refused.into(), QpState::Rts)
        );
        pair.b.modify_port(PORT, &PortChange::ZERO.with_bad_pkey_count_reset(true)).unwrap();
        assert_eq!(pair.b.query_port(PORT).unwrap().bad_pkey_count(), 0);
    }
}

#[test]
fn a_new_entry_raises_an_event_and_applies_to_running_qps() {
    let mut pair = pair_with([0x8005, 0x8006]);
    connect(&mut pair);
    pair.settle();
    pair.a.events();
    assert_eq!(status(pair.a.view().set_pkey(PORT, 2, Pkey::DEFAULT)), Status::InvalidParameter);
    pair.a.view().set_pkey(PORT, 1, Pkey::new(6)).unwrap();
    pair.assert_works();
    assert_eq!(pair.a.events(), [EventKind::PkeyChange(PORT)]);
    assert_eq!(pair.a.query_pkey(PORT, 1), Ok(Pkey::new(6)));
}

#[test]
fn a_datagram_goes_under_the_pkey_that_it_names() {
    let mut pair = pair_with([0x8005, 0x8005]);
    let Pair { a, b, .. } = &mut pair;
    a.switch_to_ud();
    b.switch_to_ud();
    b.modify(&QpAttr::to(QpState::Sqd));
    b.modify(&QpAttr::ZERO.with_pkey_index(1));
    b.receive(64);
    let to = a.destination(b.ip, b.qpn(b.qp).unwrap());
    a.post(Request::send_to(Inline(b"default"), to));
    a.post(Request::send_to(Inline(b"five"), to.with_pkey_index(1)));
    let frames = pair.tap();
    pair.settle();
    let sent = frames.try_iter().filter(|frame| crate::packet::is_roce(frame));
    assert_eq!(
        sent.map(|frame| [frame[BTH + 2], frame[BTH + 3]]).collect::<Vec<_>>(),
        [[0xff; 2], [0x80, 5]]
    );
    let done = pair.b.completion();
    assert_eq!((done.byte_len(), done.sender().unwrap().pkey_index), (44, 1));
    assert_eq!(pair.b.query_port(PORT).unwrap().bad_pkey_count(), 1);
}
