//! A QP with an SRQ reaches its last WQE once for each failure, whether its device says so never, late or
//! too often.

use bareverbs::provider::Notice;
use bareverbs::{EventKind, Instant, QpConfig, QpSizes, QpState, Request, SrqAttr, Status};

use crate::faulty::Rig;
use crate::mock::Mock;

/// Its QP takes its receives from an SRQ.
fn shared() -> Rig {
    let mut rig = Rig::on(Mock::with_srq());
    rig.device.destroy_qp(rig.qp).unwrap();
    let srq = rig.device.create_srq(rig.pd, &SrqAttr::new(4)).unwrap();
    let config = QpConfig::rc(rig.pd, rig.cq, QpSizes::new(4, 4)).with_srq(srq);
    rig.qp = rig.device.create_qp(&config).unwrap();
    rig.start();
    rig
}

fn events(rig: &mut Rig) -> Vec<EventKind> {
    rig.device.poll(Instant::ZERO);
    let next = || {
        let event = rig.device.next_event()?;
        let kind = event.kind();
        rig.device.ack_event(event);
        Some(kind)
    };
    std::iter::from_fn(next).collect()
}

#[test]
fn a_device_that_never_says_so_still_gives_one_for_each_failure() {
    let mut rig = shared();
    let (last, fatal) = (EventKind::LastWqeReached(rig.qp), EventKind::QpFatal(rig.qp));
    rig.move_to(QpState::Error).unwrap();
    assert_eq!(rig.device.deadline(), Some(Instant::ZERO), "a sleeper must poll for it");
    assert_eq!(events(&mut rig), [last]);
    rig.move_to(QpState::Error).unwrap();
    assert_eq!((events(&mut rig), rig.device.deadline()), (vec![], None));

    rig.move_to(QpState::Reset).unwrap();
    rig.start();
    rig.notify(Notice::Object(fatal));
    assert_eq!(events(&mut rig), [fatal, last]);
}

#[test]
fn a_failed_completion_is_enough_for_one() {
    let mut rig = shared();
    rig.device.post_send(rig.qp, Request::send(())).unwrap();
    rig.device.view().report(0, Status::RetryExceeded);
    assert_eq!(rig.device.poll_cq(rig.cq).unwrap().unwrap().status(), Status::RetryExceeded);
    assert_eq!(events(&mut rig), [EventKind::LastWqeReached(rig.qp)]);
}

#[test]
fn the_devices_own_word_adds_none_and_does_not_fail_a_qp_that_was_reset_since() {
    let mut rig = shared();
    let last = EventKind::LastWqeReached(rig.qp);
    rig.move_to(QpState::Error).unwrap();
    (0..2).for_each(|_| rig.notify(Notice::Object(last)));
    assert_eq!(events(&mut rig), [last]);

    rig.move_to(QpState::Reset).unwrap();
    rig.start();
    rig.notify(Notice::Object(last));
    assert_eq!(events(&mut rig), []);
    assert_eq!(rig.device.query_qp(rig.qp).unwrap().state(), QpState::Rts);
}

#[test]
fn a_qp_with_no_srq_has_none() {
    let mut rig = Rig::new();
    rig.move_to(QpState::Error).unwrap();
    assert_eq!(events(&mut rig), []);
}
