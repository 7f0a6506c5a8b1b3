//! Messages of many datagrams: against a scripted peer, and between two nodes under loss.

mod crowds;
mod strays;

use bareverbs::mad::{AgentConfig, Patience, Received};
use bareverbs::{AddressVector, MadAddress, Port, Status};
use bareverbs_shim::sim::Faults;

use crate::agents::*;
use crate::support::{Pair, ms, pattern, status};

const LONG: AgentConfig = VENDOR.with_rmpp(true);
/// The data in one of a vendor's segments. Lengths count 4 more, for its OUI.
const ROOM: usize = 216;

const DATA: u8 = 1;
const ACK: u8 = 2;
const STOP: u8 = 3;
const ABORT: u8 = 4;
const FIRST: u8 = 2;
const LAST: u8 = 4;

fn rmpp(
    (method, id): (u8, u64),
    [kind, flags, status]: [u8; 3],
    segment: u32,
    bound: u32,
) -> Vec<u8> {
    let fields =
        [[1, kind, 0xf9 | flags, status], segment.to_be_bytes(), bound.to_be_bytes()].concat();
    changed(padded(headers(method, id)), 24, &fields)
}

/// A message's segments, by the specification.
fn segments(of: (u8, u64), data: &[u8]) -> Vec<Vec<u8>> {
    let count = data.len().div_ceil(ROOM);
    let segment = |(part, number): (&[u8], usize)| {
        let flags = u8::from(number == 1) * FIRST + u8::from(number == count) * LAST;
        let len = if number == 1 {
            data.len() + 4 * count
        } else {
            usize::from(number == count) * (part.len() + 4)
        };
        changed(
            rmpp(of, [DATA, flags, 0], number.try_into().unwrap(), len.try_into().unwrap()),
            40,
            part,
        )
    };
    data.chunks(ROOM).zip(1..).map(segment).collect()
}

fn ack((method, id): (u8, u64), segment: u32, window: u32) -> Vec<u8> {
    rmpp((method ^ 0x80, id), [ACK, 0, 0], segment, window)
}

fn ending((method, id): (u8, u64), kind: u8, reason: u8) -> Vec<u8> {
    rmpp((method ^ 0x80, id), [kind, 0, reason], 0, 0)
}

/// Has the agent start to send `data`. Gives the transfer's method and transaction, and its segments.
fn start(
    desk: &mut Desk,
    method: u8,
    data: &[u8],
    patience: Patience,
) -> ((u8, u64), Vec<Vec<u8>>) {
    let [first] = desk.send(&[&headers(method, 0), data].concat(), patience).try_into().unwrap();
    let of = (method, transaction_of(&first));
    let all = segments(of, data);
    assert_eq!(first, all[0]);
    (of, all)
}

#[test]
fn a_sender_keeps_to_the_window_and_goes_back_after_a_timeout() {
    let mut desk = Desk::new(&LONG);
    let (of, all) = start(&mut desk, SEND, &pattern(5 * ROOM + 1, 0), Patience::NONE);
    assert_eq!(desk.say(ack(of, 1, 4)), all[1..4]);
    assert_eq!(desk.say(ack(of, 2, 5)), all[4..5]);
    assert!(desk.say(ack(of, 1, 1)).is_empty());
    assert_eq!(desk.wait(Patience::DEFAULT.timeout()), all[2..5]);
    assert_eq!(desk.say(ack(of, 5, 60)), all[5..]);
    assert!(desk.say(ack(of, 6, 60)).is_empty());
    assert_eq!((desk.wait(ms(60_000)), desk.take()), (vec![], None));
}

#[test]
fn a_long_request_turns_the_transfer_round_and_takes_a_long_response() {
    let mut desk = Desk::new(&LONG);
    let (of, all) = start(&mut desk, GET, &pattern(2 * ROOM, 0), PATIENCE);
    assert_eq!(desk.say(ack(of, 1, 9)), all[1..]);
    assert_eq!(desk.say(ack(of, 2, 9)), [ack((RESPONSE, of.1), 0, 1)]);

    // It takes longer than the request would wait, but keeps coming.
    let (of, data) = ((RESPONSE, of.1), pattern(20 * ROOM + 7, 1));
    let mut answers = Vec::new();
    for segment in segments(of, &data) {
        answers.extend(desk.say(segment));
        answers.extend(desk.wait(TIMEOUT));
    }
    assert_eq!(answers, [ack(of, 1, 17), ack(of, 17, 33), ack(of, 21, 21)]);
    assert_eq!((desk.take().unwrap().unwrap()[40..].to_vec(), desk.take()), (data, None));
}

#[test]
fn a_receiver_takes_segments_only_in_order_and_a_message_only_once() {
    let (mut desk, of, data) = (Desk::new(&LONG), (SEND, 9), pattern(3 * ROOM, 0));
    let all = segments(of, &data);
    assert!(desk.say(all[1].clone()).is_empty());
    (0..2).for_each(|_| assert_eq!(desk.say(all[0].clone()), [ack(of, 1, 17)]));
    assert!(desk.say(all[2].clone()).is_empty() && desk.say(all[1].clone()).is_empty());
    for again in [2, 2, 0] {
        assert_eq!(desk.say(all[again].clone()), [ack(of, 3, 3)]);
    }
    let (agent, mut short) = (desk.agent, [0; 256]);
    assert_eq!(
        desk.script.side.recv_mad(agent, &mut short),
        Ok(Some(Received::TooLong { needed: 40 + data.len() }))
    );
    assert_eq!((desk.take().unwrap().unwrap()[40..].to_vec(), desk.take()), (data, None));
}

#[test]
fn a_segment_that_breaks_the_rules_is_answered_with_the_reason() {
    let (mut desk, of) = (Desk::new(&LONG), (SEND, 9));
    let whole = rmpp(of, [DATA, FIRST | LAST, 0], 1, 8);
    for (segment, reason) in [
        (changed(whole.clone(), 24, &[2]), 125),
        (changed(whole.clone(), 25, &[9]), 121),
        (changed(whole, 27, &[1]), 124),
        (rmpp(of, [DATA, LAST, 0], 1, 8), 120),
        (rmpp(of, [DATA, FIRST, 0], 2, 8), 120),
        (rmpp(of, [DATA, FIRST | LAST, 0], 1, 221), 119),
        (rmpp(of, [DATA, FIRST | LAST, 0], 1, 3), 119),
    ] {
        assert_eq!(desk.say(segment), [ending(of, ABORT, reason)]);
    }
    desk.say(rmpp(of, [DATA, FIRST, 0], 1, 300));
    assert_eq!(desk.say(rmpp(of, [DATA, LAST, 0], 2, 81)), [ending(of, ABORT, 119)]);
    assert_eq!((desk.take(), desk.script.side.mad_counters().broken), (None, 8));
}

#[test]
fn an_acknowledgement_that_breaks_the_rules_or_a_stop_fails_the_message() {
    for (segment, window, reason) in [(1, 0, Some(122)), (2, 9, Some(123)), (0, 0, None)] {
        let mut desk = Desk::new(&LONG);
        let (of, _) = start(&mut desk, SEND, &pattern(3 * ROOM, 0), PATIENCE);
        let answers =
            desk.say(if reason.is_some() { ack(of, segment, window) } else { ending(of, STOP, 1) });
        assert_eq!(
            answers,
            Vec::from_iter(reason.map(|reason| rmpp(of, [ABORT, 0, reason], 0, 0)))
        );
        assert_eq!(
            (desk.take(), desk.wait(10 * TIMEOUT)),
            (Some(Err(Status::RemoteError)), vec![])
        );
    }
}

#[test]
fn each_side_gives_up_on_a_silent_peer_and_says_so() {
    let mut desk = Desk::new(&LONG.with_depth(1).with_datagrams(3));
    let (of, all) = start(&mut desk, SEND, &pattern(3 * ROOM, 0), PATIENCE);
    let abort = rmpp(of, [ABORT, 0, 126], 0, 0);
    assert_eq!(desk.wait(10 * TIMEOUT), [all[0].clone(), all[0].clone(), abort]);
    assert_eq!(desk.take(), Some(Err(Status::Timeout)));

    for id in 1..3 {
        let (of, all) = ((SEND, id), segments((SEND, id), &pattern(3 * ROOM, 0)));
        assert_eq!(desk.say(all[0].clone()), [ack(of, 1, 17)]);
        desk.say(all[1].clone());
        assert_eq!(desk.wait(ms(11_000)), [ending(of, ABORT, 118)]);
    }
    assert_eq!(
        (desk.wait(ms(5000)), desk.take(), desk.script.side.deadline()),
        (vec![], None, None)
    );
}

#[test]
fn what_is_longer_than_the_agents_room_is_refused_at_once_in_both_directions() {
    let (mut desk, data) =
        (Desk::new(&LONG.with_depth(1).with_datagrams(3)), pattern(3 * ROOM + 1, 0));
    let too_long = [headers(SEND, 0), data.clone()].concat();
    assert_eq!(status(desk.try_send(&too_long, PATIENCE)), Status::BufferOverflow);
    let of = (RESPONSE, transaction_of(&desk.send(&headers(GET, 0), PATIENCE)[0]));
    assert_eq!(desk.say(segments(of, &data).remove(0)), [ending(of, STOP, 1)]);
    assert_eq!(desk.take(), Some(Err(Status::BufferOverflow)));

    // A sender need not say how long its message is.
    let of = (SEND, 9);
    desk.say(rmpp(of, [DATA, FIRST, 0], 1, 0));
    let answers = [2, 3, 4].map(|segment| desk.say(rmpp(of, [DATA, 0, 0], segment, 0)));
    assert_eq!(answers.concat(), [ending(of, STOP, 1)]);
}

#[test]
fn under_loss_long_requests_and_responses_arrive_whole_and_once() {
    let patience = Patience::new(ms(50), 12);
    for seed in 0..40 {
        let Pair { fabric, mut a, mut b } = Pair::new(seed);
        fabric.set_faults(Faults::new().with_loss(0.1).with_duplication(0.1).with_reordering(0.1));
        let config = LONG.with_datagrams(600);
        let [client, server] =
            [&mut a, &mut b].map(|side| side.register_agent(Port::FIRST, &config).unwrap());
        let to = MadAddress::new(AddressVector::new(Port::FIRST, a.ip.into(), b.ip.into()));
        let mut room = vec![0; 1 << 17];
        for len in [ROOM + 1, 2 * ROOM, 17 * ROOM, 100_000 + usize::try_from(seed).unwrap()] {
            let (question, answer) = (pattern(len, seed), pattern(len + 3, seed + 1));
            a.send_mad(client, &to, &[headers(GET, 0), question.clone()].concat(), patience)
                .unwrap();
            let got = fabric
                .run_until([&mut a.node, &mut b.node], |[_, b]| b.recv_mad(server, &mut room));
            let Ok(Received::Message { from, len }) = got else { panic!("seed {seed}: {got:?}") };
            assert!(room[40..len] == question, "seed {seed}");
            let response = [headers(RESPONSE, transaction_of(&room)), answer.clone()].concat();
            b.send_mad(server, &from, &response, patience).unwrap();
            let got = fabric
                .run_until([&mut a.node, &mut b.node], |[a, _]| a.recv_mad(client, &mut room));
            let Ok(Received::Message { len, .. }) = got else { panic!("seed {seed}: {got:?}") };
            assert!(room[40..len] == answer, "seed {seed}");
            fabric.run_for([&mut a.node, &mut b.node], ms(2000));
            assert_eq!(
                [a.recv_mad(client, &mut room), b.recv_mad(server, &mut room)],
                [Ok(None); 2]
            );
        }
    }
}
