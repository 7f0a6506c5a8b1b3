//! A `Shared` device and exposed memory, from several threads.

use std::sync::Mutex;
use std::sync::atomic::Ordering::{Acquire, SeqCst};
use std::thread;

use bareverbs::{Access, ConnectParams, Lock, QpConfig, Request, Shared, SpinLock, Status};

use crate::support::{Pair, SIZES, contents, ms};

const THREADS: u8 = 4;
const ADDS: u64 = 200;

/// Each thread adds to one word of B's through a QP of its own, and to the word itself.
fn add_from_threads(lock: impl Lock + Sync) {
    let Pair { fabric, mut a, mut b } = Pair::new(1);
    let word = b.exposed(&[0; 8], Access::REMOTE_ATOMIC);
    let queues = [(); THREADS as usize].map(|()| {
        let cq = a.create_cq(1).unwrap();
        let (ours, theirs) =
            (a.node.create_qp(&QpConfig::rc(a.pd, cq, SIZES)).unwrap(), b.another_qp());
        fabric.connect((&mut a, ours), (&mut b, theirs), &ConnectParams::new()).unwrap();
        (ours, cq)
    });
    let (pd, a, b) = (a.pd, Shared::with_lock(a.node, lock), Mutex::new(b.node));
    let add = |(qp, cq)| {
        let mut seen = Vec::new();
        for _ in 0..ADDS {
            let old = a.with(|a| a.allocate(pd, 8)).unwrap();
            a.with(|a| a.post_send(qp, Request::fetch_add(old, word.remote(), 1))).unwrap();
            seen.push(word.atomic_u64(0).unwrap().fetch_add(1, SeqCst));
            let mut done = a.with(|a| {
                fabric.run_until([a, &mut b.lock().unwrap()], |[a, _]| a.poll_cq(cq)).unwrap()
            });
            assert_eq!(done.status(), Status::Success);
            seen.push(u64::from_ne_bytes(done.take_buffer().unwrap()[..].try_into().unwrap()));
        }
        seen
    };
    let mut seen = thread::scope(|scope| {
        queues
            .map(|queues| scope.spawn(move || add(queues)))
            .map(|adder| adder.join().unwrap())
            .concat()
    });
    seen.sort_unstable();
    assert!(
        seen.into_iter().eq(0..2 * u64::from(THREADS) * ADDS),
        "an addition was lost or repeated"
    );
}

#[test]
fn threads_share_a_device_under_a_spin_lock() {
    add_from_threads(SpinLock::default());
}

#[test]
fn threads_share_a_device_under_a_mutex() {
    add_from_threads(Mutex::new(()));
}

#[test]
fn a_thread_that_polls_the_last_word_of_a_write_finds_all_the_rest() {
    const LEN: usize = 3 * 4096;
    let mut pair = Pair::connected();
    let inbox = pair.b.exposed(&[0; LEN], Access::REMOTE_WRITE);
    thread::scope(|scope| {
        let writer = scope.spawn(|| {
            for round in 1..=255 {
                let data = pair.a.buffer(&[round; LEN]);
                pair.a.post(Request::write(data, inbox.remote()));
                pair.run(ms(1));
                assert_eq!(pair.a.statuses(), [Status::Success]);
            }
        });
        while !writer.is_finished() {
            let [round, ..] = inbox.atomic_u32(LEN - 4).unwrap().load(Acquire).to_ne_bytes();
            assert!(contents(&inbox).iter().all(|&byte| byte >= round));
        }
    });
    assert_eq!(contents(&inbox), [255; LEN]);
}
