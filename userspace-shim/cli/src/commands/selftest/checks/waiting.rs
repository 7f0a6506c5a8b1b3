//! Checks in which several parties wait for each other.

use std::net::IpAddr;
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use bareverbs::{
    Arm, Capabilities, CompletionHandler, ConnectParams, Lane, LinkLayer, QpAttr, QpState, QpType,
    Request, RnrDelay, Status,
};
use bareverbs_examples::lanes::Stream;
use rustix::event::{PollFd, PollFlags, Timespec};

use crate::commands::selftest::bench::{Bench, Made, arrived, compare, skip_unless};

/// About 80 ms.
const SLOW_RETRY: RnrDelay = RnrDelay::new(26);
/// Long enough for a send to be turned away, and well short of its next try.
const HEAD_START: Duration = Duration::from_millis(10);
const THREADS: usize = 4;
const MESSAGES: u32 = 100;

static NOTIFICATIONS: AtomicU64 = AtomicU64::new(0);

/// The send finds no receive at first, so it completes some time later, while this thread sleeps.
pub(super) fn arming(bench: &mut Bench<'_>) -> Result<()> {
    let ([from, to], bytes) = (bench.pair()?, bench.pattern(100));
    let (message, room) = (Request::send(bench.buffer(&bytes)?), bench.blank(bytes.len())?);
    let before = NOTIFICATIONS.load(Ordering::Relaxed);
    let count = |_, _| _ = NOTIFICATIONS.fetch_add(1, Ordering::Relaxed);
    bench.device.set_cq_handler(to.cq, Some(CompletionHandler::new(count, 0)))?;
    bench.device.arm_cq(to.cq, Arm::Next).context("arm_cq")?;
    if bench.attr.capabilities().contains(Capabilities::RNR_NAK) {
        let slow = QpAttr::to(QpState::Rts).with_rnr_delay(SLOW_RETRY);
        bench.device.modify_qp(to.qp, &slow).context("modify_qp")?;
        bench.post(from, message)?;
        let early = bench.device.wait_completion(from.cq, HEAD_START);
        ensure!(early.is_err(), "a send with no receive ended as {early:?}");
        bench.post_recv(to, room, 0)?;
    } else {
        bench.post_recv(to, room, 0)?;
        bench.post(from, message)?;
    }
    while NOTIFICATIONS.load(Ordering::Relaxed) == before {
        sleep_on_descriptor(bench)?;
        bench.device.poll_now();
    }
    let received = bench.device.poll_cq(to.cq)?.context("the CQ notified, and is empty")?;
    received.result()?;
    compare("the message", &arrived(received), &bytes)?;
    bench.done(from).map(drop)
}

fn sleep_on_descriptor(bench: &mut Bench<'_>) -> Result<()> {
    let left = bench.time_left();
    ensure!(!left.is_zero(), "the armed CQ never notified");
    bench.device.arm();
    let mut descriptors = [PollFd::new(&*bench.device, PollFlags::IN)];
    match rustix::event::poll(&mut descriptors, Some(&Timespec::try_from(left)?)) {
        Ok(0) => Err(anyhow!("the descriptor never became readable")),
        Ok(_) | Err(rustix::io::Errno::INTR) => Ok(()),
        Err(error) => Err(error).context("poll"),
    }
}

pub(super) fn connection(bench: &mut Bench<'_>) -> Result<()> {
    bench.needs(Capabilities::CONNECTIONS)?;
    let ip = bench.path()?.grh().source().ip();
    let is_roce = bench.device.query_port(bench.port)?.link_layer() == LinkLayer::Ethernet;
    let is_link_local = matches!(ip, IpAddr::V6(ip) if ip.is_unicast_link_local());
    skip_unless(is_roce && !is_link_local, "none of the port's GIDs is an address to listen at")?;
    let pair @ [client, server] = [bench.side(QpType::Rc, None)?, bench.side(QpType::Rc, None)?];
    let listener = bench.device.listen((ip, 0), 1).context("listen")?;
    bench.made.push(Made::Listener(listener));

    let (question, answer) = (bench.pattern(32), bench.pattern(32));
    let address = bench.device.listener_address(listener)?;
    let params = |data| ConnectParams::new().with_private_data(data);
    let active = bench.device.connect(client.qp, address, &params(&question)).context("connect")?;
    bench.made.push(Made::Endpoint(active));
    let passive = bench.wait("the request", |device| device.next_request(listener))?;
    bench.made.push(Made::Endpoint(passive));
    let heard = |bench: &Bench<'_>, endpoint, sent: &[u8]| {
        let data = bench.device.endpoint(endpoint)?.private_data();
        compare("the private data", data.get(..sent.len()).unwrap_or(data), sent)
    };
    heard(bench, passive, &question)?;
    bench.device.accept(passive, server.qp, &params(&answer)).context("accept")?;
    for endpoint in [active, passive] {
        bench.device.wait_connected(endpoint, bench.time_left()).context("connecting")?;
    }
    heard(bench, active, &answer)?;
    bench.exchange(pair, 3000, None)?;
    bench.exchange([server, client], 3000, None)?;

    bench.await_message(server, 1)?;
    bench.device.disconnect(active).context("disconnect")?;
    for endpoint in [active, passive] {
        bench.device.wait_disconnected(endpoint, bench.time_left()).context("disconnecting")?;
    }
    bench.ends_with(server, Status::Flushed).map(drop)
}

pub(super) fn lanes(bench: &mut Bench<'_>) -> Result<()> {
    bench.needs(Capabilities::LANES)?;
    let (path, mut streams) = (bench.path()?, Vec::new());
    for _ in 0..THREADS {
        let stream = Stream::new(&mut **bench.device, bench.pd, &path, MESSAGES)?;
        let lane = bench.wait("a lane", |device| stream.detach(device))?;
        streams.push((stream, lane));
    }
    let (deadline, waker, ended) = (bench.deadline, bench.device.waker(), AtomicU64::new(0));
    let streamed = thread::scope(|scope| {
        let workers = streams.iter_mut().map(|(stream, lane)| {
            thread::Builder::new().spawn_scoped(scope, || {
                let outcome = run_stream(stream, lane, deadline);
                ended.fetch_add(1, Ordering::Release);
                waker.wake_by_ref();
                outcome
            })
        });
        let workers = workers.collect::<Result<Vec<_>, _>>().context("cannot start a thread")?;
        // The device is polled meanwhile, as in a program. A worker that is late says so itself.
        let have_ended = || ended.load(Ordering::Acquire) == THREADS as u64;
        let _ = bench.wait("the threads", |_| Ok(have_ended().then_some(())));
        workers
            .into_iter()
            .try_for_each(|it| it.join().map_err(|_| anyhow!("a thread panicked"))?)
    });
    let closed =
        streams.into_iter().try_for_each(|(stream, lane)| stream.close(&mut **bench.device, lane));
    streamed.and(closed.context("attach"))
}

fn run_stream(stream: &mut Stream, lane: &mut Lane, deadline: Instant) -> Result<()> {
    while !stream.step(lane)? {
        ensure!(Instant::now() < deadline, "a lane's messages did not all arrive in time");
        thread::yield_now();
    }
    Ok(())
}
