//! Registered memory is held as a token, which posting takes and the completion gives back.

use bareverbs::{Access, Buffer, Exposed, Frozen, Inline, Request, Segment, Sink, Status};

use crate::support::{BLANK, Pair, Side, contents, ms, status};

/// Fails to compile if `$type` has the trait, since the call is then ambiguous. Unlike a
/// compile-fail test, this depends on no message of the compiler's.
macro_rules! assert_lacks {
    ($type:ty: $($trait:path),+) => {$(
        const _: () = {
            trait Lacks<Which> {
                const PROOF: () = ();
            }
            impl<T> Lacks<()> for T {}
            impl<T: $trait> Lacks<u8> for T {}
            <$type as Lacks<_>>::PROOF
        };
    )+};
}

assert_lacks!(Buffer: Clone, From<Frozen>, From<Exposed>);
assert_lacks!(Frozen: std::ops::DerefMut, AsMut<[u8]>, Sink, From<Exposed>);
assert_lacks!(Exposed: std::ops::Deref, AsRef<[u8]>, std::borrow::Borrow<[u8]>);
assert_lacks!(Segment: Clone, Sink);
assert_lacks!((Buffer, Frozen): Sink);
assert_lacks!(Vec<Frozen>: Sink);
assert_lacks!(Inline<'static>: Sink);
assert_lacks!(&'static mut Buffer: bareverbs::Source);
assert_lacks!(bareverbs::Completion: Clone);
// Otherwise `?` would turn it into a boxed or an `anyhow` error.
assert_lacks!(bareverbs::Refused<Buffer>: std::error::Error);
assert_lacks!(bareverbs_shim::sim::Node: std::ops::DerefMut);

#[test]
fn the_parts_of_a_split_buffer_are_posted_apart_and_joined_again() {
    let mut pair = Pair::connected();
    let mut head = pair.a.buffer(b"headbodytail");
    let mut body = head.split_off(4).unwrap();
    let tail = body.split_off(4).unwrap();
    pair.b.receive(4);
    pair.a.post(Request::send(body));
    head.copy_from_slice(b"HEAD");
    pair.run(ms(1));
    assert_eq!(pair.b.arrived(), b"body");
    let tail = head.join(tail).expect_err("the body is missing").into_inner();
    head.join(pair.a.completion().take_buffer().unwrap()).unwrap();
    head.join(tail).unwrap();
    assert_eq!(*head, *b"HEADbodytail");
}

#[test]
fn buffers_that_touch_but_are_of_two_regions_do_not_join() {
    let Pair { mut a, .. } = Pair::new(1);
    let (left, right) = vec![0; 8].leak().split_at_mut(4);
    let [mut left, right] = [left, right].map(|half| a.node.register(a.pd, half).unwrap());
    assert_eq!(left.join(right).unwrap_err().error().status(), Status::InvalidParameterMix);
}

#[test]
fn a_range_or_split_stays_within_its_token() {
    let Pair { mut a, .. } = Pair::new(1);
    let mut head = a.blank(8);
    let _tail = head.split_off(4).unwrap();
    let refusals = [head.set_range(..5), head.set_range(5..), head.set_range(..=usize::MAX)];
    assert_eq!(refusals.map(status), [Status::InvalidParameter; 3]);
    assert_eq!([0, 4].map(|at| status(head.split_off(at))), [Status::InvalidParameter; 2]);
    assert_eq!(head.range(), 0..4);
}

#[test]
fn a_request_uses_only_the_active_range() {
    let mut pair = Pair::connected();
    let (mut message, mut room) = (pair.a.buffer(b"<<in>>"), pair.b.blank(4));
    message.set_range(2..4).unwrap();
    room.set_range(1..3).unwrap();
    pair.b.node.post_recv(pair.b.qp, room, 0).unwrap();
    pair.a.post(Request::send(message));
    pair.run(ms(1));
    let mut room = pair.b.completion().take_buffer().unwrap();
    room.reset_range();
    assert_eq!(*room, [BLANK, b'i', b'n', BLANK]);
}

#[test]
fn a_frozen_token_is_sent_many_times_at_once_and_thaws_only_when_alone() {
    let mut pair = Pair::connected();
    let frozen = Frozen::from(pair.a.buffer(b"again"));
    for _ in 0..3 {
        pair.b.receive(5);
        pair.a.post(Request::send(frozen.clone()));
    }
    let refused = pair.a.thaw(frozen).unwrap_err();
    assert_eq!(refused.error().status(), Status::Busy);
    pair.run(ms(1));
    assert_eq!(pair.a.statuses(), [Status::Success; 3]);
    assert!(pair.b.completions().iter_mut().all(|done| *done.take_buffer().unwrap() == *b"again"));
    pair.a.thaw(refused.into_inner()).unwrap().fill(0);
}

#[test]
fn constant_bytes_never_become_writable() {
    let Pair { a: Side { mut node, pd, .. }, .. } = Pair::new(1);
    for access in [Access::LOCAL_WRITE, Access::REMOTE_WRITE, Access::REMOTE_ATOMIC] {
        assert_eq!(status(node.register_frozen(pd, b"flash", access)), Status::InvalidParameter);
    }
    let frozen = node.register_frozen(pd, b"flash", Access::empty()).unwrap();
    let refused = node.thaw(frozen).unwrap_err();
    assert_eq!(refused.error().status(), Status::AccessViolation);
    assert!(node.deregister(refused.into_inner()).unwrap().is_none());
}

#[test]
fn segments_come_back_in_order_each_as_the_kind_that_it_was() {
    let mut pair = Pair::connected();
    let frozen = Frozen::from(pair.a.buffer(b"frozen "));
    let segments = (frozen, pair.a.exposed(b"exposed ", Access::REMOTE), pair.a.buffer(b"own"));
    pair.b.receive(18);
    pair.a.post(Request::send(segments));
    pair.run(ms(1));
    assert_eq!(pair.b.arrived(), b"frozen exposed own");
    let mut done = pair.a.completion();
    assert!(done.take::<Buffer>().is_none() && done.take::<Exposed>().is_none());
    assert_eq!(*done.take::<Frozen>().unwrap(), *b"frozen ");
    assert!(done.take::<Buffer>().is_none() && done.take::<Frozen>().is_none());
    assert_eq!(contents(&done.take().unwrap()), b"exposed ");
    assert_eq!(*done.take_buffer().unwrap(), *b"own");
    assert!(done.take::<Segment>().is_none());
}

#[test]
fn inline_bytes_are_copied_as_they_are_posted() {
    let (mut pair, mut bytes) = (Pair::connected(), *b"before");
    pair.b.receive(6);
    pair.a.post(Request::send(Inline(&bytes)));
    bytes.fill(0);
    pair.run(ms(1));
    assert_eq!(pair.b.arrived(), b"before");
}

#[test]
fn a_refused_call_gives_its_input_back() {
    let Pair { mut a, .. } = Pair::new(1);
    let (qp, segments) = (a.qp, [a.buffer(b"one"), a.buffer(b"two")]);
    let [one, two] = a.post_send(qp, Request::send(segments)).unwrap_err().into_inner();
    assert_eq!([&*one, &*two], [b"one", b"two"]);
    let one = a.expose(one, Access::LOCAL_WRITE).unwrap_err().into_inner();
    let memory = a.deregister(one).unwrap().unwrap();
    let gone = a.create_pd().unwrap();
    a.destroy_pd(gone).unwrap();
    assert_eq!(*a.register(gone, memory).unwrap_err().into_inner(), *b"one");
}
