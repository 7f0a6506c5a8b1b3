//! Writes to the peer's memory.

use super::prelude::*;

define_cases!(
    fn every_length_lands_and_the_peer_hears_nothing(a: &mut End, b: &mut End) {
        let mtu = connect(a, b);
        b.await_message(8);
        for len in lengths(mtu) {
            let bytes = pattern(len);
            let target = b.exposed(&blank(len + 6), Access::REMOTE_WRITE);
            let request = Request::write(a.buffer(&bytes), target.remote().offset(3));
            let written = a.perform(b, request.with_context(9));
            assert_eq!((written.opcode(), written.context()), (Opcode::Write, 9));
            assert_eq!(written.byte_len(), len);
            assert_bytes(&contents(&target), &framed(&bytes, 3));
        }
        b.stays_quiet(a);
    }

    fn immediate_data_takes_a_receive_and_none_of_its_memory(a: &mut End, b: &mut End) {
        for (len, immediate) in lengths(connect(a, b)).into_iter().zip(0xa1b2_c3d4..) {
            let bytes = pattern(len);
            let target = b.exposed(&blank(len + 6), Access::REMOTE_WRITE);
            b.await_message(2);
            let request = Request::write(a.buffer(&bytes), target.remote().offset(3));
            a.post(request.with_immediate(immediate));

            let notice = b.done(a);
            assert_bytes(&contents(&target), &framed(&bytes, 3));
            assert_eq!((notice.opcode(), notice.immediate()), (Opcode::RecvWrite, Some(immediate)));
            assert_eq!(notice.byte_len(), len);
            assert_bytes(&notice.bytes(), &blank(2));
            assert_eq!(a.done(b).opcode(), Opcode::Write);
        }
    }

    fn a_write_may_fill_its_region_exactly(a: &mut End, b: &mut End) {
        let bytes = pattern(3 * connect(a, b));
        let target = b.exposed(&blank(bytes.len()), Access::REMOTE_WRITE);
        let source = a.buffer(&bytes);
        a.perform(b, Request::write(source, target.remote()));
        assert_bytes(&contents(&target), &bytes);
    }

    fn an_empty_write_needs_no_key(a: &mut End, b: &mut End) {
        connect(a, b);
        let nowhere = RemoteAddr::new(0xdead_0000, Rkey::new(0xbad));
        a.perform(b, Request::write((), nowhere));
        b.post_recv((), 0);
        a.perform(b, Request::write((), nowhere).with_immediate(5));
        assert_eq!(b.done(a).immediate(), Some(5));
    }
);
