//! Posting takes nothing from the heap, from the first request until the queue is full.

use super::prelude::*;

const DEPTH: u32 = SIZES.send_depth();

define_cases!(
    fn none_for_sends_and_receives(a: &mut End, b: &mut End) {
        connect(a, b);
        without_allocating(|| {
            (0..DEPTH).for_each(|_| b.post_recv((), 0));
            a.post(Request::send(()));
            let mut batch = a.device.batch(a.qp)?;
            (1..DEPTH)
                .try_for_each(|_| batch.post_send(Request::send(())).map_err(Refused::discard))
        })?;
        (0..DEPTH).for_each(|_| _ = (a.done(b), b.done(a)));
    }

    fn none_for_datagrams(a: &mut End, b: &mut End) {
        let to = datagram_ends(a, b)?;
        for _ in 0..4 {
            without_allocating(|| {
                (0..DEPTH).for_each(|_| a.post(Request::send_to(Inline(b"x"), to)))
            });
            (0..DEPTH).for_each(|_| _ = a.done(b));
        }
    }

    fn none_for_shared_receives(a: &mut End, _: &mut End) {
        needs(a, Capabilities::SRQ)?;
        let srq = a.device.create_srq(a.pd, &SrqAttr::new(DEPTH))?;
        without_allocating(|| (0..DEPTH).try_for_each(|_| a.device.post_srq(srq, (), 0)))?;
    }

    fn none_for_binds_invalidations_and_atomic_writes(a: &mut End, b: &mut End) {
        both_need(a, b, Capabilities::WINDOWS_2 | Capabilities::ATOMIC_WRITE)?;
        connect(a, b);
        let window = a.device.create_window(a.pd, WindowType::Two)?;
        let (ours, theirs) =
            (a.exposed(&[0], Access::BIND_WINDOW), b.exposed(&blank(8), Access::REMOTE_WRITE));
        for _ in 0..DEPTH / 3 {
            without_allocating(|| {
                let at = a.device.bind_window(a.qp, window, ours.clone(), Access::REMOTE_READ, 0);
                a.post(Request::invalidate(at.unwrap().rkey()));
                a.post(Request::atomic_write(theirs.remote(), 0));
            });
        }
        (0..DEPTH / 3 * 3).for_each(|_| _ = a.done(b));
    }
);
