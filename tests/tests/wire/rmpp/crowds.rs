//! One peer that would take all of an agent's room, and the others.

use super::*;
use crate::packet::{IP, Packet, UDP, is_roce};
use crate::script::MOMENT;

/// Has the script send the whole of a message, and checks that the agent gets it.
#[track_caller]
fn deliver(desk: &mut Desk, id: u64, data: &[u8]) {
    segments((SEND, id), data).into_iter().for_each(|segment| _ = desk.say(segment));
    assert_eq!(desk.take().unwrap().unwrap()[40..], *data);
}

#[test]
fn one_peers_unfinished_requests_take_only_half_of_the_depth() {
    let mut desk = Desk::new(&LONG.with_depth(4));
    let answers = [1, 2, 3, 4].map(|id| desk.say(rmpp((SEND, id), [DATA, FIRST, 0], 1, 0)).len());
    assert_eq!((answers, desk.script.side.mad_counters().no_room), ([1, 1, 0, 0], 2));

    // What the agent has asked that peer for is not held to this.
    let of = (RESPONSE, transaction_of(&desk.send(&headers(GET, 0), PATIENCE)[0]));
    assert_eq!(desk.say(rmpp(of, [DATA, FIRST, 0], 1, 0)), [ack(of, 1, 17)]);
    desk.script.swap_peers();
    deliver(&mut desk, 9, &pattern(2 * ROOM, 0));
}

#[test]
fn when_datagrams_run_out_the_peer_with_most_of_them_is_stopped() {
    for held in [6, 8] {
        let mut desk = Desk::new(&LONG.with_depth(4).with_datagrams(8));
        let (greedy, of, data) = (desk.script.peer.ip, (SEND, 1), pattern(3 * ROOM, 0));
        for segment in 1..=held {
            desk.say(rmpp(of, [DATA, u8::from(segment == 1) * FIRST, 0], segment, 0));
        }
        desk.script.swap_peers();
        segments((SEND, 9), &data).into_iter().for_each(|segment| desk.inject(segment));
        let frames = desk.script.frames(MOMENT);
        let told = frames.iter().filter(|frame| is_roce(frame) && frame[IP + 16..UDP] == greedy);
        let told = Vec::from_iter(told.map(|frame| Packet::parse(frame).body.split_off(8)));
        assert_eq!(told, [ending(of, STOP, 1)]);
        assert_eq!(desk.take().unwrap().unwrap()[40..], data);
    }
}

#[test]
fn a_busy_peer_does_not_make_the_agent_forget_anothers_transfer() {
    let (mut desk, data) = (Desk::new(&LONG.with_depth(4)), pattern(2 * ROOM, 0));
    deliver(&mut desk, 1, &data);
    desk.script.swap_peers();
    (2..12).for_each(|id| deliver(&mut desk, id, &data));
    for id in [11, 1] {
        assert_eq!(desk.say(segments((SEND, id), &data).remove(1)), [ack((SEND, id), 2, 2)]);
        desk.script.swap_peers();
    }
}

#[test]
fn long_responses_to_a_silent_peer_leave_room_for_the_others() {
    // First the depth is short, and then the datagrams are.
    for (depth, datagrams, len) in [(4, 256, 2 * ROOM), (16, 16, 4 * ROOM)] {
        let mut desk = Desk::new(&LONG.with_depth(depth).with_datagrams(datagrams));
        let response = |id| [headers(RESPONSE, id), pattern(len, 0)].concat();
        (1..=2).for_each(|id| assert_eq!(desk.send(&response(id), PATIENCE).len(), 1));
        assert_eq!(status(desk.try_send(&response(3), PATIENCE)), Status::NoMoreEntries);
        desk.script.swap_peers();
        desk.say(headers(GET, 3));
        assert_eq!(desk.send(&response(3), PATIENCE).len(), 1);
    }
}
