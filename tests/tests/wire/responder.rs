//! A scripted peer makes requests, and the node answers.

use bareverbs::{Access, EventKind, Opcode, QpAttr, QpState, RemoteAddr, Rkey, Status};

use crate::packet::*;
use crate::script::{IN, MTU, OUT, Script};
use crate::support::{BLANK, CONFIG, JUMBO, contents, pattern};

/// The syndrome with the script's RNR delay.
const NOT_READY: u8 = RNR | 14;

fn send(psn: u32) -> Packet {
    packet(SEND_ONLY, psn).bytes(b"x")
}

#[test]
fn frames_from_linux_pass_the_scripts_own_checks() {
    let capture = include_bytes!("../../../hal/roce/captures/rping.pcap");
    let mut reader = pcap_file::pcap::PcapReader::new(&capture[..]).unwrap();
    let mut opcodes = Vec::new();
    while let Some(record) = reader.next_packet() {
        let frame = record.unwrap().data;
        opcodes.extend(is_roce(&frame).then(|| Packet::parse(&frame).opcode));
    }
    assert!([DATAGRAM, SEND_ONLY, READ, ACKNOWLEDGE].iter().all(|code| opcodes.contains(code)));
}

#[test]
fn a_padded_message_arrives_without_its_pad_at_every_length() {
    let mut script = Script::connected();
    for (len, psn) in (0..=9).zip(IN..) {
        script.side.receive(12);
        script.say([packet(SEND_ONLY, psn).bytes(&pattern(len, 1))]);
        let mut done = script.side.completion();
        assert_eq!(done.byte_len(), len);
        assert_eq!(*done.take_buffer().unwrap(), [pattern(len, 1), vec![BLANK; 12 - len]].concat());
    }
}

#[test]
fn the_icrc_covers_the_ip_id_the_flags_and_the_pad() {
    let mut script = Script::connected();
    let frame = script.frame(&send(IN));
    for (count, (at, bit)) in (1..).zip([(IP + 5, 1), (IP + 6, 0x40), (BODY + 3, 1)]) {
        let mut changed = frame.clone();
        changed[at] ^= bit;
        fix_ip_checksum(&mut changed);
        script.inject(&changed);
        assert_eq!((script.hear(), script.side.counters().dropped.bad_icrc), (vec![], count));
    }
    // Linux's id changes from one packet to the next.
    script.side.receive(1);
    script.inject(&edited(&frame, |frame| frame[IP + 5] = 77));
    assert_eq!(script.hear(), [answer(ACK, IN, 1)]);
}

#[test]
fn what_a_router_or_a_mac_may_change_is_outside_the_icrc() {
    let mut script = Script::connected();
    let mut frame = script.frame(&send(IN));
    (frame[IP + 1], frame[IP + 8], frame[UDP + 7], frame[BTH + 4]) = (0x03, 9, 0x55, 0xc0);
    fix_ip_checksum(&mut frame);
    frame.extend([0x5a; 7]);
    script.side.receive(1);
    script.inject(&frame);
    assert_eq!(
        (script.hear(), script.side.arrived()),
        (vec![cnp(), answer(ACK, IN, 1)], b"x".into())
    );
}

#[test]
fn a_burst_gets_one_ack() {
    let mut script = Script::connected();
    (0..10).for_each(|_| script.side.receive(1));
    assert_eq!(script.say((IN..IN + 10).map(send)), [answer(ACK, IN + 9, 10)]);
    assert_eq!(script.side.statuses(), [Status::Success; 10]);
}

#[test]
fn a_packet_within_a_message_is_acknowledged_only_if_it_asks() {
    let mut script = Script::connected();
    script.side.receive(3 * MTU);
    assert_eq!(script.say([packet(SEND_FIRST, IN).bytes(&[0; MTU])]), []);
    let middle = script.frame(&packet(SEND_MIDDLE, IN + 1).bytes(&[0; MTU]));
    script.inject(&edited(&middle, |frame| frame[BTH + 8] |= 0x80));
    assert_eq!(script.hear(), [answer(ACK, IN + 1, 0)]);
}

#[test]
fn a_gap_gets_one_sequence_nak_until_it_is_filled() {
    let mut script = Script::connected();
    (0..4).for_each(|_| script.side.receive(1));
    assert_eq!(script.say([IN, IN + 2].map(send)), [answer(NAK_SEQUENCE, IN + 1, 1)]);
    assert_eq!(script.say([IN + 3, IN + (1 << 23)].map(send)), []);
    assert_eq!(script.side.counters().dropped.out_of_sequence, 3);
    assert_eq!(script.say([IN + 1, IN + 3].map(send)), [answer(NAK_SEQUENCE, IN + 2, 2)]);
    assert_eq!(script.side.statuses().len(), 2);
}

#[test]
fn a_duplicate_is_acknowledged_and_not_executed() {
    let mut script = Script::connected();
    let memory = script.side.exposed(b"....", Access::REMOTE);
    (0..2).for_each(|_| script.side.receive(1));
    let requests = [send(IN), packet(WRITE_ONLY, IN + 1).reth(memory.remote(), 4).bytes(b"peer")];
    assert_eq!(script.say(requests.clone()), [answer(ACK, IN + 1, 2)]);
    memory.write(0, b"mine").unwrap();
    for request in requests {
        assert_eq!(script.say([request]), [answer(ACK, IN + 1, 2)]);
    }
    assert_eq!((script.side.statuses().len(), contents(&memory)), (1, b"mine".into()));
    assert_eq!(script.side.counters().duplicates, 2);
}

#[test]
fn a_duplicate_atomic_gives_its_first_result() {
    let mut script = Script::connected();
    let word = script.side.exposed(&10u64.to_ne_bytes(), Access::REMOTE_ATOMIC);
    let requests = [
        packet(FETCH_ADD, IN).atomic(word.remote(), 5, 0),
        packet(COMPARE_SWAP, IN + 1).atomic(word.remote(), 99, 15),
        packet(COMPARE_SWAP, IN + 2).atomic(word.remote(), 1, 15),
    ];
    let found =
        |n, old: u64| packet(ATOMIC_ACKNOWLEDGE, IN + n).aeth(ACK, n + 1).bytes(&old.to_be_bytes());
    for _ in 0..2 {
        assert_eq!(script.say(requests.clone()), [found(0, 10), found(1, 15), found(2, 99)]);
        assert_eq!(contents(&word), 99u64.to_ne_bytes());
    }
}

#[test]
fn a_duplicate_atomic_that_is_forgotten_is_not_executed_again() {
    let mut script = Script::connected();
    let word = script.side.exposed(&[0; 8], Access::REMOTE_ATOMIC);
    let add = |psn| packet(FETCH_ADD, psn).atomic(word.remote(), 1, 0);
    (IN..IN + 5).for_each(|psn| assert_eq!(script.say([add(psn)]).len(), 1));
    assert_eq!((script.say([add(IN)]), script.side.counters().dropped.stale), (vec![], 1));
    assert_eq!(
        (contents(&word), script.side.qp_state()),
        (5u64.to_ne_bytes().into(), QpState::Rts)
    );
}

#[test]
fn a_read_is_answered_in_packets_of_the_mtu_and_again_from_any_of_them() {
    let (mut script, data) = (Script::connected(), pattern(2 * MTU + 1, 1));
    let memory = script.side.exposed(&data, Access::REMOTE_READ);
    let last = packet(RESPONSE_LAST, IN + 2).aeth(ACK, 1).bytes(&data[2 * MTU..]);
    let whole = [
        packet(RESPONSE_FIRST, IN).aeth(ACK, 1).bytes(&data[..MTU]),
        packet(RESPONSE_MIDDLE, IN + 1).bytes(&data[MTU..2 * MTU]),
        last.clone(),
    ];
    assert_eq!(script.say([packet(READ, IN).reth(memory.remote(), 513)]), whole);
    let rest = [packet(RESPONSE_FIRST, IN + 1).aeth(ACK, 1).bytes(&data[MTU..2 * MTU]), last];
    assert_eq!(script.say([packet(READ, IN + 1).reth(memory.remote().offset(256), 257)]), rest);
}

#[test]
fn a_read_that_is_asked_for_again_gives_only_the_bytes_that_its_key_opens() {
    let mut script = Script::connected();
    let memory = script.side.exposed(b"open", Access::REMOTE_READ);
    assert_eq!(script.say([packet(READ, IN).reth(memory.remote(), 4)]).len(), 1);
    assert_eq!(script.say([packet(READ, IN).reth(memory.remote(), 5)]), []);
    let at = memory.remote();
    script.side.revoke(memory).unwrap();
    assert_eq!(script.say([packet(READ, IN).reth(at, 4)]), []);
    assert_eq!((script.side.counters().dropped.stale, script.side.qp_state()), (2, QpState::Rts));
}

#[test]
fn a_duplicate_read_in_the_middle_of_a_write_disturbs_neither() {
    let (mut script, data) = (Script::connected(), pattern(2 * MTU + 5, 1));
    let source = script.side.exposed(b"read me", Access::REMOTE_READ);
    let sink = script.side.exposed(&vec![0; data.len()], Access::REMOTE_WRITE);
    let read = packet(READ, IN).reth(source.remote(), 7);
    let response = [packet(RESPONSE_ONLY, IN).aeth(ACK, 1).bytes(b"read me")];
    let first = packet(WRITE_FIRST, IN + 1).reth(sink.remote(), 517).bytes(&data[..MTU]);
    assert_eq!(script.say([read.clone(), first]), response);
    assert_eq!(script.say([read]), response);
    let rest = [
        packet(WRITE_MIDDLE, IN + 2).bytes(&data[MTU..2 * MTU]),
        packet(WRITE_LAST, IN + 3).bytes(&data[2 * MTU..]),
    ];
    assert_eq!((script.say(rest), contents(&sink)), (vec![answer(ACK, IN + 3, 2)], data));
}

#[test]
fn an_ack_never_overtakes_a_reads_response() {
    let mut script = Script::connected();
    let memory = script.side.exposed(&[7; 100 * MTU], Access::REMOTE_READ);
    script.side.receive(1);
    let answers = script.say([packet(READ, IN).reth(memory.remote(), 25_600), send(IN + 100)]);
    assert!(answers.iter().map(|packet| packet.psn).eq((IN..=IN + 100).map(|psn| psn & 0xff_ffff)));
    assert_eq!(answers[100], answer(ACK, IN + 100, 2));
}

#[test]
fn as_many_reads_are_taken_at_once_as_were_promised_and_no_more() {
    let mut script = Script::connected();
    let memory = script.side.exposed(b"r", Access::REMOTE_READ);
    let read = |psn| packet(READ, psn).reth(memory.remote(), 1);
    let response = |n| packet(RESPONSE_ONLY, IN + n).aeth(ACK, n + 1).bytes(b"r");
    assert_eq!(script.say((IN..IN + 4).map(read)), [0, 1, 2, 3].map(response));
    let answers = script.say((IN + 4..IN + 9).map(read));
    assert_eq!(answers[..4], [4, 5, 6, 7].map(response));
    assert_eq!(answers[4..], [answer(NAK_INVALID, IN + 8, 8)]);
}

#[test]
fn an_empty_read_write_or_send_needs_no_key_and_takes_one_psn() {
    let (mut script, nowhere) = (Script::connected(), RemoteAddr::new(u64::MAX, Rkey::new(0xbad)));
    script.side.node.post_recv(script.side.qp, (), 0).unwrap();
    let requests = [
        packet(READ, IN).reth(nowhere, 0),
        packet(WRITE_ONLY, IN + 1).reth(nowhere, 0),
        packet(SEND_ONLY, IN + 2),
    ];
    let answers = [packet(RESPONSE_ONLY, IN).aeth(ACK, 1), answer(ACK, IN + 2, 3)];
    assert_eq!(script.say(requests), answers);
    let done = script.side.completion();
    assert_eq!((done.status(), done.byte_len()), (Status::Success, 0));
}

#[test]
fn a_write_with_immediate_takes_a_receive_and_none_of_its_memory() {
    let mut script = Script::connected();
    let memory = script.side.exposed(b"....", Access::REMOTE_WRITE);
    let write = packet(WRITE_ONLY_IMMEDIATE, IN).reth(memory.remote(), 4);
    let write = write.bytes(&[1, 2, 3, 4]).bytes(b"data");
    assert_eq!(script.say([write.clone()]), [answer(NOT_READY, IN, 0)]);
    assert_eq!(contents(&memory), b"....");
    script.side.receive(2);
    assert_eq!(script.say([write]), [answer(ACK, IN, 1)]);
    let mut done = script.side.completion();
    assert_eq!((done.opcode(), done.byte_len()), (Opcode::RecvWrite, 4));
    assert_eq!((done.immediate(), contents(&memory)), (Some(0x0102_0304), b"data".into()));
    assert_eq!(*done.take_buffer().unwrap(), [BLANK; 2]);
}

#[test]
fn immediate_data_arrives_in_host_order() {
    let mut script = Script::connected();
    script.side.receive(2);
    script.say([packet(SEND_ONLY_IMMEDIATE, IN).bytes(&[1, 2, 3, 4]).bytes(b"hi")]);
    let done = script.side.completion();
    assert_eq!((done.immediate(), done.byte_len()), (Some(0x0102_0304), 2));
}

#[test]
fn no_receive_gives_an_rnr_nak_and_no_sequence_nak_after_it() {
    let mut script = Script::connected();
    assert_eq!(script.say([send(IN)]), [answer(NOT_READY, IN, 0)]);
    assert_eq!(script.say([send(IN + 1)]), []);
    assert_eq!(
        (script.side.counters().dropped.not_ready, script.side.counters().rnr_naks_sent),
        (1, 1)
    );
    script.assert_untouched();
}

#[test]
fn the_last_packet_of_a_write_is_not_placed_before_the_others() {
    let (mut script, data) = (Script::connected(), pattern(2 * MTU + 1, 1));
    let memory = script.side.exposed(&[0; 2 * MTU + 1], Access::REMOTE_WRITE);
    let last = packet(WRITE_LAST, IN + 2).bytes(&data[2 * MTU..]);
    script.say([
        packet(WRITE_FIRST, IN).reth(memory.remote(), 513).bytes(&data[..MTU]),
        last.clone(),
    ]);
    assert_eq!(contents(&memory)[MTU..], [0; MTU + 1]);
    script.say([packet(WRITE_MIDDLE, IN + 1).bytes(&data[MTU..2 * MTU]), last]);
    assert_eq!(contents(&memory), data);
}

#[test]
fn receives_posted_in_init_take_the_first_packet_in_rtr() {
    let mut script = Script::neighbours(&CONFIG, JUMBO);
    script.side.receive(1);
    assert_eq!((script.say([send(IN)]), script.side.counters().dropped.wrong_state), (vec![], 1));
    script.side.modify(&script.rtr());
    assert_eq!(script.say([answer(ACK, OUT, 0), send(IN)]), [answer(ACK, IN, 1)]);
    assert_eq!(script.side.counters().dropped.wrong_state, 2);
    assert_eq!(script.side.events(), [EventKind::CommEstablished(script.side.qp)]);
    assert_eq!(script.side.arrived(), b"x");
}

#[test]
fn a_qp_in_the_error_state_takes_nothing() {
    let mut script = Script::connected();
    let memory = script.side.exposed(b"....", Access::REMOTE);
    script.side.modify(&QpAttr::to(QpState::Error));
    let write = packet(WRITE_ONLY, IN).reth(memory.remote(), 4).bytes(b"late");
    assert_eq!((script.say([write]), script.side.counters().dropped.wrong_state), (vec![], 1));
    assert_eq!(contents(&memory), b"....");
}

#[test]
fn a_message_longer_than_its_receive_stays_within_it() {
    let mut script = Script::connected();
    let mut room = script.side.blank(MTU + 8);
    room.set_range(..MTU + 4).unwrap();
    script.side.node.post_recv(script.side.qp, room, 0).unwrap();
    let message =
        [packet(SEND_FIRST, IN).bytes(&[1; MTU]), packet(SEND_LAST, IN + 1).bytes(&[1; 5])];
    assert_eq!(script.say(message), [answer(NAK_INVALID, IN + 1, 0)]);
    let mut done = script.side.completion();
    let mut room = done.take_buffer().unwrap();
    room.reset_range();
    assert_eq!((done.status(), &room[MTU + 4..]), (Status::LocalLengthError, &[BLANK; 4][..]));
    assert_eq!(script.side.qp_state(), QpState::Error);
}
