//! UC and UD on the wire, and what they do when packets are lost or have no way to go.

use std::net::IpAddr;

use bareverbs::{
    Access, Destination, Gid, Inline, Lid, Port, QpAttr, QpConfig, QpState, QpType, Qpn, Request,
    Status,
};
use bareverbs_shim::sim::Faults;

use crate::packet::*;
use crate::script::*;
use crate::support::*;

fn switch_to_uc(side: &mut Side, rtr: QpAttr, rts: QpAttr) {
    for change in [QpAttr::init(Port::FIRST), rtr, rts] {
        side.modify(&change.only_for(QpType::Uc));
    }
}

fn new_uc(side: &mut Side) -> Qpn {
    side.qp = side.node.create_qp(&QpConfig::new(QpType::Uc, side.pd, side.cq, SIZES)).unwrap();
    side.qpn(side.qp).unwrap()
}

fn uc_script() -> Script {
    let mut script = Script::neighbours(&CONFIG, JUMBO);
    new_uc(&mut script.side);
    let rtr = script.rtr();
    switch_to_uc(&mut script.side, rtr, Script::rts());
    script
}

pub(crate) fn ud_script() -> (Script, Destination) {
    let mut script = Script::neighbours(&CONFIG, JUMBO);
    script.side.switch_to_ud();
    let to = script.side.destination(script.link.ip(), Qpn::new(PEER_QPN));
    (script, to)
}

pub(crate) fn deth(qkey: u32, qpn: u32) -> Vec<u8> {
    [qkey, qpn].map(u32::to_be_bytes).concat()
}

#[test]
fn uc_packets_ask_for_no_answer_and_need_none() {
    let (mut script, bytes) = (uc_script(), pattern(2 * MTU + 1, 0));
    script.side.send(&bytes);
    script.side.post(Request::write(Inline(b"abc"), THERE).with_immediate(0x0102_0304));
    let frames = script.frames(10 * TIMEOUT);
    let expected = [
        packet(UC | SEND_FIRST, OUT).bytes(&bytes[..MTU]),
        packet(UC | SEND_MIDDLE, OUT + 1).bytes(&bytes[MTU..2 * MTU]),
        packet(UC | SEND_LAST, OUT + 2).bytes(&bytes[2 * MTU..]),
        packet(UC | WRITE_ONLY_IMMEDIATE, OUT + 3).reth(THERE, 3).bytes(b"\x01\x02\x03\x04abc"),
    ];
    assert_eq!(frames.iter().map(|frame| Packet::parse(frame)).collect::<Vec<_>>(), expected);
    assert!(!frames.iter().any(|frame| asks_for_ack(frame)));
    assert_eq!(script.side.statuses(), [Status::Success; 2]);
}

#[test]
fn a_uc_message_with_a_gap_is_dropped_and_its_receive_takes_the_next() {
    let mut script = uc_script();
    script.side.receive(4 * MTU);
    let full = |opcode, psn| packet(UC | opcode, psn).bytes(&[7; MTU]);
    let broken = [full(SEND_FIRST, IN), full(SEND_MIDDLE, IN + 2), full(SEND_LAST, IN + 3)];
    let unfinished = [full(SEND_FIRST, IN + 4), packet(UC | SEND_ONLY, IN + 90).bytes(b"whole")];
    assert_eq!(script.say(broken.into_iter().chain(unfinished)), []);
    assert_eq!(script.side.arrived(), b"whole");
    assert_eq!(script.side.counters().dropped.out_of_sequence, 2);
}

#[test]
fn no_packet_fails_a_uc_qp() {
    let mut script = uc_script();
    let memory = script.side.exposed(&[0; 8], Access::REMOTE_WRITE);
    script.side.receive(4);
    let answers = script.say([
        packet(UC | WRITE_ONLY, IN).reth(memory.remote().offset(1), 8).bytes(&[1; 8]),
        packet(UC | SEND_FIRST, IN + 1).bytes(b"short"),
        packet(UC | SEND_ONLY, IN + 2).bytes(b"too long"),
        packet(SEND_ONLY, IN + 3).bytes(b"rc"),
        packet(UC | READ, IN + 4).reth(memory.remote(), 8),
    ]);
    let dropped = script.side.counters().dropped;
    assert_eq!((dropped.violation, dropped.too_long, dropped.bad_opcode), (2, 1, 2));
    assert_eq!((answers, contents(&memory)), (vec![], vec![0; 8]));
    assert_eq!((script.side.qp_state(), script.side.statuses()), (QpState::Rts, vec![]));
}

#[test]
fn under_loss_every_uc_message_that_arrives_is_whole() {
    let mut pair = Pair::new(3);
    let qpns = [new_uc(&mut pair.a), new_uc(&mut pair.b)];
    let rtrs = [(&pair.a, pair.b.ip, qpns[1]), (&pair.b, pair.a.ip, qpns[0])]
        .map(|(side, peer, qpn)| side.towards(peer, qpn, bareverbs::Mtu::B256, OUT));
    switch_to_uc(&mut pair.a, rtrs[0], Script::rts());
    switch_to_uc(&mut pair.b, rtrs[1], Script::rts());
    pair.fabric.set_faults(Faults::new().with_loss(0.1).with_reordering(0.05));
    for salt in 0..60 {
        pair.b.receive(1000);
        let message = pair.a.buffer(&pattern(1000, salt.into()));
        pair.a.post(Request::send(message).with_immediate(salt));
    }
    pair.settle();
    assert_eq!(pair.a.statuses(), [Status::Success; 60]);
    let arrived = pair.b.completions();
    assert!((5..55).contains(&arrived.len()), "{} arrived", arrived.len());
    for mut done in arrived {
        assert_eq!(*done.take_buffer().unwrap(), pattern(1000, done.immediate().unwrap().into()));
    }
}

#[test]
fn a_datagram_carries_its_qkey_and_its_senders_number() {
    let (mut script, to) = ud_script();
    let ours = script.side.qpn(script.side.qp).unwrap().get();
    let psn = script.side.query_qp(script.side.qp).unwrap().send_psn().get();
    script.side.post(Request::send_to(Inline(b"one"), to));
    script.side.post(Request::send_to((), to).with_immediate(0x0102_0304));
    let header = deth(QKEY.get(), ours);
    let expected = [
        packet(DATAGRAM, psn).bytes(&header).bytes(b"one"),
        packet(DATAGRAM_IMMEDIATE, psn + 1).bytes(&header).bytes(&[1, 2, 3, 4]),
    ];
    assert_eq!(script.hear(), expected);
}

#[test]
fn a_received_datagram_follows_20_zeros_and_its_ip_header() {
    let (mut script, _) = ud_script();
    script.side.receive(64);
    let frame = script.frame(&packet(DATAGRAM, 5).bytes(&deth(QKEY.get(), PEER_QPN)).bytes(b"odd"));
    script.inject(&frame);
    assert_eq!(script.hear(), []);
    assert_eq!(script.side.arrived(), [&[0; 20], &frame[IP..UDP], b"odd"].concat());
}

#[test]
fn a_datagram_for_a_silent_neighbour_is_lost_and_those_behind_it_go() {
    let (mut script, to) = ud_script();
    let nobody = script.side.destination([198, 18, 9, 9].into(), Qpn::new(2));
    script.side.post(Request::send_to((), nobody));
    script.side.post(Request::send_to((), to));
    let frames = script.frames(ms(5000));
    assert_eq!(frames.iter().filter(|frame| is_roce(frame)).count(), 1);
    assert_eq!(
        (script.side.statuses(), script.side.counters().unsent),
        (vec![Status::Success; 2], 1)
    );
}

/// Has `send` post a message each second, for a script that changes its MAC address unannounced.
/// `between` runs after each.
fn follows_its_peer(mut script: Script, send: impl Fn(&mut Side), between: fn(&mut Script)) {
    let (old, question) = (script.peer.mac, arp_request(script.node, script.peer.ip));
    let new = script.fabric.link(JUMBO);
    let moved = Station { mac: station(&new).mac, ..script.peer };
    send(&mut script.side);
    assert_eq!(script.frames(ms(1000))[0][..6], old);

    (script.link, script.peer) = (new, moved);
    let mut heard = Vec::new();
    for _ in 0..12 {
        send(&mut script.side);
        let frames = script.frames(MOMENT);
        if frames.contains(&question) {
            script.inject(&arp_reply(moved, script.node));
        }
        heard.push((frames.contains(&question), frames.iter().any(|frame| is_roce(frame))));
        between(&mut script);
        assert_eq!(script.frames(ms(1000)), [[0; 0]; 0]);
    }
    let seconds = |was: fn(&(bool, bool)) -> bool| {
        (1..).zip(&heard).filter(|(_, it)| was(it)).map(|(second, _)| second).collect::<Vec<_>>()
    };
    assert_eq!(seconds(|&(asked, _)| asked), [6, 12]);
    assert_eq!(seconds(|&(_, arrived)| arrived), Vec::from_iter(7..=12));
    assert_eq!(script.side.statuses(), [Status::Success; 13]);
    assert_eq!((script.frames(ms(60_000)), script.side.deadline()), (vec![], None));
}

/// Fills the node's table of neighbours with others.
fn crowd(script: &mut Script) {
    for host in 100..120 {
        let stranger = Station { mac: [2, 0, 0, 0, 9, host], ip: [198, 18, 9, host] };
        script.inject(&arp_request(stranger, script.node.ip));
        script.frames(MOMENT);
    }
}

#[test]
fn a_uc_qp_and_an_address_handle_find_a_peer_that_has_moved() {
    for between in [|_: &mut Script| {}, crowd] {
        follows_its_peer(uc_script(), |side| side.send(b"x"), between);
        let (script, to) = ud_script();
        follows_its_peer(script, |side| side.post(Request::send_to((), to)), between);
    }
}

/// Runs for a second, in which `stations` answer for themselves. Gives the datagrams that came.
fn answer_for(script: &mut Script, stations: &[Station]) -> usize {
    let mut datagrams = 0;
    for span in [MOMENT; 100].into_iter().chain([ms(1000)]) {
        for frame in script.frames(span) {
            datagrams += usize::from(is_roce(&frame) && frame[..6] == script.peer.mac);
            if let Some(&asked) =
                stations.iter().find(|it| frame == arp_request(script.node, it.ip))
            {
                script.inject(&arp_reply(asked, script.node));
            }
        }
    }
    datagrams
}

#[test]
fn more_address_handles_than_the_table_holds_all_find_their_peers() {
    let mut script = Script::neighbours(&CONFIG.with_neighbours(1), JUMBO);
    script.side.switch_to_ud();
    let old = [1, 2, 3].map(|host| Station { mac: [2, 0, 0, 0, 9, host], ip: [198, 18, 9, host] });
    let new = old.map(|station| Station { mac: script.peer.mac, ..station });
    let handles = old.map(|station| script.side.destination(station.ip.into(), Qpn::new(PEER_QPN)));
    let arrivals = [old, new, new, new, new, new, new, new].map(|stations| {
        handles.into_iter().for_each(|to| script.side.post(Request::send_to((), to)));
        let arrived = answer_for(&mut script, &stations);
        assert_eq!(script.side.statuses(), [Status::Success; 3]);
        arrived
    });
    assert_eq!(arrivals, [0, 0, 0, 0, 0, 0, 0, 3]);
}

#[test]
fn a_review_that_nobody_answers_holds_nothing_up() {
    let (mut script, to) = ud_script();
    for _ in 0..20 {
        script.side.post(Request::send_to((), to));
        assert_eq!(script.frames(MOMENT).iter().filter(|frame| is_roce(frame)).count(), 1);
        assert_eq!(script.side.statuses(), [Status::Success]);
        crowd(&mut script);
        script.frames(ms(1000));
    }
    script.frames(ms(10_000));
    assert_eq!(script.side.deadline(), None);
}

#[test]
fn with_no_carrier_a_datagram_is_lost_at_once() {
    let (mut script, to) = ud_script();
    script.side.set_carrier(false);
    script.side.post(Request::send_to((), to));
    assert_eq!(script.hear(), []);
    assert_eq!((script.side.statuses(), script.side.counters().unsent), (vec![Status::Success], 1));
}

#[test]
fn a_datagram_whose_handle_is_destroyed_first_fails_only_the_send_queue() {
    let (mut script, to) = ud_script();
    let nobody = script.side.destination([198, 18, 9, 9].into(), Qpn::new(2));
    script.side.post(Request::send_to((), nobody));
    script.frames(MOMENT);
    script.side.destroy_ah(nobody.ah()).unwrap();
    assert_eq!(script.hear(), []);
    assert_eq!(script.side.statuses(), [Status::LocalOperationError]);
    assert_eq!(script.side.qp_state(), QpState::Sqe);
    script.side.modify(&QpAttr::to(QpState::Rts));
    script.side.post(Request::send_to((), to));
    assert_eq!(script.hear().len(), 1);
}

#[test]
fn attaching_and_detaching_tell_the_switches() {
    let (mut script, _) = ud_script();
    let (qp, group) = (script.side.qp, Gid::from(IpAddr::from([239, 1, 2, 3])));
    // IGMP, behind a router alert: a version 3 report with one record, of this type and group.
    let assert_reports = |script: &mut Script, record_type: u8| {
        let frames = script.frames(ms(5000));
        assert!(frames.len() >= 2, "a report may be lost, so it is repeated");
        for frame in frames {
            assert_eq!((frame[IP + 9], frame[IP + 24], frame[IP + 32]), (2, 0x22, record_type));
            assert_eq!(frame[IP + 36..][..4], [239, 1, 2, 3]);
        }
    };
    script.side.attach_multicast(qp, group, Lid::new(0)).unwrap();
    assert_reports(&mut script, 4);
    script.side.set_carrier(false);
    script.frames(MOMENT);
    script.side.set_carrier(true);
    assert!(
        !script.frames(ms(5000)).is_empty(),
        "a switch forgets the groups of a port that falls"
    );
    script.side.detach_multicast(qp, group, Lid::new(0)).unwrap();
    assert_reports(&mut script, 3);
}
