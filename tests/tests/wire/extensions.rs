//! Atomic writes, invalidation and migration on the wire.

use bareverbs::{Access, EventKind, Inline, MigrationState, QpAttr, Request, Status, WindowType};

use crate::packet::*;
use crate::script::*;
use crate::support::*;

const MIGRATED: u8 = 0x40;

#[test]
fn an_atomic_write_is_done_only_once_its_own_response_has_come() {
    let (mut script, value) = (Script::connected(), 0x0102_0304_0506_0708u64);
    script.side.post(Request::atomic_write(THERE, value));
    let request = packet(ATOMIC_WRITE, OUT).reth(THERE, 8).bytes(&value.to_ne_bytes());
    assert_eq!(script.hear(), std::slice::from_ref(&request));
    assert_eq!(script.say([answer(ACK, OUT, 1)]), [request]);
    assert_eq!(script.say([packet(RESPONSE_ONLY, OUT).aeth(ACK, 1)]), []);
    assert_eq!(script.side.statuses(), [Status::Success]);
}

#[test]
fn a_repeated_atomic_write_is_answered_and_not_stored_again() {
    let mut script = Script::connected();
    let memory = script.side.exposed(&[0; 8], Access::REMOTE_WRITE);
    let request = packet(ATOMIC_WRITE, IN).reth(memory.remote(), 8).bytes(b"original");
    let response = [packet(RESPONSE_ONLY, IN).aeth(ACK, 1)];
    assert_eq!(
        (script.say([request.clone()]), contents(&memory)),
        (response.to_vec(), b"original".to_vec())
    );
    memory.write(0, b"replaced").unwrap();
    assert_eq!(
        (script.say([request]), contents(&memory)),
        (response.to_vec(), b"replaced".to_vec())
    );
}

#[test]
fn the_key_to_invalidate_is_in_a_sends_last_packet() {
    let (mut script, bytes) = (Script::connected(), pattern(MTU + 2, 0));
    let (key, long) = (THERE.rkey().get().to_be_bytes(), script.side.buffer(&bytes));
    script.side.post(Request::send_invalidate(Inline(b"hi"), THERE.rkey()));
    script.side.post(Request::send_invalidate(long, THERE.rkey()));
    let expected = [
        packet(SEND_ONLY_INVALIDATE, OUT).bytes(&key).bytes(b"hi"),
        packet(SEND_FIRST, OUT + 1).bytes(&bytes[..MTU]),
        packet(SEND_LAST_INVALIDATE, OUT + 2).bytes(&key).bytes(&bytes[MTU..]),
    ];
    assert_eq!(script.hear(), expected);
}

#[test]
fn a_bind_waits_for_the_requests_before_it_and_takes_no_psn() {
    let mut script = Script::connected();
    let side = &mut script.side;
    let (memory, qp, pd) = (side.exposed(&[0; 8], Access::BIND_WINDOW), side.qp, side.pd);
    let window = side.create_window(pd, WindowType::Two).unwrap();
    side.send(b"before");
    side.bind_window(qp, window, memory, Access::REMOTE_WRITE, 0).unwrap();
    side.send(b"after");
    assert_eq!(script.wait(TIMEOUT + MOMENT), vec![packet(SEND_ONLY, OUT).bytes(b"before"); 2]);
    assert!(!script.side.query_window(window).unwrap().is_bound());
    assert_eq!(script.say([answer(ACK, OUT, 1)]), [packet(SEND_ONLY, OUT + 1).bytes(b"after")]);
    assert!(script.side.query_window(window).unwrap().is_bound());
}

#[test]
fn a_window_that_closes_in_the_middle_of_a_write_takes_no_more_of_it() {
    let mut script = Script::connected();
    let side = &mut script.side;
    let (memory, qp, pd) = (side.exposed(&[0; 2 * MTU], Access::BIND_WINDOW), side.qp, side.pd);
    let window = side.create_window(pd, WindowType::One).unwrap();
    let at = side.bind_window(qp, window, memory.clone(), Access::REMOTE_WRITE, 0).unwrap();
    script.hear();
    script.say([packet(WRITE_FIRST, IN).reth(at, 512).bytes(&[1; MTU])]);
    script.side.destroy_window(window).unwrap();
    let answers = script.say([packet(WRITE_LAST, IN + 1).bytes(&[2; MTU])]);
    assert_eq!(answers, [answer(NAK_ACCESS, IN + 1, 0)]);
    assert_eq!(contents(&memory), [[1; MTU], [0; MTU]].concat());
}

#[test]
fn a_request_to_migrate_by_the_wrong_path_is_reported_once_and_dropped() {
    let mut script = Script::connected();
    let elsewhere = script.side.towards(
        [198, 18, 9, 9].into(),
        bareverbs::Qpn::new(2),
        bareverbs::Mtu::B256,
        0,
    );
    let rearm = QpAttr::ZERO.with_migration_state(MigrationState::Rearm);
    script.side.modify(&rearm.with_alternate_path(elsewhere.path()));
    let write = |psn| packet(WRITE_ONLY, psn).reth(THERE, 0);
    script.inject(&script.frame(&write(IN)));
    let [ack] = script.frames(MOMENT).try_into().unwrap();
    assert_eq!(ack[BTH + 1] & MIGRATED, 0);

    let migrating = edited(&script.frame(&write(IN + 1)), |frame| frame[BTH + 1] |= MIGRATED);
    (0..3).for_each(|_| script.inject(&migrating));
    assert_eq!(script.hear(), []);
    assert_eq!(script.side.events(), [EventKind::PathMigrationError(script.side.qp)]);
    assert_eq!(script.say([write(IN + 1)]), [answer(ACK, IN + 1, 2)]);
}
