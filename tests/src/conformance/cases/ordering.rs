//! The order in which requests run and complete.

use super::prelude::*;

define_cases!(
    fn unlike_requests_complete_in_the_order_of_posting(a: &mut End, b: &mut End) {
        needs_atomics(a, b)?;
        let len = 8 * connect(a, b);
        let memory = b.exposed(&blank(len), Access::REMOTE);
        let (at, [room, old, bytes]) =
            (memory.remote(), [len, 8, len].map(|n| a.buffer(&blank(n))));
        b.post_recv((), 0);
        a.post(Request::read(room, at));
        a.post(Request::send(()));
        a.post(Request::fetch_add(old, at, 0));
        a.post(Request::write(bytes, at));
        for opcode in [Opcode::Read, Opcode::Send, Opcode::FetchAdd, Opcode::Write] {
            assert_eq!(a.done(b).opcode(), opcode);
        }
        b.done(a);
    }

    fn a_read_sees_the_write_before_it(a: &mut End, b: &mut End) {
        let bytes = pattern(10 * connect(a, b));
        let memory = b.exposed(&blank(bytes.len()), Access::REMOTE);
        let (source, room) = (a.buffer(&bytes), a.buffer(&blank(bytes.len())));
        a.post(Request::write(source, memory.remote()));
        a.post(Request::read(room, memory.remote()));
        a.done(b);
        assert_bytes(&a.done(b).bytes(), &bytes);
    }

    fn a_write_has_landed_when_the_send_after_it_arrives(a: &mut End, b: &mut End) {
        let bytes = pattern(30 * connect(a, b));
        let (target, source) = (b.exposed(&blank(bytes.len()), Access::REMOTE), a.buffer(&bytes));
        b.post_recv((), 0);
        a.post(Request::write(source, target.remote()));
        a.post(Request::send(()));
        b.done(a);
        assert_bytes(&contents(&target), &bytes);
        (0..2).for_each(|_| _ = a.done(b));
    }

    fn a_fenced_write_does_not_overtake_a_read(a: &mut End, b: &mut End) {
        let bytes = pattern(50 * connect(a, b));
        let (memory, room) = (b.exposed(&bytes, Access::REMOTE), a.buffer(&blank(bytes.len())));
        let tail = memory.remote().offset(bytes.len() as u64 - 4);
        let mut batch = a.device.batch(a.qp)?;
        batch.post_send(Request::read(room, memory.remote()))?;
        batch.post_send(Request::write(Inline(b"late"), tail).fenced())?;
        drop(batch);
        assert_bytes(&a.done(b).bytes(), &bytes);
        a.done(b);
        assert!(contents(&memory).ends_with(b"late"));
    }

    fn a_fenced_send_carries_what_the_read_before_it_fetched(a: &mut End, b: &mut End) {
        let bytes = pattern(5 * connect(a, b));
        let source = b.exposed(&bytes, Access::REMOTE_READ);
        let relay = a.exposed(&blank(bytes.len()), Access::REMOTE_READ);
        b.await_message(bytes.len());
        let mut batch = a.device.batch(a.qp)?;
        batch.post_send(Request::read(relay.clone(), source.remote()))?;
        batch.post_send(Request::send(relay).fenced())?;
        drop(batch);
        assert_bytes(&b.message(a), &bytes);
        (0..2).for_each(|_| _ = a.done(b));
    }

    fn psns_wrap_at_every_place_in_every_kind_of_request(a: &mut End, b: &mut End) {
        needs_atomics(a, b)?;
        // A send, a write and a read of three packets each, and an atomic, take ten PSNs.
        for before_the_wrap in 1..=10 {
            let psn = Some(Psn::new(0x100_0000 - before_the_wrap));
            let bytes = pattern(3 * connect_with(a, b, Terms { psn, ..Terms::DEFAULT }));
            let memory = b.exposed(&blank(bytes.len()), Access::REMOTE);
            let (source, at) = (Frozen::from(a.buffer(&bytes)), memory.remote());
            let (room, old) = (a.buffer(&blank(bytes.len())), a.buffer(&blank(8)));
            b.await_message(bytes.len());
            a.post(Request::send(source.clone()));
            a.post(Request::write(source, at));
            a.post(Request::read(room, at));
            a.post(Request::fetch_add(old, at, 0));
            assert_bytes(&b.message(a), &bytes);
            let [_, _, read, added] = [(); 4].map(|()| a.done(b));
            assert_bytes(&read.bytes(), &bytes);
            assert_bytes(&added.bytes(), &bytes[..8]);
            a.reaches(b);
            reset(a, b);
        }
    }
);
