use std::io;
use std::time::Duration;

use bareverbs::{AckTimeout, ConnectParams, Result};
use bareverbs_shim::{AnyDevice, HostDevice};
use rustix::event::{PollFd, PollFlags, poll};
use tokio::io::unix::AsyncFd;

use crate::rig::{A, B, End, LONG, Network, PORT, Queues, SHORT};

fn becomes_readable(device: &HostDevice, within: Duration) -> bool {
    let within = within.try_into().unwrap();
    poll(&mut [PollFd::new(device, PollFlags::IN)], Some(&within)).unwrap() > 0
}

/// Runs rounds until the descriptor stays quiet, which takes only a few.
fn settle(device: &mut HostDevice) {
    let is_quiet = (0..10).any(|_| {
        device.poll_now();
        device.arm();
        !becomes_readable(device, SHORT)
    });
    assert!(is_quiet, "the descriptor is readable with nothing to do");
}

#[test]
fn it_is_quiet_until_a_post_or_a_frame() -> io::Result<()> {
    let network = Network::new()?;
    let [mut a, mut b] = network.pair()?;
    b.queues.receive(&mut b.device, 2)?;
    settle(&mut a.device);
    settle(&mut b.device);

    a.queues.send(&mut a.device, b"hi")?;
    a.device.arm();
    assert!(becomes_readable(&a.device, LONG));
    a.device.poll_now();
    assert!(becomes_readable(&b.device, LONG));
    settle(&mut b.device);
    assert_eq!(&*b.device.poll_cq(b.queues.cq)?.unwrap().take_buffer().unwrap(), b"hi");
    Ok(())
}

#[test]
fn it_becomes_readable_at_each_deadline() -> io::Result<()> {
    let network = Network::new()?;
    let mut device = network.open(A)?;
    let params = ConnectParams::new().with_cm_timeout(AckTimeout::new(12)).with_cm_retries(3);
    let qp = Queues::new(&mut device)?.qp;
    // Nobody is there, so only timers move this along.
    let endpoint = device.connect(qp, (B, PORT), &params)?;
    let mut rounds = 0;
    while !device.endpoint(endpoint)?.state().has_ended() {
        device.arm();
        assert!(becomes_readable(&device, LONG));
        device.poll_now();
        rounds += 1;
    }
    assert!((4..40).contains(&rounds), "{rounds} rounds");
    Ok(())
}

/// The loop that docs/hosts.md shows.
async fn wait<T>(
    device: &mut AsyncFd<HostDevice>,
    mut ready: impl FnMut(&mut AnyDevice) -> Result<Option<T>>,
) -> io::Result<T> {
    loop {
        device.get_mut().poll_now();
        if let Some(found) = ready(device.get_mut())? {
            return Ok(found);
        }
        device.get_mut().arm();
        device.readable_mut().await?.clear_ready();
    }
}

#[test]
fn tokio_drives_both_ends_by_edges_on_one_thread() -> io::Result<()> {
    const ROUNDS: u8 = 20;
    // Many bursts, so that polls end with work left.
    const LEN: usize = 1 << 20;
    async fn exchange(End { device, queues, .. }: End) -> io::Result<HostDevice> {
        // SAFETY: a device keeps its descriptor for as long as it lives.
        let mut device = unsafe { AsyncFd::register(device) }?;
        for round in 0..ROUNDS {
            queues.receive(device.get_mut(), LEN)?;
            queues.send(device.get_mut(), &vec![round; LEN])?;
            for _ in 0..2 {
                let next = wait(&mut device, |device| device.poll_cq(queues.cq));
                let mut done = tokio::time::timeout(LONG, next).await??;
                done.result()?;
                assert!(*done.take_buffer().unwrap() == vec![round; LEN]);
            }
        }
        Ok(device.into_inner())
    }
    let network = Network::new()?;
    let [a, b] = network.pair()?;
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        for task in [a, b].map(|end| tokio::spawn(exchange(end))) {
            task.await??;
        }
        Ok(())
    })
}
