//! Futures on a shared device: dropping them, and awaiting them from several threads.

use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};
use std::thread::{self, Thread};
use std::time::Duration;

use bareverbs::{ConnectParams, EventKind, Inline, Port, Request, SharedDevice, Status};

use crate::rig::{Connection, Queues, Rig, Task};

struct Unpark(Thread);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}

fn block_on<T>(future: impl Future<Output = T> + Send) -> T {
    let (mut future, waker) = (pin!(future), Waker::from(Arc::new(Unpark(thread::current()))));
    loop {
        match future.as_mut().poll(&mut Context::from_waker(&waker)) {
            Poll::Ready(output) => return output,
            Poll::Pending => thread::park(),
        }
    }
}

#[test]
fn a_future_that_is_dropped_before_or_after_its_wake_up_loses_nothing() {
    let mut rig = Rig::new();
    let user = rig.open();
    let Connection { ours, theirs, .. } = rig.connect(&user);
    for (context, is_dropped_early) in [(1, true), (2, false)] {
        user.with(|node| node.post_recv(ours.qp, (), context)).unwrap();
        let ((task, waker), mut future) =
            (Task::new(&rig), Some(Box::pin(user.completion(ours.cq))));
        assert!(
            future.as_mut().unwrap().as_mut().poll(&mut Context::from_waker(&waker)).is_pending()
        );
        future.take_if(|_| is_dropped_early);
        rig.peer.post_send(theirs.qp, Request::send(())).unwrap();
        rig.settle();
        drop(future);
        assert_eq!(
            (task.wakes(), block_on(user.completion(ours.cq)).unwrap().context()),
            (1, context)
        );
    }
}

/// Polls one new future after another, each once, with the fabric running a little between them. Every
/// other one is forgotten instead of dropped.
fn fickle<F: Future>(rig: &mut Rig, mut wait: impl FnMut() -> F) -> F::Output {
    for attempt in 0..10_000 {
        let (mut future, (_, waker)) = (Box::pin(wait()), Task::new(rig));
        match future.as_mut().poll(&mut Context::from_waker(&waker)) {
            Poll::Ready(output) if attempt > 0 => return output,
            Poll::Ready(_) => panic!("no future was cancelled"),
            Poll::Pending if attempt % 2 == 0 => drop(future),
            Poll::Pending => std::mem::forget(future),
        }
        rig.run_for(Duration::from_micros(1));
    }
    panic!("what they waited for was lost")
}

#[test]
fn a_connection_lives_its_life_though_every_wait_is_cancelled_at_every_step() {
    let mut rig = Rig::new();
    let (user, address, params) = (rig.open(), rig.address(7), ConnectParams::new());
    let (ours, theirs) = (user.with(Queues::new), Queues::new(&mut rig.peer));
    let listener = user.with(|node| node.listen(address, 1)).unwrap();
    let their_endpoint = rig.peer.connect(theirs.qp, address, &params).unwrap();
    let endpoint = fickle(&mut rig, || user.request(listener)).unwrap();

    let room = user.with(|node| node.allocate(ours.pd, 5)).unwrap();
    user.with(|node| node.accept(endpoint, ours.qp, &params)).unwrap();
    user.with(|node| node.post_recv(ours.qp, room, 0)).unwrap();
    fickle(&mut rig, || user.connected(endpoint)).unwrap();

    rig.peer.post_send(theirs.qp, Request::send(Inline(b"hello"))).unwrap();
    let mut done = fickle(&mut rig, || user.completion(ours.cq)).unwrap();
    assert_eq!(*done.take_buffer().unwrap(), *b"hello");

    rig.peer.disconnect(their_endpoint).unwrap();
    fickle(&mut rig, || user.disconnected(endpoint)).unwrap();

    crate::rig::events(&user);
    rig.shared.with(|node| node.view().link().set_carrier(false));
    let event = fickle(&mut rig, || user.event()).unwrap();
    assert_eq!(event.kind(), EventKind::PortError(Port::FIRST));
}

#[test]
fn threads_that_sleep_in_futures_miss_no_wake_up() {
    const ROUNDS: u64 = 300;
    let mut rig = Rig::new();
    let users = [(); 4].map(|()| rig.open());
    let connections = users.each_ref().map(|user| rig.connect(user));
    thread::scope(|scope| {
        let threads: Vec<_> = users
            .iter()
            .zip(&connections)
            .map(|(user, Connection { ours, endpoint, .. })| {
                scope.spawn(move || {
                    block_on(async {
                        for round in 0..ROUNDS {
                            let request = Request::write(
                                Inline(b""),
                                bareverbs::RemoteAddr::new(0, bareverbs::Rkey::new(0)),
                            );
                            user.with(|node| node.post_send(ours.qp, request.with_context(round)))
                                .unwrap();
                            let done = user.completion(ours.cq).await?;
                            assert_eq!((done.status(), done.context()), (Status::Success, round));
                        }
                        user.with(|node| node.disconnect(*endpoint))?;
                        user.disconnected(*endpoint).await
                    })
                })
            })
            .collect();
        while !threads.iter().all(|thread| thread.is_finished()) {
            rig.settle();
            thread::yield_now();
        }
        threads.into_iter().for_each(|thread| thread.join().unwrap().unwrap());
    });
}
