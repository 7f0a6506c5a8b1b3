//! The node makes requests, and a scripted peer answers well or badly.

use std::time::Duration;

use bareverbs::{AckTimeout, Inline, Psn, QpAttr, QpState, Request, Status};

use crate::packet::*;
use crate::script::{MOMENT, MTU, OUT, Script, THERE, TIMEOUT};
use crate::support::{BLANK, CONFIG, JUMBO, ms, pattern};

const SUCCESS: Status = Status::Success;

fn psns(packets: &[Packet]) -> Vec<u32> {
    packets.iter().map(|packet| packet.psn.wrapping_sub(OUT) & 0xff_ffff).collect()
}

fn post_read(script: &mut Script, len: usize) {
    let room = script.side.blank(len);
    script.side.post(Request::read(room, THERE));
}

fn windowed(packets: u32) -> Script {
    let mut script = Script::neighbours(&CONFIG.with_window(packets), JUMBO);
    script.side.modify(&script.rtr());
    script.side.modify(&Script::rts());
    script
}

#[test]
fn the_pad_is_zero_and_under_the_icrc_at_every_length() {
    let mut script = Script::connected();
    for (len, psn) in (0..=9).zip(OUT..) {
        script.side.send(&vec![0xff; len]);
        assert_eq!(script.hear(), [packet(SEND_ONLY, psn).bytes(&vec![0xff; len])]);
    }
}

#[test]
fn a_message_is_cut_at_the_mtu() {
    let (mut script, data) = (Script::connected(), pattern(2 * MTU + 1, 1));
    for len in [MTU - 1, MTU, MTU + 1, 2 * MTU + 1] {
        script.side.send(&data[..len]);
    }
    let expected = [
        (SEND_ONLY, 0..MTU - 1),
        (SEND_ONLY, 0..MTU),
        (SEND_FIRST, 0..MTU),
        (SEND_LAST, MTU..MTU + 1),
        (SEND_FIRST, 0..MTU),
        (SEND_MIDDLE, MTU..2 * MTU),
        (SEND_LAST, 2 * MTU..2 * MTU + 1),
    ];
    let numbered = expected.into_iter().zip(OUT..);
    let expected = numbered.map(|((opcode, part), psn)| packet(opcode, psn).bytes(&data[part]));
    assert_eq!(script.hear(), expected.collect::<Vec<_>>());
}

#[test]
fn immediate_data_goes_out_big_endian_in_the_last_packet() {
    let (mut script, data) = (Script::connected(), pattern(MTU + 3, 1));
    let (first, second) = (script.side.buffer(&data), script.side.buffer(&data));
    script.side.post(Request::send(Inline(b"hi")).with_immediate(0x0102_0304));
    script.side.post(Request::write(Inline(b"hi"), THERE).with_immediate(0x0102_0304));
    script.side.post(Request::send(first).with_immediate(0x0102_0304));
    script.side.post(Request::write(second, THERE).with_immediate(0x0102_0304));
    let (word, (head, tail)) = (&[1, 2, 3, 4], data.split_at(MTU));
    let expected = [
        packet(SEND_ONLY_IMMEDIATE, OUT).bytes(word).bytes(b"hi"),
        packet(WRITE_ONLY_IMMEDIATE, OUT + 1).reth(THERE, 2).bytes(word).bytes(b"hi"),
        packet(SEND_FIRST, OUT + 2).bytes(head),
        packet(SEND_LAST_IMMEDIATE, OUT + 3).bytes(word).bytes(tail),
        packet(WRITE_FIRST, OUT + 4).reth(THERE, 259).bytes(head),
        packet(WRITE_LAST_IMMEDIATE, OUT + 5).bytes(word).bytes(tail),
    ];
    assert_eq!(script.hear(), expected);
}

#[test]
fn atomics_are_big_endian_on_the_wire_and_native_in_memory() {
    let mut script = Script::connected();
    let (first, second) = (script.side.blank(8), script.side.blank(8));
    script.side.post(Request::fetch_add(first, THERE, 5));
    script.side.post(Request::compare_swap(second, THERE, 6, 7));
    let expected = [
        packet(FETCH_ADD, OUT).atomic(THERE, 5, 0),
        packet(COMPARE_SWAP, OUT + 1).atomic(THERE, 7, 6),
    ];
    assert_eq!(script.hear(), expected);
    for psn in [OUT, OUT + 1] {
        script.say([packet(ATOMIC_ACKNOWLEDGE, psn).aeth(ACK, 0).bytes(&[0, 0, 0, 0, 0, 0, 1, 2])]);
        assert_eq!(script.side.arrived(), 0x0102u64.to_ne_bytes());
    }
}

#[test]
fn an_empty_read_write_or_send_takes_one_psn() {
    let mut script = Script::connected();
    script.side.post(Request::read((), THERE));
    script.side.post(Request::write((), THERE));
    script.side.post(Request::send(()));
    let expected = [
        packet(READ, OUT).reth(THERE, 0),
        packet(WRITE_ONLY, OUT + 1).reth(THERE, 0),
        packet(SEND_ONLY, OUT + 2),
    ];
    assert_eq!(script.hear(), expected);
    script.say([packet(RESPONSE_ONLY, OUT).aeth(ACK, 1), answer(ACK, OUT + 2, 3)]);
    assert_eq!(script.side.statuses(), [SUCCESS; 3]);
}

#[test]
fn the_solicited_bit_is_set_only_where_a_receive_completes() {
    let mut script = Script::connected();
    let long = script.side.blank(MTU + 1);
    script.side.post(Request::send(long).solicited());
    script.side.post(Request::write((), THERE).solicited());
    script.side.post(Request::write((), THERE).with_immediate(1).solicited());
    script.side.post(Request::send(()));
    let bits: Vec<_> = script.frames(MOMENT).iter().map(|frame| frame[BTH + 1] >> 7).collect();
    assert_eq!(bits, [0, 1, 0, 1, 0]);
}

#[test]
fn an_ack_counts_whatever_its_migreq_bit_and_credits() {
    let mut script = Script::connected();
    for (psn, (migreq, syndrome)) in (OUT..).zip([(0, ACK), (0x40, ACK), (0x40, 0x00), (0, 0x08)]) {
        script.side.send(b"x");
        script.hear();
        let ack = script.frame(&answer(syndrome, psn, 0));
        script.inject(&edited(&ack, |frame| frame[BTH + 1] |= migreq));
        assert_eq!((script.hear(), script.side.statuses()), (vec![], vec![SUCCESS]));
    }
}

#[test]
fn one_ack_completes_every_request_up_to_it_across_the_wrap() {
    let mut script = Script::connected();
    (0..5).for_each(|_| script.side.send(b"x"));
    let sent: Vec<_> = script.hear().iter().map(|packet| packet.psn).collect();
    assert_eq!(sent, [0xff_fffe, 0xff_ffff, 0, 1, 2]);
    script.say([answer(ACK, 1, 4)]);
    assert_eq!(script.side.statuses(), [SUCCESS; 4]);
}

#[test]
fn an_answer_to_nothing_outstanding_is_dropped() {
    let mut script = Script::connected();
    script.side.send(b"x");
    script.hear();
    let strays = [OUT - 1, OUT + 1, OUT + (1 << 23)]
        .map(|psn| [answer(ACK, psn, 0), answer(NAK_ACCESS, psn, 0)]);
    assert_eq!(script.say(strays.concat()), []);
    assert_eq!((script.side.counters().dropped.stale, script.side.statuses()), (6, vec![]));
    script.say([answer(ACK, OUT, 1)]);
    assert_eq!(script.side.statuses(), [SUCCESS]);
}

#[test]
fn a_sequence_nak_goes_back_once_to_the_packet_that_it_names() {
    let (mut script, data) = (Script::connected(), pattern(3 * MTU, 1));
    script.side.send(b"x");
    script.side.send(&data);
    let sent = script.hear();
    let nak = answer(NAK_SEQUENCE, OUT + 2, 1);
    assert_eq!(script.say([nak.clone()]), sent[2..]);
    assert_eq!(script.side.statuses(), [SUCCESS]);
    assert_eq!(script.say([nak]), []);
    assert_eq!(script.side.counters().retransmitted, 2);
}

#[test]
fn the_window_holds_packets_back_and_asks_for_the_ack_that_opens_it() {
    let mut script = windowed(4);
    script.side.send(&pattern(9 * MTU, 1));
    let frames = script.frames(MOMENT);
    assert!(frames.len() == 4 && asks_for_ack(&frames[3]));
    assert_eq!(psns(&script.say([answer(ACK, OUT + 1, 0)])), [4, 5]);
}

#[test]
fn a_long_read_is_asked_for_in_parts_that_fit_the_window() {
    let mut script = windowed(4);
    post_read(&mut script, 5 * MTU);
    let part = |n: u32, len| packet(READ, OUT + n).reth(THERE.offset(u64::from(n) * 256), len);
    assert_eq!(script.hear(), [part(0, 512), part(2, 512)]);
    let first = packet(RESPONSE_FIRST, OUT).aeth(ACK, 1).bytes(&[0; MTU]);
    assert_eq!(script.say([first]), [part(4, 256)]);
}

#[test]
fn a_partly_answered_read_asks_again_for_the_remainder_only() {
    let (mut script, data) = (Script::connected(), pattern(3 * MTU + 10, 1));
    let parts: Vec<_> = data.chunks(MTU).collect();
    post_read(&mut script, data.len());
    assert_eq!(script.hear(), [packet(READ, OUT).reth(THERE, 778)]);
    // A gap shows the first loss, and only the timer the second.
    let with_gap = [
        packet(RESPONSE_FIRST, OUT).aeth(ACK, 1).bytes(parts[0]),
        packet(RESPONSE_MIDDLE, OUT + 2).bytes(parts[2]),
        packet(RESPONSE_LAST, OUT + 3).aeth(ACK, 1).bytes(parts[3]),
    ];
    assert_eq!(script.say(with_gap), [packet(READ, OUT + 1).reth(THERE.offset(256), 522)]);
    script.say([
        packet(RESPONSE_FIRST, OUT + 1).aeth(ACK, 1).bytes(parts[1]),
        packet(RESPONSE_MIDDLE, OUT + 2).bytes(parts[2]),
    ]);
    assert_eq!(script.wait(ms(1)), [packet(READ, OUT + 3).reth(THERE.offset(768), 10)]);
    script.say([packet(RESPONSE_ONLY, OUT + 3).aeth(ACK, 1).bytes(parts[3])]);
    assert_eq!(script.side.arrived(), data);
}

#[test]
fn an_ack_past_an_unanswered_read_retries_it() {
    let mut script = Script::connected();
    script.side.send(b"before");
    post_read(&mut script, 4);
    script.side.send(b"after");
    let sent = script.hear();
    assert_eq!(script.say([answer(ACK, OUT + 2, 3)]), sent[1..]);
    assert_eq!(script.side.arrived(), b"before");
    script.say([packet(RESPONSE_ONLY, OUT + 1).aeth(ACK, 2).bytes(b"data")]);
    assert_eq!(script.side.arrived(), b"data");
}

#[test]
fn no_more_reads_are_outstanding_than_the_initiator_depth() {
    let mut script = Script::tuned(|rts| rts.with_initiator_depth(2));
    (0..4).for_each(|_| post_read(&mut script, 1));
    assert_eq!(psns(&script.hear()), [0, 1]);
    assert_eq!(psns(&script.say([packet(RESPONSE_ONLY, OUT).aeth(ACK, 1).bytes(&[0])])), [2]);
}

#[test]
fn a_fence_waits_for_earlier_reads() {
    let mut script = Script::connected();
    post_read(&mut script, 1);
    script.side.post(Request::send(()).fenced());
    assert_eq!(psns(&script.hear()), [0]);
    assert_eq!(psns(&script.say([packet(RESPONSE_ONLY, OUT).aeth(ACK, 1).bytes(&[0])])), [1]);
}

#[test]
fn a_draining_qp_finishes_what_it_began_and_starts_nothing() {
    let mut script = windowed(2);
    script.side.send(&pattern(3 * MTU, 1));
    script.side.send(b"held");
    assert_eq!(psns(&script.hear()), [0, 1]);
    script.side.modify(&QpAttr::to(QpState::Sqd));
    assert_eq!(psns(&script.say([answer(ACK, OUT + 1, 0)])), [2]);
    script.say([answer(ACK, OUT + 2, 1)]);
    assert!(!script.side.query_qp(script.side.qp).unwrap().is_draining());
    assert_eq!(script.wait(10 * TIMEOUT), []);
    script.side.modify(&QpAttr::to(QpState::Rts));
    assert_eq!(psns(&script.hear()), [3]);
}

#[test]
fn a_drained_qp_does_not_time_out_on_requests_that_it_holds() {
    let mut script = Script::connected();
    script.side.set_carrier(false);
    script.side.send(b"held");
    script.hear();
    script.side.modify(&QpAttr::to(QpState::Sqd));
    script.side.set_carrier(true);
    assert_eq!(script.wait(10 * TIMEOUT), []);
    assert_eq!((script.side.counters().timeouts, script.side.qp_state()), (0, QpState::Sqd));
}

#[test]
fn silence_uses_up_the_retries_and_then_flushes_the_rest() {
    for retries in [0, 1, 7] {
        let mut script = Script::tuned(|rts| rts.with_retry_count(retries));
        script.side.send(b"one");
        script.side.send(b"two");
        script.side.receive(8);
        let sent = script.hear();
        assert_eq!(script.wait(TIMEOUT - ms(2)), []);
        for _ in 0..retries {
            assert_eq!(script.wait(TIMEOUT - ms(1)), sent);
        }
        assert_eq!((script.side.statuses(), script.wait(10 * TIMEOUT)), (vec![], vec![]));
        let statuses = [Status::RetryExceeded, Status::Flushed, Status::Flushed];
        assert_eq!(script.side.statuses(), statuses);
        assert_eq!(script.side.qp_state(), QpState::Error);
        assert_eq!(script.side.counters().timeouts, u64::from(retries) + 1);
    }
}

#[test]
fn progress_restores_the_retries() {
    let mut script = Script::tuned(|rts| rts.with_retry_count(1));
    (0..3).for_each(|_| script.side.send(b"x"));
    script.hear();
    for done in 0..3 {
        while script.side.counters().timeouts == done.into() {
            assert!(psns(&script.wait(ms(1))).iter().all(|psn| (done..3).contains(psn)));
        }
        script.say([answer(ACK, OUT + done, 0)]);
    }
    assert_eq!(script.side.statuses(), [SUCCESS; 3]);
    assert_eq!(script.side.deadline().filter(|&due| due < script.fabric.now()), None);
}

/// The node has lost a packet, and has had the answer to its second try after a [`MOMENT`].
fn after_a_loss(tune: impl FnOnce(QpAttr) -> QpAttr) -> Script {
    let mut script = Script::tuned(tune);
    script.side.send(b"lost");
    script.hear();
    script.say([answer(NAK_SEQUENCE, OUT, 0)]);
    script.say([answer(ACK, OUT, 1)]);
    assert_eq!(script.side.statuses(), [SUCCESS]);
    script.side.send(b"x");
    script
}

#[test]
fn after_a_loss_it_retries_early_and_ever_less_often_at_no_cost() {
    let mut script = after_a_loss(|rts| rts.with_retry_count(1));
    let tries: Vec<_> = (0..200).filter(|_| !script.wait(ms(1)).is_empty()).collect();
    // Four round trips are 1.05 ms, rounded up. The last wait is a whole timeout.
    assert_eq!(tries, [0, 1, 3, 7, 15, 32, 66, 133]);
    assert_eq!(script.side.statuses(), []);
    script.wait(ms(1));
    assert_eq!(script.side.statuses(), [Status::RetryExceeded]);
    let counters = script.side.counters();
    assert_eq!((counters.early_retries, counters.timeouts), (6, 2));
}

#[test]
fn a_new_ack_timeout_ends_the_early_retries_and_none_has_none() {
    let mut script = after_a_loss(|rts| rts.with_ack_timeout(AckTimeout::NEVER));
    assert_eq!(script.wait(10 * TIMEOUT).len(), 1);

    let mut script = after_a_loss(|rts| rts);
    script.side.modify(&QpAttr::to(QpState::Sqd));
    script.side.modify(&QpAttr::to(QpState::Sqd).with_ack_timeout(AckTimeout::new(15)));
    script.side.modify(&QpAttr::to(QpState::Rts));
    assert_eq!(script.wait(TIMEOUT).len(), 1);
}

#[test]
fn an_ack_timeout_of_zero_waits_for_ever() {
    let mut script = Script::tuned(|rts| rts.with_ack_timeout(AckTimeout::NEVER));
    script.side.send(b"x");
    assert_eq!(script.wait(Duration::from_secs(3600)).len(), 1);
    assert_eq!((script.side.deadline(), script.side.statuses()), (None, vec![]));
}

#[test]
fn an_rnr_wait_outlasts_the_retransmit_timer_and_spends_none_of_its_retries() {
    let mut script = Script::tuned(|rts| rts.with_retry_count(0).with_rnr_retry(2));
    script.side.send(b"x");
    let sent = script.hear();
    for _ in 0..2 {
        // Code 31 is 491.52 ms: seven ACK timeouts.
        script.say([answer(RNR | 31, OUT, 0), answer(RNR | 31, OUT, 0)]);
        assert_eq!(script.wait(ms(491)), []);
        assert_eq!(script.wait(ms(1)), sent);
    }
    assert_eq!(script.side.statuses(), []);
    script.say([answer(RNR | 31, OUT, 0)]);
    assert_eq!(script.side.statuses(), [Status::RnrRetryExceeded]);
    assert_eq!(script.side.counters().timeouts, 0);
}

#[test]
fn a_timeout_spends_no_rnr_retry() {
    let mut script = Script::tuned(|rts| rts.with_rnr_retry(1));
    script.side.send(b"x");
    assert_eq!(psns(&script.wait(3 * TIMEOUT)), [0; 4]);
    assert_eq!(psns(&script.say([answer(RNR | 1, OUT, 0)])), [0]);
    script.say([answer(ACK, OUT, 1)]);
    assert_eq!(script.side.statuses(), [SUCCESS]);
}

#[test]
fn rnr_retry_7_goes_on_for_ever_with_one_try_for_each_nak() {
    let mut script = Script::connected();
    script.side.send(b"x");
    let sent = script.hear();
    for _ in 0..1000 {
        assert_eq!(script.say([answer(RNR | 1, OUT, 0)]), sent);
        assert!(script.side.deadline() > Some(script.fabric.now()), "the node may sleep");
    }
    script.say([answer(ACK, OUT, 1)]);
    assert_eq!(script.side.statuses(), [SUCCESS]);
}

#[test]
fn a_poll_sends_a_bounded_burst_however_much_is_queued() {
    let mut script = windowed(4096);
    script.side.send(&pattern(1000 * MTU, 1));
    let now = script.fabric.now();
    assert_eq!(script.side.poll(now), Some(now));
    assert!((1..=128).contains(&script.side.counters().sent));
    assert_eq!(script.hear().len(), 1000);
}

#[test]
fn a_fatal_nak_fails_its_own_request_and_flushes_those_after_it() {
    for (syndrome, status) in [
        (NAK_INVALID, Status::RemoteInvalidRequest),
        (NAK_ACCESS, Status::RemoteAccessError),
        (NAK_OPERATION, Status::RemoteOperationError),
    ] {
        let mut script = Script::connected();
        (0..3).for_each(|_| script.side.send(b"x"));
        script.hear();
        assert_eq!(script.say([answer(syndrome, OUT + 1, 1)]), []);
        assert_eq!(script.side.statuses(), [SUCCESS, status, Status::Flushed]);
        assert_eq!((script.wait(10 * TIMEOUT), script.side.qp_state()), (vec![], QpState::Error));
    }
}

#[test]
fn a_response_that_does_not_fit_its_request_changes_no_memory() {
    let response = |opcode, len| packet(opcode, OUT).aeth(ACK, 1).bytes(&vec![1; len]);
    for (is_read, wrong) in [
        (true, response(RESPONSE_ONLY, 9)),
        (true, response(RESPONSE_ONLY, 7)),
        (true, response(ATOMIC_ACKNOWLEDGE, 8)),
        (false, response(RESPONSE_ONLY, 8)),
    ] {
        let mut script = Script::connected();
        let room = script.side.blank(8);
        script.side.post(if is_read { Request::read(room, THERE) } else { Request::send(room) });
        script.hear();
        script.say([wrong]);
        let mut done = script.side.completion();
        assert_eq!(done.status(), Status::BadResponse);
        assert_eq!(*done.take_buffer().unwrap(), [BLANK; 8]);
    }
}

#[test]
fn a_query_gives_the_next_psn() {
    let mut script = Script::connected();
    script.side.send(&pattern(3 * MTU, 1));
    script.hear();
    assert_eq!(script.side.query_qp(script.side.qp).unwrap().send_psn(), Psn::new(1));
}
