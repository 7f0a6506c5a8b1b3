//! Draining a send queue, recovering one that has failed, and time-wait.

use QpState::{Error, Reset, Rts, Sqd, Sqe};
use bareverbs::raw::{Operation, Payload, RecvRequest, SendRequest, Sge};

use super::prelude::*;
use crate::conformance::harness::raw::{Region, expect, make_raw, next, post, post_recv, send};

const DRAIN: QpAttr = QpAttr::to(Sqd).with_notify_drained(true);

/// Has a request of `a`, a raw unreliable QP, fail for its key, with one more behind it. Checks that
/// `a` still receives what `b` sends by `ask`, and then sends again.
fn recovers(a: &mut End, b: &mut End, operation: Operation, ask: Request<()>) -> Outcome {
    let room = Region::new(a, &blank(64), Access::LOCAL_WRITE)?;
    let [good] = room.part(0, 8);
    let bad = [Sge::new(good.address(), 8, Lkey::new(good.lkey().get() ^ 0x100))];
    let request = |wr_id, list| SendRequest::new(wr_id, operation, Payload::Segments(list));
    post_recv(a, &[RecvRequest::new(9, &room.part(0, 64))])?;
    b.await_message(64);
    post(a, &[request(1, &bad), request(2, &[])])?;
    assert_ne!(next(a, b, 1).status(), Success);
    expect(a, b, 2, Flushed);
    let can_recover = a.attr.capabilities().contains(Capabilities::SQE_RECOVERY);
    assert_eq!(a.state(), if can_recover { Sqe } else { Error });
    needs(a, Capabilities::SQE_RECOVERY)?;

    post(a, &[request(3, &[])])?;
    expect(a, b, 3, Flushed);
    b.perform(a, ask);
    expect(a, b, 9, Success);
    a.modify(QpAttr::to(Rts));
    post(a, &[request(4, &[]).with_immediate(Some(4))])?;
    expect(a, b, 4, Success);
    assert_eq!(b.done(a).immediate(), Some(4));
    Ok(())
}

define_cases!(
    fn an_idle_queue_drains_at_once_and_says_so_only_if_asked(a: &mut End, b: &mut End) {
        needs(a, Capabilities::DRAIN)?;
        connect(a, b);
        a.modify(DRAIN);
        assert_eq!(a.event(b), EventKind::SendQueueDrained(a.qp));
        assert!(!a.device.query_qp(a.qp)?.is_draining());
        a.modify(QpAttr::to(Rts));
        a.modify(QpAttr::to(Sqd));
        linger(a, b);
    }

    fn a_request_that_has_started_finishes_first(a: &mut End, b: &mut End) {
        needs(a, Capabilities::DRAIN)?;
        connect(a, b);
        let first_psn = a.device.query_qp(a.qp)?.send_psn();
        a.post(Request::send(Inline(b"slow")));
        let has_started = |a: &mut End| a.device.query_qp(a.qp).unwrap().send_psn() != first_psn;
        until(a, b, "the send to start", |a, _| has_started(a).then_some(()));
        a.modify(DRAIN);
        linger(a, b);
        let early = a.device.modify_qp(a.qp, &QpAttr::ZERO.with_retry_count(1));
        let is_draining = a.device.query_qp(a.qp)?.is_draining();

        b.await_message(4);
        assert_eq!(a.event(b), EventKind::SendQueueDrained(a.qp));
        let is_unfinished = a.device.peek_cq(a.cq)? == 0;
        if a.shows(LinuxBug::EarlyDrain, is_unfinished) {
            return Ok(());
        }
        assert!(is_draining && !is_unfinished);
        refused(early, InvalidState);
        assert_eq!((b.message(a), a.done(b).byte_len()), (b"slow".to_vec(), 4));
        a.modify(QpAttr::ZERO.with_retry_count(5).with_path(a.path_to(b)));
        a.modify(QpAttr::to(Rts));
        assert_eq!(a.device.query_qp(a.qp)?.retry_count(), 5);
        a.reaches(b);
    }

    fn a_datagram_qp_holds_its_sends_too(a: &mut End, b: &mut End) {
        needs(a, Capabilities::DRAIN)?;
        let to = datagram_ends(a, b)?;
        a.modify(DRAIN);
        assert_eq!(a.event(b), EventKind::SendQueueDrained(a.qp));
        (0..2).for_each(|_| b.await_message(64));
        a.post(Request::send_to(Inline(b"held"), to));
        b.stays_quiet(a);
        a.modify(QpAttr::to(Rts));
        a.tell(b, to, b"next");
        a.done(b);
        assert_eq!([b.datagram(a), b.datagram(a)], [b"held", b"next"]);
    }

    fn a_uc_qp_recovers_from_a_failed_send(a: &mut End, b: &mut End) {
        switch_to_uc(a, b)?;
        make_raw(a, 8, |config| config.with_qp_type(QpType::Uc));
        connect(a, b);
        recovers(a, b, Operation::Send, Request::send(()))?;
    }

    fn a_ud_qp_recovers_from_a_failed_send(a: &mut End, b: &mut End) {
        let to = datagram_ends(a, b)?;
        make_raw(a, 8, |config| config.with_qp_type(QpType::Ud));
        a.device.start_qp(a.qp, a.port, QKEY)?;
        let back = b.destination(a);
        recovers(a, b, Operation::SendTo(to), Request::send_to((), back))?;
    }

    fn a_safe_qp_recovers_and_keeps_its_receives(a: &mut End, b: &mut End) {
        needs(a, Capabilities::SQE_RECOVERY | Capabilities::WINDOWS_2)?;
        switch_to_uc(a, b)?;
        connect(a, b);
        a.await_message(4);
        let behind = a.buffer(b"behind");
        a.post(Request::invalidate(Rkey::new(1)));
        a.post(Request::send(behind));
        assert_ne!(a.next(b).status(), Success);
        assert_eq!((a.ends_with(b, Flushed).bytes(), a.state()), (b"behind".to_vec(), Sqe));
        a.modify(QpAttr::to(Rts));
        a.reaches(b);
        b.perform(a, Request::send(Inline(b"kept")));
        assert_eq!(a.message(b), b"kept");
    }

    fn an_rc_qp_has_no_such_state(a: &mut End, b: &mut End) {
        make_raw(a, 8, |config| config);
        connect(a, b);
        refused(a.device.modify_qp(a.qp, &QpAttr::to(Sqe)), InvalidState);
        post(a, &[send(1, &[Sge::new(8, 8, Lkey::new(0x7777_7777))])])?;
        assert_ne!(next(a, b, 1).status(), Success);
        refused(a.device.modify_qp(a.qp, &QpAttr::to(Rts)), InvalidState);
    }

    fn a_connection_that_ends_is_in_time_wait_for_a_while(a: &mut End, b: &mut End) {
        let is_waiting = |end: &End| end.device.query_qp(end.qp).unwrap().is_in_time_wait();
        a.init();
        a.modify(QpAttr::to(Reset));
        assert!(!is_waiting(a));
        connect_with(a, b, Terms { ack_timeout: AckTimeout::new(12), ..Terms::DEFAULT });
        assert!(!is_waiting(a));
        a.modify(QpAttr::to(Reset));
        assert!(is_waiting(a));
        until(a, b, "the end of time-wait", |a, _| (!is_waiting(a)).then_some(()));
    }

    fn a_queue_that_has_gone_round_drains_too(a: &mut End, b: &mut End) {
        needs(a, Capabilities::DRAIN)?;
        a.replace_qp(a.config(QpSizes::new(1, 1).with_max_inline(1)));
        connect(a, b);
        let target = b.exposed(&[0], Access::REMOTE_WRITE);
        (0..8).for_each(|_| _ = a.perform(b, Request::write(Inline(b"x"), target.remote())));
        a.modify(DRAIN);
        a.raises(b, EventKind::SendQueueDrained, LinuxBug::EndlessDrain);
        a.modify(QpAttr::to(Reset));
    }
);
