//! Reads of the peer's memory.

use super::prelude::*;

define_cases!(
    fn every_length_comes_back_and_the_peer_hears_nothing(a: &mut End, b: &mut End) {
        let mtu = connect(a, b);
        b.await_message(8);
        for len in lengths(mtu) {
            let bytes = pattern(len + 6);
            let source = b.exposed(&bytes, Access::REMOTE_READ);
            let mut room = a.buffer(&blank(len + 10));
            room.set_range(5..5 + len)?;
            let request = Request::read(room, source.remote().offset(3));
            let mut read = a.perform(b, request.with_context(4));
            assert_eq!((read.opcode(), read.context(), read.byte_len()), (Opcode::Read, 4, len));
            let mut room = read.take_buffer().unwrap();
            room.reset_range();
            assert_bytes(&room, &framed(&bytes[3..][..len], 5));
        }
        b.stays_quiet(a);
    }

    fn an_empty_read_needs_no_key(a: &mut End, b: &mut End) {
        connect(a, b);
        a.perform(b, Request::read((), RemoteAddr::new(0xdead_0000, Rkey::new(0xbad))));
        a.reaches(b);
    }

    fn reads_beyond_the_depth_wait_their_turn(a: &mut End, b: &mut End) {
        for reads in [1, 4] {
            let len = connect_with(a, b, Terms { reads, ..Terms::DEFAULT }) + 100;
            let bytes = pattern(40 * len);
            let source = b.exposed(&bytes, Access::REMOTE_READ);
            let rooms: Vec<_> = (0..40).map(|_| a.buffer(&blank(len))).collect();
            for (room, offset) in rooms.into_iter().zip((0..).step_by(len)) {
                a.post(Request::read(room, source.remote().offset(offset)));
            }
            bytes.chunks(len).for_each(|part| assert_bytes(&a.done(b).bytes(), part));
            reset(a, b);
        }
    }

    fn both_ends_read_at_once(a: &mut End, b: &mut End) {
        let len = 20 * connect(a, b);
        let (ours, theirs) = (pattern(len), pattern(len));
        let at_a = a.exposed(&ours, Access::REMOTE_READ);
        let at_b = b.exposed(&theirs, Access::REMOTE_READ);
        let rooms = (a.buffer(&blank(len)), b.buffer(&blank(len)));
        a.post(Request::read(rooms.0, at_b.remote()));
        b.post(Request::read(rooms.1, at_a.remote()));
        assert_bytes(&a.done(b).bytes(), &theirs);
        assert_bytes(&b.done(a).bytes(), &ours);
    }

    fn a_qp_with_a_depth_of_zero_refuses_reads(a: &mut End, b: &mut End) {
        connect_with(a, b, Terms { reads: 0, ..Terms::DEFAULT });
        let (source, room) = (b.exposed(b"data", Access::REMOTE_READ), a.buffer(&blank(4)));
        refused(a.device.post_send(a.qp, Request::read(room, source.remote())), InvalidState);
        a.reaches(b);
    }
);
