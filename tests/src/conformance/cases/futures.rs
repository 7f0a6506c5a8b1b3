//! The waits under the futures. A task here is polled again only once it has been woken.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, Wake, Waker};

use super::prelude::*;

#[derive(Default)]
struct Task(AtomicBool);

impl Wake for Task {
    fn wake(self: Arc<Self>) {
        self.0.store(true, Ordering::Relaxed);
    }
}

/// Checks that `wait` on `end` is pending, runs `cause`, and gives what the wait then comes to.
#[track_caller]
fn woken_by<T>(
    (end, peer): (&mut End, &mut End),
    wait: impl Fn(&mut Device, &mut Context<'_>) -> Poll<Result<T>>,
    cause: impl FnOnce(&mut End, &mut End),
) -> Result<T> {
    let task = Arc::new(Task::default());
    let waker = Waker::from(task.clone());
    let poll = |end: &mut End| wait(&mut end.device, &mut Context::from_waker(&waker));
    assert!(poll(end).is_pending());
    cause(end, peer);
    until(end, peer, "the task to be woken and ready", |end, _| {
        match task.0.swap(false, Ordering::Relaxed).then(|| poll(end))? {
            Poll::Ready(outcome) => Some(outcome),
            Poll::Pending => None,
        }
    })
}

/// Has `a` ask `b` for a connection, and gives both endpoints.
fn request(a: &mut End, b: &mut End) -> Outcome<(Endpoint, Endpoint)> {
    both_need(a, b, Capabilities::CONNECTIONS)?;
    let listener = b.device.listen((b.ip, 0), 1)?;
    let (address, mut active) = (b.device.listener_address(listener)?, None);
    let connect = |_: &mut End, a: &mut End| {
        active = Some(a.device.connect(a.qp, address, &ConnectParams::new()))
    };
    let passive = woken_by((b, a), |device, task| device.poll_request(listener, task), connect)?;
    Ok((active.unwrap()?, passive))
}

define_cases!(
    fn a_completion_wakes_its_task(a: &mut End, b: &mut End) {
        connect(a, b);
        let cq = b.cq;
        for context in 0..3 {
            b.post_recv((), context);
            let send = |b: &mut End, a: &mut End| _ = a.perform(b, Request::send(()));
            let done = woken_by((b, a), |device, task| device.poll_completion(cq, task), send)?;
            assert_eq!(done.context(), context);
        }
    }

    fn an_event_wakes_its_task(a: &mut End, b: &mut End) {
        needs(b, Capabilities::SRQ)?;
        let srq = b.device.create_srq(b.pd, &SrqAttr::new(1))?;
        new_pair(a, b, b.config(SIZES).with_srq(srq));
        linger(a, b);
        assert_eq!(b.take_event(), None);
        let fail = |b: &mut End, _: &mut End| b.modify(QpAttr::to(QpState::Error));
        let event = woken_by((b, a), Device::poll_event, fail)?;
        assert_eq!(event.kind(), EventKind::LastWqeReached(b.qp));
        b.device.ack_event(event);
    }

    fn each_step_of_a_connection_wakes_its_task(a: &mut End, b: &mut End) {
        let (active, passive) = request(a, b)?;
        let accept = |_: &mut End, b: &mut End| {
            b.device.accept(passive, b.qp, &ConnectParams::new()).unwrap()
        };
        woken_by((a, b), |device, task| device.poll_connected(active, task), accept)?;
        a.reaches(b);
        let disconnect = |_: &mut End, a: &mut End| a.device.disconnect(active).unwrap();
        woken_by((b, a), |device, task| device.poll_disconnected(passive, task), disconnect)?;
        let late = b.device.poll_connected(passive, &mut Context::from_waker(Waker::noop()));
        assert_eq!(late.map_err(|error| error.status()), Poll::Ready(Err(ConnectionAborted)));
    }

    fn a_rejection_ends_the_wait_with_its_error(a: &mut End, b: &mut End) {
        let (active, passive) = request(a, b)?;
        let reject = |_: &mut End, b: &mut End| b.device.reject(passive, &[]).unwrap();
        refused(
            woken_by((a, b), |device, task| device.poll_connected(active, task), reject),
            ConnectionRefused,
        );
    }

    fn destroying_its_object_or_closing_the_device_ends_a_wait(a: &mut End, b: &mut End) {
        needs(b, Capabilities::CONNECTIONS)?;
        let [first, second] = [(); 2].map(|()| b.device.listen((b.ip, 0), 1).unwrap());
        let destroy = |b: &mut End, _: &mut End| b.device.destroy_listener(first).unwrap();
        refused(
            woken_by((b, a), |device, task| device.poll_request(first, task), destroy),
            InvalidHandle,
        );
        let close = |b: &mut End, _: &mut End| b.device.close();
        refused(
            woken_by((b, a), |device, task| device.poll_request(second, task), close),
            Cancelled,
        );
    }
);
