//! Forgetting or dropping anything only leaks.

use std::mem::forget;

use bareverbs::{Access, Inline, RemoteAddr, Request, Rkey, Status};

use crate::support::{Pair, contents, ms, status};

#[test]
fn a_forgotten_token_keeps_its_region_busy() {
    let Pair { mut a, .. } = Pair::new(1);
    a.pd = a.create_pd().unwrap();
    let (memory, mut head) = (a.exposed(b"....", Access::REMOTE), a.blank(8));
    forget((memory.clone(), head.split_off(4).unwrap()));
    assert_eq!(a.revoke(memory).unwrap_err().error().status(), Status::Busy);
    assert_eq!(a.deregister(head).unwrap_err().error().status(), Status::Busy);
    assert_eq!(status(a.node.destroy_pd(a.pd)), Status::Busy);
}

#[test]
fn exposed_memory_whose_tokens_are_dropped_is_never_given_to_another_buffer() {
    let mut pair = Pair::connected();
    let at = pair.b.exposed(b"....", Access::REMOTE_WRITE).remote();
    // Enough to fill the table twice, so that every region that can go has gone.
    (0..2048).for_each(|_| drop(pair.b.blank(4)));
    let others: Vec<_> = (0..100).map(|_| pair.b.buffer(b"mine")).collect();
    pair.a.post(Request::write(Inline(b"peer"), at));
    pair.run(ms(1));
    assert_eq!(pair.a.statuses(), [Status::Success]);
    assert!(others.iter().all(|buffer| **buffer == *b"mine"));
}

#[test]
fn a_forgotten_completion_costs_no_room_in_its_cq() {
    let mut pair = Pair::connected();
    let at = pair.b.exposed(b".", Access::REMOTE_WRITE).remote();
    for _ in 0..300 {
        let data = pair.a.blank(1);
        pair.a.post(Request::write(data, at));
        pair.run(ms(1));
        forget(pair.a.completion());
    }
    pair.assert_works();
}

#[test]
fn a_forgotten_batch_goes_out_with_the_next_request() {
    let mut pair = Pair::connected();
    let (qp, nowhere) = (pair.a.qp, RemoteAddr::new(0, Rkey::new(0)));
    let mut batch = pair.a.batch(qp).unwrap();
    batch.post_send(Request::write((), nowhere)).unwrap();
    forget(batch);
    pair.a.post(Request::write((), nowhere));
    pair.run(ms(1));
    assert_eq!(pair.a.statuses(), [Status::Success; 2]);
}

#[test]
fn tokens_and_completions_outlive_their_device_whether_it_is_dropped_or_forgotten() {
    for end in [drop, forget] {
        let mut pair = Pair::connected();
        let (kept, exposed) = (pair.a.buffer(b"kept"), pair.a.exposed(b"open", Access::REMOTE));
        let segments = [pair.a.buffer(b"one"), pair.a.buffer(b"two")];
        pair.b.receive(6);
        pair.a.post(Request::send(segments));
        pair.run(ms(1));
        let mut done = pair.a.completion();
        end(pair.a);
        // These would take over any memory that had been freed.
        let _others: Vec<_> = (0..100).map(|_| pair.b.blank(4)).collect();
        assert_eq!((&*kept, &*contents(&exposed)), (&b"kept"[..], &b"open"[..]));
        assert_eq!(
            [&*done.take_buffer().unwrap(), &*done.take_buffer().unwrap()],
            [b"one", b"two"]
        );
    }
}
