//! Armed CQs, and the handlers that they call.

use std::cell::RefCell;

use super::prelude::*;

const CONTEXT: u64 = 0xc0ffee;

thread_local!(static CALLS: RefCell<Vec<(u64, Cq)>> = const { RefCell::new(Vec::new()) });

fn record(context: u64, cq: Cq) {
    CALLS.with_borrow_mut(|calls| calls.push((context, cq)));
}

/// Connects, gives `b` a handler and some receives, and arms its CQ.
fn prepare(a: &mut End, b: &mut End, arm: Arm) -> Outcome {
    CALLS.take();
    connect(a, b);
    (0..3).for_each(|_| b.post_recv((), 0));
    b.device.set_completion_handler(Some(CompletionHandler::new(record, CONTEXT)));
    Ok(b.device.arm_cq(b.cq, arm)?)
}

/// Waits for the one call about `b`'s CQ.
#[track_caller]
fn assert_called(a: &mut End, b: &mut End, context: u64) {
    let calls = until(a, b, "the handler", |_, _| Some(CALLS.take()).filter(|all| !all.is_empty()));
    assert_eq!(calls, [(context, b.cq)]);
}

#[track_caller]
fn assert_not_called(a: &mut End, b: &mut End) {
    linger(a, b);
    assert_eq!(CALLS.take(), []);
}

define_cases!(
    fn the_next_completion_calls_once_for_each_arming(a: &mut End, b: &mut End) {
        prepare(a, b, Arm::Next)?;
        assert_not_called(a, b);
        a.perform(b, Request::send(()));
        assert_called(a, b, CONTEXT);
        assert!(b.device.poll_cq(b.cq)?.is_some());

        a.perform(b, Request::send(()));
        b.done(a);
        assert_not_called(a, b);

        b.device.arm_cq(b.cq, Arm::Next)?;
        a.perform(b, Request::send(()));
        assert_called(a, b, CONTEXT);
        b.done(a);
    }

    fn a_finished_send_calls_too(a: &mut End, b: &mut End) {
        prepare(a, b, Arm::Next)?;
        b.post(Request::write((), RemoteAddr::new(0, Rkey::new(0))));
        assert_called(a, b, CONTEXT);
        assert!(b.device.poll_cq(b.cq)?.is_some());
    }

    fn only_a_solicited_message_calls_a_cq_that_waits_for_one(a: &mut End, b: &mut End) {
        prepare(a, b, Arm::Solicited)?;
        a.perform(b, Request::send(()));
        b.done(a);
        assert_not_called(a, b);
        a.perform(b, Request::send(()).solicited());
        assert_called(a, b, CONTEXT);
        b.done(a);
    }

    fn a_long_write_with_immediate_data_can_be_solicited(a: &mut End, b: &mut End) {
        prepare(a, b, Arm::Solicited)?;
        let (source, target) = (a.buffer(&pattern(5000)), b.exposed(&blank(5000), Access::REMOTE));
        a.perform(b, Request::write(source, target.remote()).with_immediate(1).solicited());
        assert_called(a, b, CONTEXT);
        b.done(a);
    }

    fn a_failure_counts_as_solicited(a: &mut End, b: &mut End) {
        prepare(a, b, Arm::Solicited)?;
        b.post(Request::write(Inline(b"oops"), RemoteAddr::new(8, Rkey::new(0xbad))));
        b.breaks(a);
        linger(a, b);
        if !b.shows(LinuxBug::UnsolicitedFailure, CALLS.with_borrow(Vec::is_empty)) {
            assert_called(a, b, CONTEXT);
        }
        for status in [RemoteAccessError, Flushed, Flushed, Flushed] {
            b.ends_with(a, status);
        }
        a.breaks_with(b, EventKind::QpAccessError);
    }

    fn a_flush_that_the_program_asks_for_calls_too(a: &mut End, b: &mut End) {
        prepare(a, b, Arm::Next)?;
        b.modify(QpAttr::to(QpState::Error));
        assert_called(a, b, CONTEXT);
        (0..3).for_each(|_| _ = b.ends_with(a, Flushed));
    }

    fn arming_for_any_completion_outranks_arming_for_solicited_ones(a: &mut End, b: &mut End) {
        prepare(a, b, Arm::Solicited)?;
        b.device.arm_cq(b.cq, Arm::Next)?;
        b.device.arm_cq(b.cq, Arm::Solicited)?;
        a.perform(b, Request::send(()));
        assert_called(a, b, CONTEXT);
        b.done(a);
    }

    fn a_count_calls_at_its_last_completion(a: &mut End, b: &mut End) {
        needs(b, Capabilities::NOTIFY_AFTER_N)?;
        refused(b.device.arm_cq(b.cq, Arm::After(0)), InvalidParameter);
        prepare(a, b, Arm::After(3))?;
        for _ in 0..3 {
            assert_not_called(a, b);
            a.perform(b, Request::send(()));
        }
        assert_called(a, b, CONTEXT);
        (0..3).for_each(|_| _ = b.done(a));
    }

    fn a_cqs_own_handler_outranks_the_clients(a: &mut End, b: &mut End) {
        prepare(a, b, Arm::Next)?;
        b.device.set_cq_handler(b.cq, Some(CompletionHandler::new(record, 7)))?;
        a.perform(b, Request::send(()));
        assert_called(a, b, 7);
        b.done(a);
    }

    fn an_armed_cq_can_be_destroyed_with_a_call_pending(a: &mut End, b: &mut End) {
        prepare(a, b, Arm::Next)?;
        b.device.destroy_qp(b.qp)?;
        while b.device.poll_cq(b.cq)?.is_some() {}
        b.device.destroy_cq(b.cq)?;
        refused(b.device.arm_cq(b.cq, Arm::Next), InvalidHandle);
        assert_not_called(a, b);
    }
);
