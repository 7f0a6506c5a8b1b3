//! Packets that are late, repeated or someone else's, and must not end or hold up a transaction.

use super::*;

#[test]
fn a_response_that_keeps_starting_again_does_not_hold_off_the_timeout() {
    let mut desk = Desk::new(&LONG);
    let of = (RESPONSE, transaction_of(&desk.send(&headers(GET, 0), PATIENCE)[0]));
    for _ in 0..4 {
        desk.say(rmpp(of, [DATA, FIRST, 0], 1, 300));
        desk.say(rmpp(of, [DATA, LAST, 0], 2, 81));
        desk.wait(TIMEOUT);
    }
    assert_eq!(desk.take(), Some(Err(Status::Timeout)));
}

#[test]
fn a_request_that_has_arrived_whole_outlives_a_late_abort_or_acknowledgement() {
    let mut desk = Desk::new(&LONG);
    let (of, _) = start(&mut desk, GET, &pattern(2 * ROOM, 0), PATIENCE);
    desk.say(ack(of, 1, 9));
    desk.say(ack(of, 2, 9));
    for late in [ending(of, ABORT, 118), ending(of, STOP, 1), ack(of, 3, 9)] {
        assert_eq!((desk.say(late), desk.take()), (vec![], None));
    }
    let response = padded(headers(RESPONSE, of.1));
    desk.say(response.clone());
    assert_eq!(desk.take(), Some(Ok(response)));
}

#[test]
fn a_response_that_its_sender_aborts_fails_the_request_at_once() {
    // Linux's abort has the receiver's method.
    for method in [RESPONSE, GET] {
        let mut desk = Desk::new(&LONG);
        let id = transaction_of(&desk.send(&headers(GET, 0), PATIENCE)[0]);
        desk.say(rmpp((RESPONSE, id), [DATA, FIRST, 0], 1, 0));
        desk.say(rmpp((method, id), [ABORT, 0, 126], 0, 0));
        assert_eq!(desk.take(), Some(Err(Status::RemoteError)));
    }
}

#[test]
fn another_address_neither_moves_nor_ends_a_transfer() {
    let (mut desk, data) = (Desk::new(&LONG), pattern(2 * ROOM, 0));
    let (ours, outgoing) = start(&mut desk, SEND, &data, Patience::NONE);
    let (theirs, incoming) = ((SEND, 9), segments((SEND, 9), &data));
    desk.say(incoming[0].clone());
    desk.script.swap_peers();
    let abort = rmpp(theirs, [ABORT, 0, 126], 0, 0);
    for stray in [ack(ours, 1, 9), ending(ours, STOP, 1), incoming[1].clone(), abort] {
        assert_eq!((desk.say(stray), desk.take()), (vec![], None));
    }
    desk.script.swap_peers();
    assert_eq!(desk.say(ack(ours, 1, 9)), outgoing[1..]);
    assert_eq!(desk.say(incoming[1].clone()), [ack(theirs, 2, 2)]);
}
