//! A program that runs only when the card interrupts it, or at its deadline.

use std::time::Duration;

use bareverbs::{ConnectParams, EndpointState, EventKind, Instant, Port, Status};
use bareverbs_connectx_model::Options;
use bareverbs_tests::cards::CONFIG;
use bareverbs_tests::conformance::Clock;

use crate::rig::{Rig, message};

const VECTOR: u16 = 3;

fn rig() -> Rig {
    Rig::with(&CONFIG.with_vector(VECTOR), Options::default())
}

/// Runs the program's loop until `check` gives something, which must be long before the health check
/// would have woken it anyway.
#[track_caller]
fn awake<T>(rig: &mut Rig, mut check: impl FnMut(&mut Rig) -> Option<T>) -> T {
    let end = rig.bench.now().after(Duration::from_millis(20));
    loop {
        rig.ours.poll(rig.bench.now());
        if let Some(found) = check(rig) {
            return found;
        }
        let deadline = rig.ours.prepare_sleep().unwrap();
        while rig.bench.now() < deadline && rig.card.take_interrupts() != 1 << VECTOR {
            assert!(rig.bench.now() < end, "nothing woke the program");
            let due = rig.peer.poll(rig.bench.now());
            rig.bench.sleep_until(Instant::earliest(due, Some(deadline)).unwrap());
        }
    }
}

#[test]
fn arp_the_handshake_and_every_completion_wake_it() {
    let mut rig = rig();
    let (address, qp) = ((rig.ours.ip, 7), rig.ours.qp);
    let listener = rig.ours.listen(address, 1).unwrap();
    rig.peer.device.connect(rig.peer.qp, address, &ConnectParams::new()).unwrap();
    let endpoint = awake(&mut rig, |rig| rig.ours.next_request(listener).unwrap());
    rig.ours.accept(endpoint, qp, &ConnectParams::new()).unwrap();
    let state = |rig: &Rig| rig.ours.endpoint(endpoint).unwrap().state();
    awake(&mut rig, |rig| (state(rig) == EndpointState::Connected).then_some(()));

    // More than the four sequence numbers of a CQ's requests.
    for round in 0..9 {
        rig.ours.await_message(1);
        rig.peer.say(&[round]);
        assert_eq!(message(awake(&mut rig, |rig| rig.ours.take())), [round]);
        rig.peer.await_message(1);
        rig.ours.say(&[round]);
        assert_eq!(awake(&mut rig, |rig| rig.ours.take()).status(), Status::Success);
    }
    rig.close();
}

#[test]
fn the_carrier_and_a_request_for_pages_wake_it() {
    let mut rig = rig();
    for (is_up, event) in
        [(false, EventKind::PortError as fn(_) -> _), (true, EventKind::PortActive)]
    {
        rig.card.with_link(|link| link.set_carrier(is_up));
        assert_eq!(awake(&mut rig, |rig| rig.ours.event()), event(Port::FIRST));
    }
    let before = rig.card.summary().pages;
    rig.ours.prepare_sleep();
    rig.card.take_interrupts();
    rig.card.want_pages(500);
    assert_eq!(rig.card.take_interrupts(), 1 << VECTOR);
    awake(&mut rig, |rig| (rig.card.summary().pages > before).then_some(()));
    rig.close();
}

#[test]
fn a_completion_from_just_before_the_sleep_cuts_it_short_once() {
    let mut rig = Rig::connected();
    rig.peer.await_message(1);
    rig.ours.say(b"x");
    rig.run_for(Duration::from_millis(1));
    let now = rig.bench.now();
    assert!(rig.ours.prepare_sleep() <= Some(now));
    rig.ours.poll(now);
    assert!(rig.ours.prepare_sleep() > Some(now));
}
