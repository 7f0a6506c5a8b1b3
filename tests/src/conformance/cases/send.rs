//! Sends and their receives.

use super::prelude::*;

/// Sends `len` bytes into a larger receive, and checks both completions and all of the memory.
fn check_send(a: &mut End, b: &mut End, len: usize, immediate: Option<u32>) {
    let bytes = pattern(len);
    let mut room = b.buffer(&blank(len + 16));
    room.set_range(8..).unwrap();
    b.post_recv(room, 2);
    let mut request = Request::send(a.buffer(&bytes)).with_context(1);
    if let Some(immediate) = immediate {
        request = request.with_immediate(immediate);
    }

    let sent = a.perform(b, request);
    assert_eq!((sent.opcode(), sent.context(), sent.qp()), (Opcode::Send, 1, a.qp));
    assert_eq!(sent.byte_len(), len);
    assert_bytes(&sent.bytes(), &bytes);

    let mut received = b.done(a);
    assert_eq!((received.opcode(), received.context(), received.qp()), (Opcode::Recv, 2, b.qp));
    assert_eq!((received.byte_len(), received.immediate()), (len, immediate));
    let mut room = received.take_buffer().unwrap();
    room.reset_range();
    assert_bytes(&room, &framed(&bytes, 8));
}

define_cases!(
    fn every_length_arrives(a: &mut End, b: &mut End) {
        for len in lengths(connect(a, b)) {
            check_send(a, b, len, None);
        }
    }

    fn every_length_arrives_with_immediate_data(a: &mut End, b: &mut End) {
        for (len, immediate) in lengths(connect(a, b)).into_iter().zip(0x0102_0304..) {
            check_send(a, b, len, Some(immediate));
        }
    }

    fn immediate_data_of_zero_is_still_there(a: &mut End, b: &mut End) {
        connect(a, b);
        check_send(a, b, 4, Some(0));
        check_send(a, b, 4, None);
    }

    fn every_mtu_that_the_ports_carry_works(a: &mut End, b: &mut End) {
        for mtu in (1..=5).filter_map(Mtu::from_code) {
            let mtu = connect_with(a, b, Terms { mtu, ..Terms::DEFAULT });
            for len in [mtu - 1, mtu, mtu + 1, 3 * mtu] {
                check_send(a, b, len, None);
            }
            reset(a, b);
        }
    }

    fn an_empty_send_needs_no_memory_on_either_side(a: &mut End, b: &mut End) {
        connect(a, b);
        b.post_recv((), 0);
        a.perform(b, Request::send(()));
        assert_eq!(b.done(a).byte_len(), 0);
    }

    fn a_receive_posted_in_init_is_used(a: &mut End, b: &mut End) {
        b.init();
        b.await_message(5);
        connect(a, b);
        a.perform(b, Request::send(Inline(b"early")));
        assert_eq!(b.message(a), b"early");
    }

    fn both_ends_send_at_once(a: &mut End, b: &mut End) {
        let len = 20 * connect(a, b);
        let (forth, back) = (pattern(len), pattern(len));
        a.await_message(len);
        b.await_message(len);
        let messages = (a.buffer(&forth), b.buffer(&back));
        a.post(Request::send(messages.0));
        b.post(Request::send(messages.1));
        for (mut both, expected) in
            [([a.done(b), a.done(b)], back), ([b.done(a), b.done(a)], forth)]
        {
            both.sort_by_key(|completion| completion.opcode() == Opcode::Recv);
            let [sent, received] = both;
            assert_eq!((sent.opcode(), received.opcode()), (Opcode::Send, Opcode::Recv));
            assert_bytes(&received.bytes(), &expected);
        }
    }
);
