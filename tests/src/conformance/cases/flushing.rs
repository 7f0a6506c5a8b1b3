//! Stopping a QP: every buffer comes back exactly once, and a reset QP is as good as new.

use super::prelude::*;

/// Fills both queues with requests that cannot finish, lets `stop` act, and checks the flush.
#[track_caller]
fn check_flush(a: &mut End, b: &mut End, stop: impl FnOnce(&mut End)) {
    let (qp, payloads) = (a.qp, [(); 40].map(|()| pattern(8)));
    for (payload, context) in payloads.iter().zip(0..) {
        let parts = [a.buffer(&payload[..3]), a.buffer(&payload[3..])];
        if context % 2 == 0 {
            a.post_recv(parts, context);
        } else {
            a.post(Request::send(parts).with_context(context));
        }
    }
    a.stays_quiet(b);
    stop(a);

    let mut flushed: Vec<_> = payloads.iter().map(|_| a.ends_with(b, Flushed)).collect();
    // Each queue keeps its order, but the two may interleave.
    flushed.sort_by_key(|completion| completion.opcode() == Opcode::Send);
    let contexts = (0..40).step_by(2).chain((1..40).step_by(2));
    for (completion, context) in flushed.into_iter().zip(contexts) {
        assert_eq!((completion.context(), completion.qp()), (context as u64, qp));
        assert_bytes(&completion.bytes(), &payloads[context]);
    }
    a.stays_quiet(b);
}

define_cases!(
    fn the_error_state_flushes_both_queues(a: &mut End, b: &mut End) {
        connect(a, b);
        check_flush(a, b, |a| a.modify(QpAttr::to(QpState::Error)));
        assert_eq!(b.state(), QpState::Rts);
    }

    fn a_reset_flushes_both_queues(a: &mut End, b: &mut End) {
        connect(a, b);
        check_flush(a, b, |a| a.modify(QpAttr::to(QpState::Reset)));
        assert_eq!(a.state(), QpState::Reset);
    }

    fn destroying_flushes_both_queues(a: &mut End, b: &mut End) {
        connect(a, b);
        check_flush(a, b, |a| a.replace_qp(a.config(SIZES)));
    }

    fn a_failed_qp_flushes_what_is_posted_later(a: &mut End, b: &mut End) {
        connect(a, b);
        a.modify(QpAttr::to(QpState::Error));
        b.await_message(8);
        let (message, room) = (a.buffer(b"message"), a.buffer(b"room"));
        a.post(Request::send(message));
        assert_eq!(a.ends_with(b, Flushed).bytes(), b"message");
        a.post_recv(room, 0);
        assert_eq!(a.ends_with(b, Flushed).bytes(), b"room");
        b.stays_quiet(a);
    }

    fn what_had_finished_is_not_flushed(a: &mut End, b: &mut End) {
        connect(a, b);
        (0..3).for_each(|_| b.await_message(5));
        a.perform(b, Request::send(Inline(b"first")));
        // The second is acknowledged only after the first has completed at the peer.
        a.perform(b, Request::write((), RemoteAddr::new(0, Rkey::new(0))));
        b.device.destroy_qp(b.qp)?;
        assert_eq!(b.message(a), b"first");
        (0..2).for_each(|_| _ = b.ends_with(a, Flushed));
    }

    fn a_read_that_is_stopped_midway_writes_no_more(a: &mut End, b: &mut End) {
        let len = 200 * connect(a, b);
        let (source, room) = (b.exposed(&pattern(len), Access::REMOTE), a.buffer(&blank(len)));
        let room = a.device.expose(room, Access::REMOTE_READ)?;
        a.post(Request::read(room.clone(), source.remote()));
        until(a, b, "the first byte", |_, _| {
            let mut first = [BLANK];
            room.read(0, &mut first).unwrap();
            (first != [BLANK]).then_some(())
        });
        a.modify(QpAttr::to(QpState::Error));
        assert!(matches!(a.next(b).status(), Flushed | Success));
        room.write(0, &blank(len))?;
        a.stays_quiet(b);
        assert_bytes(&contents(&room), &blank(len));
    }

    fn a_reset_qp_reconnects_with_nothing_left_over(a: &mut End, b: &mut End) {
        for _ in 0..3 {
            connect(a, b);
            a.reaches(b);
            b.reaches(a);
            check_flush(a, b, |a| a.modify(QpAttr::to(QpState::Reset)));
            b.modify(QpAttr::to(QpState::Reset));
        }
    }

    fn failed_qps_are_reset_and_reconnected_to_new_peers(a: &mut End, b: &mut End) {
        connect(a, b);
        a.post(Request::write(Inline(b"oops"), RemoteAddr::new(8, Rkey::new(0xbad))));
        a.ends_with(b, RemoteAccessError);
        b.breaks_with(a, EventKind::QpAccessError);
        let failed = (a.qp, b.qp);
        let fresh = (a.device.create_qp(&a.config(SIZES))?, b.device.create_qp(&b.config(SIZES))?);
        reset(a, b);
        for pair in [(failed.0, fresh.1), (fresh.0, failed.1)] {
            (a.qp, b.qp) = pair;
            connect(a, b);
            a.reaches(b);
            b.reaches(a);
        }
    }
);
