//! Peeking at a CQ, taking a batch, and polling and arming in one step.

use std::cell::Cell;

use super::prelude::*;
use crate::conformance::harness::raw::{make_raw, post, send};

thread_local!(static CALLS: Cell<u32> = const { Cell::new(0) });

/// Connects, and gives `b` a handler and receives with the contexts 0 to 7.
fn prepare(a: &mut End, b: &mut End) {
    connect(a, b);
    CALLS.set(0);
    b.device
        .set_completion_handler(Some(CompletionHandler::new(|_, _| CALLS.set(CALLS.get() + 1), 0)));
    (0..8).for_each(|context| b.post_recv((), context));
}

/// Has `a` send until `b`'s CQ, which is empty, has `count` completions.
#[track_caller]
fn fill(a: &mut End, b: &mut End, count: usize) {
    (0..count).for_each(|_| _ = a.perform(b, Request::send(())));
    until(a, b, "the receives", |_, b| (b.device.peek_cq(b.cq) == Ok(count)).then_some(()));
}

define_cases!(
    fn a_peek_counts_and_takes_nothing(a: &mut End, b: &mut End) {
        prepare(a, b);
        assert_eq!(b.device.peek_cq(b.cq)?, 0);
        fill(a, b, 3);
        assert_eq!((b.done(a).context(), b.device.peek_cq(b.cq)?), (0, 2));
        assert_eq!(b.device.completions(b.cq).count(), 2);
        refused(b.device.peek_cq(a.cq), InvalidHandle);
    }

    fn a_batch_that_is_left_halfway_loses_nothing(a: &mut End, b: &mut End) {
        prepare(a, b);
        fill(a, b, 5);
        for (wanted, expected) in [(2, &[0, 1][..]), (9, &[2, 3, 4])] {
            let batch = b.device.completions(b.cq).take(wanted);
            assert_eq!(batch.map(|done| done.unwrap().context()).collect::<Vec<_>>(), expected);
        }
        assert_eq!(b.device.completions(a.cq).map(|done| refused(done, InvalidHandle)).count(), 1);
    }

    fn poll_and_rearm_arms_only_once_the_cq_is_empty(a: &mut End, b: &mut End) {
        prepare(a, b);
        fill(a, b, 2);
        assert!(
            matches!(b.device.poll_and_rearm(b.cq, Arm::Next)?, Polled::More(it) if it.context() == 0)
        );
        assert!(
            matches!(b.device.poll_and_rearm(b.cq, Arm::Next)?, Polled::Last(it) if it.context() == 1)
        );
        for calls in 1..3 {
            fill(a, b, 1);
            until(a, b, "the handler", |_, _| (CALLS.get() >= calls).then_some(()));
            b.done(a);
            assert!(matches!(b.device.poll_and_rearm(b.cq, Arm::Next)?, Polled::Empty));
        }
    }

    fn a_refused_arming_takes_no_completion(a: &mut End, b: &mut End) {
        prepare(a, b);
        fill(a, b, 1);
        refused(b.device.poll_and_rearm(b.cq, Arm::After(0)), InvalidParameter);
        assert_eq!(b.done(a).context(), 0);
    }

    fn a_raw_cq_has_the_same_outcomes(a: &mut End, b: &mut End) {
        make_raw(a, 4, |config| config);
        prepare(a, b);
        post(a, &[send(7, &[]), send(8, &[])])?;
        until(a, b, "the sends", |a, _| (a.device.peek_cq(a.cq) == Ok(2)).then_some(()));
        let mut poll = || a.device.raw().poll_and_rearm(a.cq, Arm::Next).unwrap();
        assert!(matches!(poll(), Polled::More(it) if it.wr_id() == 7));
        assert!(matches!(poll(), Polled::Last(it) if it.wr_id() == 8));
        assert!(matches!(poll(), Polled::Empty));
        (0..2).for_each(|_| _ = b.done(a));
    }
);
