//! Frozen, exposed, published and revoked memory.

use super::prelude::*;

/// Checks that `b` refuses a read of `at`.
#[track_caller]
fn assert_unreadable(a: &mut End, b: &mut End, at: RemoteAddr) {
    let room = a.buffer(&blank(4));
    a.post(Request::read(room, at));
    assert_bytes(&a.ends_with(b, RemoteAccessError).bytes(), &blank(4));
    b.breaks_with(a, EventKind::QpAccessError);
}

/// Checks that `b` refuses a write to `at`.
#[track_caller]
fn assert_unwritable(a: &mut End, b: &mut End, at: RemoteAddr) {
    a.post(Request::write(Inline(b"oops"), at));
    a.ends_with(b, RemoteAccessError);
    b.breaks_with(a, EventKind::QpAccessError);
}

define_cases!(
    fn frozen_memory_is_sent_many_times_at_once_and_then_thawed(a: &mut End, b: &mut End) {
        connect(a, b);
        let bytes = pattern(3000);
        let frozen = Frozen::from(a.buffer(&bytes));
        assert_eq!(frozen.remote(), None);
        for start in 0..5 {
            let mut part = frozen.clone();
            part.set_range(start..)?;
            b.await_message(bytes.len());
            a.post(Request::send(part));
        }
        let frozen = refused(a.device.thaw(frozen), Busy);
        for start in 0..5 {
            assert_bytes(&b.message(a), &bytes[start..]);
            a.done(b);
        }
        assert_bytes(&a.device.thaw(frozen)?, &bytes);
    }

    fn constant_bytes_are_sent_and_read_but_never_thawed(a: &mut End, b: &mut End) {
        connect(a, b);
        let constant = b.device.register_frozen(b.pd, b"from flash", Access::REMOTE_READ)?;
        let room = a.buffer(&blank(10));
        let read = a.perform(b, Request::read(room, constant.remote().unwrap()));
        assert_eq!(read.bytes(), b"from flash");
        a.await_message(10);
        b.perform(a, Request::send(constant.clone()));
        assert_eq!(a.message(b), b"from flash");
        let constant = refused(b.device.thaw(constant), AccessViolation);
        assert!(b.device.deregister(constant)?.is_none());
        refused(b.device.register_frozen(b.pd, b"no", Access::REMOTE_WRITE), InvalidParameter);
    }

    fn published_memory_can_be_read_and_not_written(a: &mut End, b: &mut End) {
        connect(a, b);
        let (buffer, room) = (b.buffer(b"news"), a.buffer(&blank(4)));
        let published = b.device.publish(buffer)?;
        let at = published.remote().unwrap();
        assert_eq!(a.perform(b, Request::read(room, at)).bytes(), b"news");
        assert_unwritable(a, b, at);
        assert_eq!(*published, *b"news");
    }

    fn thawed_memory_is_closed_to_the_peer_and_takes_receives(a: &mut End, b: &mut End) {
        connect(a, b);
        let buffer = b.buffer(b"news");
        let published = b.device.publish(buffer)?;
        let at = published.remote().unwrap();
        let buffer = b.device.thaw(published)?;
        b.post_recv(buffer, 0);
        a.perform(b, Request::send(Inline(b"olds")));
        let buffer = b.done(a).take_buffer().unwrap();
        assert_unreadable(a, b, at);
        assert_eq!(*buffer, *b"olds");
    }

    fn exposed_memory_is_shared_by_both_ends(a: &mut End, b: &mut End) {
        connect(a, b);
        let (memory, room) = (b.exposed(&blank(12), Access::REMOTE), a.buffer(&blank(12)));
        let mut last = memory.clone();
        last.set_range(8..)?;
        b.post_recv(last, 0);
        memory.write(0, b"own ")?;
        a.perform(b, Request::write(Inline(b"put "), memory.remote().offset(4)));
        a.perform(b, Request::send(Inline(b"sent")));
        b.done(a);
        assert_eq!(a.perform(b, Request::read(room, memory.remote())).bytes(), b"own put sent");
    }

    fn revoked_memory_keeps_its_bytes_and_its_key_stops_working(a: &mut End, b: &mut End) {
        connect(a, b);
        let memory = b.exposed(&blank(4), Access::REMOTE);
        let at = memory.remote();
        a.perform(b, Request::write(Inline(b"kept"), at));
        let buffer = b.device.revoke(memory)?;
        assert_unwritable(a, b, at);
        assert_eq!(*buffer, *b"kept");
    }

    fn memory_that_is_exposed_again_has_a_new_key(a: &mut End, b: &mut End) {
        connect(a, b);
        let memory = b.exposed(&blank(4), Access::REMOTE);
        let (old, buffer) = (memory.remote(), b.device.revoke(memory)?);
        let memory = b.device.expose(buffer, Access::REMOTE)?;
        a.perform(b, Request::write(Inline(b"anew"), memory.remote()));
        assert_unwritable(a, b, old);
        assert_eq!(contents(&memory), b"anew");
    }

    fn deregistered_memory_is_closed_to_the_peer(a: &mut End, b: &mut End) {
        connect(a, b);
        let memory = b.exposed(b"gone", Access::REMOTE);
        let (at, _kept) = (memory.remote(), b.device.deregister(memory)?);
        assert_unreadable(a, b, at);
    }

    fn revoking_waits_for_clones_and_requests(a: &mut End, b: &mut End) {
        connect(a, b);
        let memory = b.exposed(&blank(4), Access::REMOTE);
        b.post_recv(memory.clone(), 0);
        let memory = refused(b.device.revoke(memory), Busy);
        a.perform(b, Request::send(Inline(b"done")));
        b.done(a);
        assert_eq!(*b.device.revoke(memory)?, *b"done");
    }

    fn only_a_whole_region_is_opened_to_peers(a: &mut End, _: &mut End) {
        let mut head = a.buffer(&blank(8));
        let tail = head.split_off(4)?;
        let head = refused(a.device.expose(head, Access::REMOTE), Busy);
        let mut head = refused(a.device.publish(head), Busy);
        head.join(tail)?;
        let whole = refused(a.device.expose(head, Access::LOCAL_WRITE), InvalidParameter);
        a.device.expose(whole, Access::REMOTE)?;
    }
);
