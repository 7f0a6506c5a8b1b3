//! Memory that a peer can reach lends no slices, and memory that lends slices is out of its reach.

use bareverbs::{Access, Frozen, Inline, RemoteAddr, Request, Status};

use crate::support::{Pair, contents, ms, status};

/// How A's write to B ends.
fn write(pair: &mut Pair, at: RemoteAddr) -> Status {
    pair.a.post(Request::write(Inline(b"peer"), at));
    pair.run(ms(1));
    pair.a.completion().status()
}

#[test]
fn a_revoked_region_is_out_of_reach_even_for_a_peer_that_had_its_key() {
    let mut pair = Pair::connected();
    let memory = pair.b.exposed(b"....", Access::REMOTE_WRITE);
    let at = memory.remote();
    assert_eq!(write(&mut pair, at), Status::Success);
    let mut buffer = pair.b.revoke(memory).unwrap();
    assert_eq!(*buffer, *b"peer");
    buffer.copy_from_slice(b"mine");
    assert_eq!((write(&mut pair, at), &*buffer), (Status::RemoteAccessError, &b"mine"[..]));
}

#[test]
fn memory_is_local_unless_it_is_exposed() {
    let Pair { mut a, .. } = Pair::new(1);
    assert_eq!(Frozen::from(a.blank(4)).remote(), None);
}

#[test]
fn a_peer_can_read_published_memory_but_not_write_it() {
    let mut pair = Pair::connected();
    let (buffer, room) = (pair.b.buffer(b"news"), pair.a.blank(4));
    let frozen = pair.b.publish(buffer).unwrap();
    pair.a.post(Request::read(room, frozen.remote().unwrap()));
    pair.run(ms(1));
    assert_eq!(pair.a.arrived(), b"news");
    assert_eq!(write(&mut pair, frozen.remote().unwrap()), Status::RemoteAccessError);
    assert_eq!(*frozen, *b"news");
}

#[test]
fn a_peer_cannot_read_what_has_been_thawed() {
    let mut pair = Pair::connected();
    let (buffer, room) = (pair.b.buffer(b"news"), pair.a.blank(4));
    let frozen = pair.b.publish(buffer).unwrap();
    pair.a.post(Request::read(room, frozen.remote().unwrap()));
    let _buffer = pair.b.thaw(frozen).unwrap();
    pair.run(ms(1));
    assert_eq!(pair.a.statuses(), [Status::RemoteAccessError]);
}

#[test]
fn a_part_of_a_region_cannot_be_exposed_published_or_deregistered() {
    let Pair { mut a, .. } = Pair::new(1);
    let mut head = a.blank(8);
    let tail = head.split_off(4).unwrap();
    let refused = a.expose(head, Access::REMOTE_WRITE).unwrap_err();
    assert_eq!(refused.error().status(), Status::Busy);
    let refused = a.publish(refused.into_inner()).unwrap_err();
    assert_eq!(refused.error().status(), Status::Busy);
    let refused = a.deregister(refused.into_inner()).unwrap_err();
    assert_eq!(refused.error().status(), Status::Busy);
    let mut whole = refused.into_inner();
    whole.join(tail).unwrap();
    a.expose(whole, Access::REMOTE_WRITE).unwrap();
}

#[test]
fn revoking_is_busy_while_a_request_or_its_completion_holds_the_region() {
    let mut pair = Pair::connected();
    let memory = pair.b.exposed(b"....", Access::REMOTE_READ);
    pair.b.node.post_recv(pair.b.qp, memory.clone(), 0).unwrap();
    let memory = pair.b.revoke(memory).expect_err("it is posted").into_inner();
    pair.a.send(b"sent");
    pair.run(ms(1));
    let done = pair.b.completion();
    let refused = pair.b.revoke(memory).expect_err("the completion has a token");
    assert_eq!(refused.error().status(), Status::Busy);
    drop(done);
    assert_eq!(*pair.b.revoke(refused.into_inner()).unwrap(), *b"sent");
}

#[test]
fn copies_and_words_stay_within_the_active_bytes() {
    let Pair { mut a, .. } = Pair::new(1);
    let mut memory = a.exposed(&[0; 32], Access::REMOTE);
    memory.set_range(8..24).unwrap();
    let refusals = [
        status(memory.read(9, &mut [0; 8])),
        status(memory.write(16, &[1])),
        status(memory.write(usize::MAX, &[1; 2])),
        status(memory.atomic_u64(16)),
        status(memory.atomic_u64(4)),
        status(memory.atomic_u32(2)),
    ];
    assert_eq!(refusals, [Status::InvalidParameter; 6]);
    memory.write(0, &[1; 16]).unwrap();
    memory.reset_range();
    assert_eq!(contents(&memory), [&[0; 8][..], &[1; 16], &[0; 8]].concat());
}
