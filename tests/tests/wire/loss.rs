//! Every kind of RC request on a wire that never stops losing a tenth of its frames.
//!
//! Chance alone can use up a QP's retries there, about once in 100,000 QPs. So this is no weather of the
//! soak, which makes that many, and the seeds are fixed.

use bareverbs::{
    Access, Completion, ConnectParams, Exposed, Mtu, Opcode, RemoteAddr, Request, Status,
    WindowType,
};
use bareverbs_shim::sim::Faults;

use crate::support::*;

/// Six packets.
const LEN: usize = 1500;
/// A region has three words, and then two stretches of [`LEN`].
const STRETCHES: [u64; 2] = [24, 24 + LEN as u64];
/// The requests of a round, and those of them that take a receive.
const REQUESTS: usize = 9;
const MESSAGES: usize = 4;

/// What the `nth` request with a payload carries.
fn payload(round: u32, nth: u64) -> Vec<u8> {
    pattern(LEN, u64::from(round) << 8 | nth)
}

fn open_window(side: &mut Side, region: &Exposed) -> RemoteAddr {
    let window = side.node.create_window(side.pd, WindowType::Two).unwrap();
    side.node.bind_window(side.qp, window, region.clone(), Access::REMOTE, 0).unwrap()
}

fn post_round(side: &mut Side, round: u32, region: RemoteAddr, window: RemoteAddr) {
    let [first, second, third, fourth, fifth] =
        [0, 1, 2, 3, 4].map(|nth| side.buffer(&payload(round, nth)));
    let ([read, added, swapped], count) = ([LEN, 8, 8].map(|len| side.blank(len)), round.into());
    side.post(Request::write(first, region.offset(STRETCHES[0])));
    side.post(Request::read(read, region.offset(STRETCHES[0])));
    side.post(Request::fetch_add(added, region, 1));
    side.post(Request::compare_swap(swapped, region.offset(8), count, count + 1));
    side.post(Request::atomic_write(region.offset(16), count + 1));
    side.post(Request::write(second, window.offset(STRETCHES[1])).with_immediate(round));
    side.post(Request::send(third));
    side.post(Request::send(fourth).with_immediate(round).fenced());
    side.post(Request::send_invalidate(fifth, window.rkey()));
}

/// Runs until each side has `count` completions, which must all be successes.
fn complete(Pair { fabric, a, b }: &mut Pair, count: usize) -> [Vec<Completion>; 2] {
    let mut all = [vec![], vec![]];
    while all.iter().any(|done| done.len() < count) {
        assert!(fabric.step(&mut [&mut a.node, &mut b.node]), "the traffic is stuck");
        for (done, side) in all.iter_mut().zip([&mut *a, &mut *b]) {
            done.extend(side.completions());
            done.iter().for_each(|it| assert_eq!(it.status(), Status::Success));
        }
    }
    assert_eq!(all.each_ref().map(Vec::len), [count; 2]);
    all
}

fn check_round(done: Vec<Completion>, round: u32, region: &Exposed, window: RemoteAddr) {
    let (mut messages, mut requests): (Vec<_>, Vec<_>) =
        done.into_iter().partition(|it| matches!(it.opcode(), Opcode::Recv | Opcode::RecvWrite));
    let bytes = |done: &mut Completion| done.take_buffer().unwrap().to_vec();
    let [before, after] = [round, round + 1].map(|count| u64::from(count).to_ne_bytes().to_vec());
    let fetched: Vec<_> = requests[1..4].iter_mut().map(bytes).collect();
    assert_eq!(fetched, [payload(round, 0), before.clone(), before]);

    let details: Vec<_> = messages.iter().map(|it| (it.immediate(), it.invalidated())).collect();
    let (immediate, closing) = ((Some(round), None), (None, Some(window.rkey())));
    assert_eq!(details, [immediate, (None, None), immediate, closing]);
    let arrived: Vec<_> = messages[1..].iter_mut().map(bytes).collect();
    assert_eq!(arrived, [2, 3, 4].map(|nth| payload(round, nth)));
    assert_eq!(contents(region), [after.repeat(3), payload(round, 0), payload(round, 1)].concat());
}

#[test]
fn every_rc_request_succeeds_once_and_intact_at_ten_percent_loss() {
    let lossy = Faults::new().with_loss(0.1);
    let worse = lossy.with_duplication(0.1).with_reordering(0.1).with_corruption(0.01);
    for (seed, faults) in (0..24).zip([lossy, worse].into_iter().cycle()) {
        let mut pair = Pair::new(seed);
        pair.fabric.set_faults(faults);
        pair.connect(&ConnectParams::new().with_max_mtu(Mtu::B256));
        let regions = [&mut pair.a, &mut pair.b]
            .map(|side| side.exposed(&[0; 24 + 2 * LEN], Access::REMOTE | Access::BIND_WINDOW));
        for round in 0..20 {
            let windows =
                [open_window(&mut pair.a, &regions[0]), open_window(&mut pair.b, &regions[1])];
            complete(&mut pair, 1);
            for (side, peer) in [(&mut pair.a, 1), (&mut pair.b, 0)] {
                (0..MESSAGES).for_each(|_| side.receive(LEN));
                post_round(side, round, regions[peer].remote(), windows[peer]);
            }
            for (own, done) in complete(&mut pair, REQUESTS + MESSAGES).into_iter().enumerate() {
                check_round(done, round, &regions[own], windows[own]);
            }
        }
        // Whatever is still on its way changes nothing.
        let before = regions.each_ref().map(contents);
        pair.settle();
        assert_eq!(regions.each_ref().map(contents), before);
        assert_eq!([pair.a.statuses(), pair.b.statuses()], [[], []]);
        assert!(pair.fabric.stats().lost > 100);
    }
}
