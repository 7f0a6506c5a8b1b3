use std::io::{self, ErrorKind};
use std::os::unix::thread::JoinHandleExt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use bareverbs::{AckTimeout, ConnectParams, Status};

use crate::rig::{A, B, LONG, Network, PORT, Queues, SHORT};

#[test]
fn a_wait_that_times_out_loses_nothing() -> io::Result<()> {
    let network = Network::new()?;
    let [mut a, mut b] = network.pair()?;
    b.queues.receive(&mut b.device, 4)?;
    a.queues.send(&mut a.device, b"late")?;

    // B is not running, so there is no acknowledgement.
    let start = Instant::now();
    let timeout = a.device.wait_completion(a.queues.cq, SHORT).unwrap_err();
    assert!(start.elapsed() >= SHORT);
    assert_eq!(io::Error::from(timeout).kind(), ErrorKind::TimedOut);

    assert_eq!(&*b.device.wait_completion(b.queues.cq, LONG)?.take_buffer().unwrap(), b"late");
    let mut sent = a.device.wait_completion(a.queues.cq, Duration::MAX)?;
    assert_eq!((sent.status(), &*sent.take_buffer().unwrap()), (Status::Success, &b"late"[..]));
    Ok(())
}

#[test]
fn a_timeout_of_zero_still_looks() -> io::Result<()> {
    let network = Network::new()?;
    assert_eq!(network.open(A)?.wait(Duration::ZERO, |_| Ok(Some(7)))?, 7);
    Ok(())
}

#[test]
fn an_idle_wait_sleeps_and_a_spin_ends() -> io::Result<()> {
    let network = Network::new()?;
    let [mut a, _b] = network.pair()?;
    let mut looks_after = |spin| {
        a.device.set_spin(spin);
        let (mut first, mut looks) = (None, 0);
        let outcome = a.device.wait(4 * SHORT, |_| {
            looks += usize::from(first.get_or_insert_with(Instant::now).elapsed() >= spin);
            Ok(None::<()>)
        });
        assert_eq!(outcome.unwrap_err().status(), Status::Timeout);
        looks
    };
    for spin in [Duration::ZERO, SHORT] {
        assert!((1..10).contains(&looks_after(spin)));
    }
    Ok(())
}

#[test]
fn the_devices_timers_run_during_a_wait() -> io::Result<()> {
    let network = Network::new()?;
    let mut device = network.open(A)?;
    let params = ConnectParams::new().with_cm_timeout(AckTimeout::new(10)).with_cm_retries(2);
    let qp = Queues::new(&mut device)?.qp;
    let endpoint = device.connect(qp, (B, PORT), &params)?;
    let start = Instant::now();
    assert_eq!(device.wait_connected(endpoint, LONG).unwrap_err().status(), Status::Timeout);
    assert!(device.endpoint(endpoint)?.state().has_ended() && start.elapsed() < LONG);
    Ok(())
}

#[test]
fn both_sides_can_wait_for_the_end_of_a_connection() -> io::Result<()> {
    let network = Network::new()?;
    let [mut a, mut b] = network.pair()?;
    assert!(b.device.wait_disconnected(b.endpoint, SHORT).is_err());
    let passive = thread::spawn(move || b.device.wait_disconnected(b.endpoint, LONG));
    a.device.disconnect(a.endpoint)?;
    a.device.wait_disconnected(a.endpoint, LONG)?;
    Ok(passive.join().unwrap()?)
}

#[test]
fn a_wake_between_the_look_and_the_sleep_is_not_lost() -> io::Result<()> {
    let network = Network::new()?;
    let mut device = network.open(A)?;
    let (waker, start, mut looks) = (device.waker(), Instant::now(), 0);
    device.wait(LONG, |_| {
        looks += 1;
        waker.wake_by_ref();
        Ok((looks == 100).then_some(()))
    })?;
    assert!(start.elapsed() < LONG);
    Ok(())
}

#[test]
fn signals_neither_end_a_wait_nor_prolong_it() -> io::Result<()> {
    let network = Network::new()?;
    let mut device = network.open(A)?;
    let signalled = Arc::new(AtomicBool::new(false));
    signal_hook::flag::register(libc::SIGUSR1, Arc::clone(&signalled))?;
    let waiter = thread::spawn(move || {
        let start = Instant::now();
        (device.wait_event(4 * SHORT).unwrap_err().status(), start.elapsed())
    });
    let start = Instant::now();
    while !waiter.is_finished() {
        assert!(start.elapsed() < LONG);
        // SAFETY: the thread has not been joined, and the signal has a handler.
        unsafe { libc::pthread_kill(waiter.as_pthread_t(), libc::SIGUSR1) };
        thread::park_timeout(Duration::from_millis(1));
    }
    let (status, waited) = waiter.join().unwrap();
    assert!(status == Status::Timeout && waited >= 4 * SHORT, "{status} after {waited:?}");
    assert!(signalled.load(Ordering::SeqCst));
    Ok(())
}
