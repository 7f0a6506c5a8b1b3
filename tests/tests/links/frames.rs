//! Driving a bare link by hand.

use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use bareverbs_hal::{Link, LinkBusy, MacAddr};
use bareverbs_shim::link::LinkCounters;
use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::retry_on_intr;

use crate::namespace::run;

pub(crate) const PATIENCE: Duration = Duration::from_secs(30);
pub(crate) const A: MacAddr = MacAddr::new([2, 0, 0, 0, 0, 0xa]);
pub(crate) const B: MacAddr = MacAddr::new([2, 0, 0, 0, 0, 0xb]);

/// Bytes in which a shifted or swapped part shows.
pub(crate) fn pattern(seed: usize, len: usize) -> Vec<u8> {
    let mix = |at: usize| (at as u64 + ((seed as u64) << 32)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    (0..len).map(|at| mix(at + 1).to_be_bytes()[0]).collect()
}

/// A frame of `len` bytes, with the EtherType that is set aside for experiments.
pub(crate) fn frame(to: MacAddr, seed: usize, len: usize) -> Vec<u8> {
    [&to.octets()[..], &A.octets(), &[0x88, 0xb5], &pattern(seed, len - 14)].concat()
}

pub(crate) fn queue(link: &mut impl Link, frame: &[u8]) -> Result<(), LinkBusy> {
    link.transmit(frame.len(), |to| to.copy_from_slice(frame))
}

pub(crate) fn send(link: &mut impl Link, frame: &[u8]) {
    queue(link, frame).unwrap();
    link.flush();
}

fn is_readable_within(link: &impl AsFd, span: Duration) -> bool {
    let span = span.try_into().unwrap();
    retry_on_intr(|| poll(&mut [PollFd::new(link, PollFlags::IN)], Some(&span))).unwrap() == 1
}

pub(crate) fn is_readable(link: &impl AsFd) -> bool {
    is_readable_within(link, Duration::ZERO)
}

#[track_caller]
pub(crate) fn sleep_on(link: &impl AsFd) {
    assert!(is_readable_within(link, PATIENCE), "the descriptor never became readable");
}

/// Runs a burst each time that the descriptor is readable, and only then, until `burst` gives something.
#[track_caller]
pub(crate) fn on_waking<L: Link + AsFd, T>(
    link: &mut L,
    mut burst: impl FnMut(&mut L) -> Option<T>,
) -> T {
    let start = Instant::now();
    loop {
        assert!(start.elapsed() < PATIENCE, "the condition was never met");
        sleep_on(link);
        link.carrier();
        let found = burst(link);
        link.flush();
        link.prepare_sleep();
        if let Some(found) = found {
            return found;
        }
    }
}

#[track_caller]
pub(crate) fn next(link: &mut (impl Link + AsFd)) -> Vec<u8> {
    on_waking(link, |link| link.receive(<[u8]>::to_vec))
}

/// Runs bursts until the descriptor is no longer readable.
#[track_caller]
pub(crate) fn settle(link: &mut (impl Link + AsFd)) {
    for _ in 0..1000 {
        link.carrier();
        link.receive(|_| ());
        link.flush();
        if !link.prepare_sleep() && !is_readable(link) {
            return;
        }
    }
    panic!("the descriptor stays readable");
}

#[track_caller]
pub(crate) fn await_carrier(link: &mut (impl Link + AsFd), is_up: bool) {
    if link.carrier() != is_up {
        on_waking(link, |link| {
            link.receive(|_| ());
            (link.carrier() == is_up).then_some(())
        });
    }
}

/// Checks the carrier and the descriptor of two links on the veth pair, as its ends go down, come up and
/// vanish. `passes` says whether a frame gets from the first link to the second.
pub(crate) fn follow_the_cable<L: Link + AsFd>(
    mut links: [L; 2],
    passes: fn(&mut [L; 2], &[u8]) -> bool,
    counters: fn(&L) -> LinkCounters,
) {
    for (change, is_up) in
        [("right down", false), ("right up", true), ("left down", false), ("left up", true)]
    {
        settle(&mut links[0]);
        run(&format!("ip link set {change}"));
        await_carrier(&mut links[0], is_up);
    }
    await_carrier(&mut links[1], true);
    assert!(passes(&mut links, &frame(B, 0, 100)));

    let [mut a, _] = links;
    run("ip link delete left");
    await_carrier(&mut a, false);
    send(&mut a, &frame(B, 0, 100));
    assert_eq!(counters(&a).dropped.unreachable, 1);
    settle(&mut a);
}
