//! Handlers and wakers.

use std::cell::RefCell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::task::{Context, Poll, Waker};
use std::thread;

use bareverbs::{Arm, CompletionHandler, Cq, EventHandler, Port, QpAttr, QpState, Request, Status};
use bareverbs_shim::sim::Node;

use crate::rig::{Connection, Queues, Rig, SharedNode, Task, User, status};

thread_local! {
    static DEVICE: RefCell<Option<SharedNode>> = const { RefCell::new(None) };
    static HEARD: RefCell<Vec<(u64, Option<Cq>)>> = const { RefCell::new(Vec::new()) };
}

/// Takes the device's lock, so a call under the lock would never return.
fn hear(context: u64, cq: Option<Cq>) {
    DEVICE.with_borrow(|device| device.as_ref().unwrap().with(|_| ()));
    HEARD.with_borrow_mut(|heard| heard.push((context, cq)));
}

fn on_completion(context: u64) -> Option<CompletionHandler> {
    Some(CompletionHandler::new(|context, cq| hear(context, Some(cq)), context))
}

fn connected() -> (Rig, User, Connection) {
    let mut rig = Rig::new();
    DEVICE.set(Some(rig.shared.clone()));
    let user = rig.open();
    let connection = rig.connect(&user);
    user.with(|node| {
        node.set_completion_handler(on_completion(1));
        (0..8).for_each(|_| node.post_recv(connection.ours.qp, (), 0).unwrap());
    });
    (rig, user, connection)
}

/// Has the peer send, and gives what the handlers heard.
fn deliver(rig: &mut Rig, from: Queues, request: Request<()>) -> Vec<(u64, Option<Cq>)> {
    rig.peer.post_send(from.qp, request).unwrap();
    rig.settle();
    HEARD.take()
}

fn poll(user: &User, cq: Cq, waker: &Waker) -> Poll<Status> {
    let polled = user.with(|node| node.poll_completion(cq, &mut Context::from_waker(waker)));
    polled.map(|outcome| outcome.map_or_else(|error| error.status(), |done| done.status()))
}

/// Makes a CQ whose notification is due.
fn notifying_cq(node: &mut Node, handler: Option<CompletionHandler>) -> Cq {
    let Queues { cq, qp, .. } = Queues::new(node);
    node.set_cq_handler(cq, handler).unwrap();
    node.modify_qp(qp, &QpAttr::init(Port::FIRST)).unwrap();
    node.post_recv(qp, (), 0).unwrap();
    node.arm_cq(cq, Arm::Next).unwrap();
    node.destroy_qp(qp).unwrap();
    cq
}

#[test]
fn an_armed_cq_notifies_once() {
    let (mut rig, user, Connection { ours, theirs, .. }) = connected();
    assert_eq!(deliver(&mut rig, theirs, Request::send(())), []);
    user.with(|node| node.arm_cq(ours.cq, Arm::Next)).unwrap();
    assert_eq!(deliver(&mut rig, theirs, Request::send(())), [(1, Some(ours.cq))]);
    assert_eq!(deliver(&mut rig, theirs, Request::send(())), []);
}

#[test]
fn a_cqs_own_handler_comes_before_its_clients() {
    let (mut rig, user, Connection { ours, theirs, .. }) = connected();
    user.with(|node| {
        node.set_cq_handler(ours.cq, on_completion(2)).unwrap();
        assert_eq!(node.cq_handler(ours.cq).unwrap().unwrap().context(), 2);
        assert_eq!(node.completion_handler().unwrap().context(), 1);
        node.arm_cq(ours.cq, Arm::Next).unwrap();
    });
    assert_eq!(deliver(&mut rig, theirs, Request::send(())), [(2, Some(ours.cq))]);
}

#[test]
fn a_cq_armed_for_solicited_messages_ignores_the_others() {
    let (mut rig, user, Connection { ours, theirs, .. }) = connected();
    user.with(|node| node.arm_cq(ours.cq, Arm::Solicited)).unwrap();
    assert_eq!(deliver(&mut rig, theirs, Request::send(())), []);
    assert_eq!(deliver(&mut rig, theirs, Request::send(()).solicited()), [(1, Some(ours.cq))]);
}

#[test]
fn a_cq_armed_for_a_count_waits_for_it() {
    let (mut rig, user, Connection { ours, theirs, .. }) = connected();
    let arm = |count| user.with(|node| node.arm_cq(ours.cq, Arm::After(count)));
    assert_eq!(status(arm(0)), Status::InvalidParameter);
    arm(3).unwrap();
    let heard = [(); 4].map(|()| deliver(&mut rig, theirs, Request::send(()).solicited()).len());
    assert_eq!(heard, [0, 0, 1, 0]);
}

#[test]
fn completions_that_core_flushes_notify_too() {
    let (_rig, user, Connection { ours, .. }) = connected();
    user.with(|node| node.modify_qp(ours.qp, &QpAttr::to(QpState::Error))).unwrap();
    user.with(|node| {
        while node.poll_cq(ours.cq).unwrap().is_some() {}
        node.arm_cq(ours.cq, Arm::Solicited).unwrap();
    });
    assert_eq!(HEARD.take(), []);
    user.with(|node| node.post_recv(ours.qp, (), 0)).unwrap();
    assert_eq!(HEARD.take(), [(1, Some(ours.cq))]);
}

#[test]
fn no_notification_is_lost_when_many_are_due_at_once() {
    let (_rig, user, _) = connected();
    let cqs = user.with(|node| [(); 50].map(|()| (1, Some(notifying_cq(node, None)))));
    assert_eq!(HEARD.take(), cqs);
}

#[test]
fn a_call_that_another_thread_makes_due_follows_the_running_handler() {
    fn meanwhile(context: u64, cq: Cq) {
        let device = DEVICE.with_borrow(|device| device.clone().unwrap());
        let other = move || device.with(|node| notifying_cq(node, on_completion(3)));
        thread::spawn(other).join().unwrap();
        hear(context, Some(cq));
    }
    let (_rig, user, _) = connected();
    user.with(|node| notifying_cq(node, Some(CompletionHandler::new(meanwhile, 2))));
    assert!(matches!(HEARD.take()[..], [(2, _), (3, _)]));
}

#[test]
fn a_handler_that_panics_loses_no_other_call() {
    let (_rig, user, _) = connected();
    for place in 0..3 {
        let mut handlers = [None; 3];
        handlers[place] = Some(CompletionHandler::new(|_, _| panic!("in a handler"), 0));
        let notify = || user.with(|node| handlers.map(|handler| notifying_cq(node, handler)));
        assert!(catch_unwind(AssertUnwindSafe(notify)).is_err());
        assert_eq!(HEARD.take().len(), 2);
    }
    let cq = user.with(|node| notifying_cq(node, None));
    assert_eq!(HEARD.take(), [(1, Some(cq))]);
}

#[test]
fn a_poll_under_the_lock_settles_the_deadline_of_a_flush() {
    let (rig, user, _) = connected();
    let (cq, deadline) = user.with(|node| {
        let cq = notifying_cq(node, None);
        node.poll(rig.fabric.now());
        (cq, node.deadline())
    });
    assert!(deadline.is_none_or(|deadline| deadline > rig.fabric.now()), "{deadline:?}");
    assert_eq!(HEARD.take(), [(1, Some(cq))]);
}

#[test]
fn each_clients_event_handler_is_called() {
    let (mut rig, user, _) = connected();
    let other = rig.open();
    for (client, context) in [(&user, 5), (&other, 6)] {
        let handler = EventHandler::new(|context| hear(context, None), context);
        client.with(|node| node.set_event_handler(Some(handler)));
    }
    rig.set_carrier(false);
    assert_eq!(HEARD.take(), [(5, None), (6, None)]);
    rig.settle();
    assert_eq!(HEARD.take(), []);
}

#[test]
fn a_task_is_woken_by_its_completion_and_no_handler_is_called() {
    let (mut rig, user, Connection { ours, theirs, .. }) = connected();
    let (task, waker) = Task::new(&rig);
    assert_eq!([(); 2].map(|()| poll(&user, ours.cq, &waker)), [Poll::Pending; 2]);
    assert_eq!(task.wakes(), 0);
    assert_eq!(deliver(&mut rig, theirs, Request::send(())), []);
    assert_eq!((task.wakes(), poll(&user, ours.cq, &waker)), (1, Poll::Ready(Status::Success)));
}

#[test]
fn a_task_is_woken_when_it_is_displaced_or_its_wait_is_cancelled() {
    let rig = Rig::new();
    let user = rig.open();
    let cq = user.with(|node| node.create_cq(1)).unwrap();
    let ((first, first_waker), (second, second_waker)) = (Task::new(&rig), Task::new(&rig));
    assert!(poll(&user, cq, &first_waker).is_pending());
    assert!(poll(&user, cq, &second_waker).is_pending());
    assert_eq!((first.wakes(), second.wakes()), (1, 0));
    user.with(|node| node.close());
    assert_eq!(
        (second.wakes(), poll(&user, cq, &second_waker)),
        (1, Poll::Ready(Status::Cancelled))
    );
}

#[test]
fn the_runner_is_woken_only_when_its_deadline_comes_forward() {
    let (mut rig, user, Connection { ours, .. }) = connected();
    rig.settle();
    let (runner, waker) = Task::new(&rig);
    rig.shared.with(|node| node.wake_when_sooner(&waker));
    user.with(|node| node.query_qp(ours.qp)).unwrap();
    assert_eq!(runner.wakes(), 0);
    user.with(|node| node.post_send(ours.qp, Request::send(()))).unwrap();
    assert_eq!(runner.wakes(), 1);
}
