//! Unreliable connected QPs.

use super::prelude::*;

/// Short of a burst that a host's buffers could lose, since nothing is sent again.
fn lengths(mtu: usize) -> [usize; 8] {
    [0, 1, 3, mtu - 1, mtu, mtu + 1, 2 * mtu + 3, 9 * mtu]
}

define_cases!(
    fn sends_of_every_length_arrive(a: &mut End, b: &mut End) {
        switch_to_uc(a, b)?;
        for (len, immediate) in lengths(connect(a, b)).into_iter().zip(1..) {
            let bytes = pattern(len);
            b.await_message(len + 8);
            let request = Request::send(a.buffer(&bytes));
            let immediate = Some(immediate).filter(|word| word % 2 == 0);
            a.perform(b, immediate.into_iter().fold(request, Request::with_immediate));
            let received = b.done(a);
            assert_eq!((received.byte_len(), received.immediate()), (len, immediate));
            assert_bytes(&received.bytes(), &[bytes, blank(8)].concat());
        }
    }

    fn writes_of_every_length_arrive(a: &mut End, b: &mut End) {
        switch_to_uc(a, b)?;
        for len in lengths(connect(a, b)) {
            let (bytes, target) = (pattern(len), b.exposed(&blank(len + 16), Access::REMOTE_WRITE));
            b.post_recv((), 0);
            let request = Request::write(a.buffer(&bytes), target.remote().offset(8));
            a.perform(b, request.with_immediate(9));
            let received = b.done(a);
            assert_eq!((received.opcode(), received.immediate()), (Opcode::RecvWrite, Some(9)));
            assert_bytes(&contents(&target), &framed(&bytes, 8));
        }
    }

    fn a_message_with_no_receive_is_lost_and_the_next_arrives(a: &mut End, b: &mut End) {
        switch_to_uc(a, b)?;
        let long = pattern(3 * connect(a, b));
        let (early, mark) = (a.buffer(&long), b.exposed(&[0], Access::REMOTE_WRITE));
        a.perform(b, Request::send(early));
        a.perform(b, Request::write(Inline(&[1]), mark.remote()));
        until(a, b, "the write behind it", |_, _| (contents(&mark) == [1]).then_some(()));
        a.reaches(b);
    }

    fn a_forbidden_write_is_dropped_and_fails_nothing(a: &mut End, b: &mut End) {
        switch_to_uc(a, b)?;
        connect(a, b);
        let target = b.exposed(&blank(8), Access::REMOTE_READ);
        a.perform(b, Request::write(Inline(b"no entry"), target.remote()));
        a.reaches(b);
        assert_eq!((contents(&target), b.state()), (blank(8), QpState::Rts));
    }

    fn a_send_that_is_too_long_is_dropped(a: &mut End, b: &mut End) {
        switch_to_uc(a, b)?;
        connect(a, b);
        b.await_message(4);
        a.perform(b, Request::send(Inline(b"five!")));
        a.perform(b, Request::send(Inline(b"four")));
        let received = b.next(a);
        if !b.shows(LinuxBug::VagueReceiveError, received.status() == LocalOperationError) {
            assert_eq!((received.status(), received.bytes()), (Success, b"four".to_vec()));
        }
    }

    fn nothing_that_needs_an_answer_can_be_posted(a: &mut End, b: &mut End) {
        switch_to_uc(a, b)?;
        connect(a, b);
        let (word, there) = (a.buffer(&blank(8)), RemoteAddr::new(0, Rkey::new(0)));
        let word =
            refused(a.device.post_send(a.qp, Request::read(word, there)), InvalidParameterMix);
        refused(a.device.post_send(a.qp, Request::fetch_add(word, there, 1)), InvalidParameterMix);
        refused(
            a.device.post_send(a.qp, Request::send_invalidate((), there.rkey())),
            InvalidParameterMix,
        );
        refused(
            a.device.modify_qp(a.qp, &QpAttr::ZERO.with_rnr_delay(RnrDelay::DEFAULT)),
            InvalidParameterMix,
        );
    }

    fn every_buffer_comes_back_when_it_is_destroyed(a: &mut End, b: &mut End) {
        switch_to_uc(a, b)?;
        connect(a, b);
        b.await_message(8);
        b.device.destroy_qp(b.qp)?;
        assert_bytes(&b.ends_with(a, Flushed).bytes(), &blank(8));
    }
);
