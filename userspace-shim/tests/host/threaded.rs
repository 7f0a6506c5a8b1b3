use std::pin::pin;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::sync::{Arc, Barrier, mpsc};
use std::task::{Context, Poll, Wake, Waker};
use std::time::Instant;
use std::{io, thread};

use bareverbs::{
    Access, AckTimeout, Arm, CompletionHandler, ConnectParams, Refused, Request, SharedDevice,
    Status,
};

use crate::rig::{A, B, LONG, Network, PORT, Queues, SHORT};

struct Task(mpsc::Sender<()>);

impl Wake for Task {
    fn wake(self: Arc<Self>) {
        let _ = self.0.send(());
    }
}

/// Checks that `future` is pending, runs `cause`, and then polls it only when it is woken.
fn woken_by<T>(future: impl Future<Output = T>, cause: impl FnOnce()) -> T {
    let (sender, wakes) = mpsc::channel();
    let (waker, mut future) = (Waker::from(Arc::new(Task(sender))), pin!(future));
    let mut poll = || future.as_mut().poll(&mut Context::from_waker(&waker));
    assert!(poll().is_pending());
    cause();
    loop {
        wakes.recv_timeout(LONG).expect("a wake-up was lost");
        if let Poll::Ready(output) = poll() {
            return output;
        }
    }
}

#[test]
fn futures_need_no_runner_but_the_thread() -> io::Result<()> {
    let network = Network::new()?;
    let (a, b) = (network.open(A)?.into_threaded()?, network.open(B)?.into_threaded()?);
    let (ours, theirs) = (a.with(Queues::new)?, b.with(Queues::new)?);
    let (listener, params) = (b.with(|device| device.listen((B, PORT), 1))?, ConnectParams::new());

    let mut active = None;
    let passive = woken_by(b.request(listener), || {
        active = a.with(|device| device.connect(ours.qp, (B, PORT), &params)).ok();
    })?;
    let active = active.unwrap();
    woken_by(a.connected(active), || {
        b.with(|device| device.accept(passive, theirs.qp, &params)).unwrap();
    })?;

    b.with(|device| theirs.receive(device, 5))?;
    let send = || a.with(|device| ours.send(device, b"hello")).unwrap();
    assert_eq!(*woken_by(b.completion(theirs.cq), send)?.take_buffer().unwrap(), *b"hello");
    woken_by(b.disconnected(passive), || a.with(|device| device.disconnect(active)).unwrap())?;
    Ok(())
}

#[test]
fn a_peer_writes_and_reads_while_the_program_does_nothing() -> io::Result<()> {
    let network = Network::new()?;
    let [mut a, mut b] = network.pair()?;
    let room = b.device.allocate(b.queues.pd, 100_000)?;
    let room = b.device.expose(room, Access::REMOTE).map_err(Refused::discard)?;
    let _running = b.device.into_threaded()?;

    let data = a.queues.buffer(&mut a.device, &vec![0xa5; 100_000])?;
    let copy = a.device.allocate(a.queues.pd, 100_000)?;
    for request in [Request::write(data, room.remote()), Request::read(copy, room.remote())] {
        a.device.post_send(a.queues.qp, request).map_err(Refused::discard)?;
        let mut done = a.device.wait_completion(a.queues.cq, LONG)?;
        done.result()?;
        assert!(done.take_buffer().unwrap().iter().all(|&byte| byte == 0xa5));
    }
    Ok(())
}

#[test]
fn a_post_goes_out_with_no_further_call() -> io::Result<()> {
    let network = Network::new()?;
    let [a, mut b] = network.pair()?;
    let (device, message) = (a.device.into_threaded()?, vec![3; 2 << 20]);
    b.queues.receive(&mut b.device, message.len())?;
    device.with(|device| a.queues.send(device, &message))?;
    assert!(*b.device.wait_completion(b.queues.cq, LONG)?.take_buffer().unwrap() == message);
    Ok(())
}

#[test]
fn a_deadline_that_a_verb_brings_forward_reaches_the_sleeping_thread() -> io::Result<()> {
    let network = Network::new()?;
    let device = network.open(A)?.into_threaded()?;
    assert_eq!(device.wait_event(SHORT).unwrap_err().status(), Status::Timeout);
    let params = ConnectParams::new().with_cm_timeout(AckTimeout::new(10)).with_cm_retries(2);
    let endpoint = device.with(|device| {
        let qp = Queues::new(device)?.qp;
        device.connect(qp, (B, PORT), &params)
    })?;
    assert!(device.wait_connected(endpoint, LONG).is_err());
    assert!(device.with(|device| device.endpoint(endpoint).map(|info| info.state()))?.has_ended());
    Ok(())
}

#[test]
fn threads_that_wait_on_one_cq_get_each_completion_once() -> io::Result<()> {
    const THREADS: u32 = 4;
    const EACH: u32 = 500;
    let network = Network::new()?;
    let [mut a, b] = network.pair()?;
    let (device, queues) = (b.device.into_threaded()?, b.queues);
    let receivers = [(); THREADS as usize].map(|()| {
        let device = device.clone();
        thread::spawn(move || {
            let receive = |_| {
                device.with(|device| queues.receive(device, 4)).unwrap();
                let start = Instant::now();
                let bytes = device.wait_completion(queues.cq, LONG).unwrap().take_buffer().unwrap();
                assert!(start.elapsed() < LONG, "a wake-up was lost");
                u32::from_le_bytes(bytes[..].try_into().unwrap())
            };
            (0..EACH).map(receive).collect::<Vec<_>>()
        })
    });
    for number in 0..THREADS * EACH {
        a.queues.send(&mut a.device, &number.to_le_bytes())?;
        a.device.wait_completion(a.queues.cq, LONG)?.result()?;
    }
    let mut numbers = receivers.map(|thread| thread.join().unwrap()).concat();
    numbers.sort_unstable();
    assert!(numbers.into_iter().eq(0..THREADS * EACH));
    Ok(())
}

#[test]
fn idle_waiters_wake_neither_each_other_nor_the_thread() -> io::Result<()> {
    let network = Network::new()?;
    let [a, _b] = network.pair()?;
    let (device, looks, start) = (a.device.into_threaded()?, AtomicU32::new(0), Barrier::new(3));
    // Every poll by the thread makes each waiter look.
    let idle = || {
        start.wait();
        let look = |_: &mut _| Ok((looks.fetch_add(1, Ordering::Relaxed) > 30).then_some(()));
        assert_eq!(device.wait(4 * SHORT, look).unwrap_err().status(), Status::Timeout);
    };
    thread::scope(|scope| _ = [(); 3].map(|()| scope.spawn(idle)));
    Ok(())
}

#[test]
fn a_waiter_sees_what_another_thread_did() -> io::Result<()> {
    let network = Network::new()?;
    let (device, step) = (network.open(A)?.into_threaded()?, AtomicU32::new(0));
    let (looked, looks) = mpsc::channel();
    let start = Instant::now();
    thread::scope(|scope| {
        scope.spawn(|| {
            let look = |_: &mut _| {
                let step = step.load(Ordering::SeqCst);
                looked.send(step).unwrap();
                Ok((step == 2).then_some(()))
            };
            device.wait(LONG, look).unwrap();
        });
        let sees = |wanted| while looks.recv_timeout(LONG).unwrap() != wanted {};
        sees(0);
        device.with(|_| step.store(1, Ordering::SeqCst));
        sees(1);
        step.store(2, Ordering::SeqCst);
        device.waker().wake();
    });
    assert!(start.elapsed() < LONG);
    Ok(())
}

#[test]
fn the_last_handle_ends_the_thread_and_closes_the_device() -> io::Result<()> {
    let network = Network::new()?;
    let [a, mut b] = network.pair()?;
    let first = a.device.into_threaded()?;
    let (second, _waker) = (first.clone(), first.waker());
    drop(first);
    assert!(network.open(A).is_err());
    drop(second);
    b.device.wait_disconnected(b.endpoint, LONG)?;
    // The thread shares in the socket, so the port is free only once it has ended.
    (0..100).try_for_each(|_| network.open(A)?.into_threaded().map(drop))
}

#[test]
fn a_handler_that_panics_does_not_end_the_thread() -> io::Result<()> {
    static IS_CALLED: AtomicBool = AtomicBool::new(false);
    let fail = |_, _| {
        IS_CALLED.store(true, Ordering::Relaxed);
        std::panic::resume_unwind(Box::new(()))
    };
    let network = Network::new()?;
    let [mut a, mut b] = network.pair()?;
    b.device.set_cq_handler(b.queues.cq, Some(CompletionHandler::new(fail, 0)))?;
    b.device.arm_cq(b.queues.cq, Arm::Next)?;
    (0..2).try_for_each(|_| b.queues.receive(&mut b.device, 1))?;
    let _threaded = b.device.into_threaded()?;
    for _ in 0..2 {
        a.queues.send(&mut a.device, b".")?;
        a.device.wait_completion(a.queues.cq, LONG)?.result()?;
    }
    assert!(IS_CALLED.load(Ordering::Relaxed));
    Ok(())
}
