//! Batches, and the requests that are refused when they are posted.

use super::prelude::*;

define_cases!(
    fn each_request_of_a_batch_completes_in_order(a: &mut End, b: &mut End) {
        connect(a, b);
        let messages: Vec<_> = (0..64).map(|index| pattern(index * 37)).collect();
        let buffers: Vec<_> = messages.iter().map(|message| a.buffer(message)).collect();
        messages.iter().for_each(|message| b.await_message(message.len()));
        let mut batch = a.device.batch(a.qp)?;
        for (buffer, context) in buffers.into_iter().zip(0..) {
            batch.post_send(Request::send(buffer).with_context(context))?;
        }
        drop(batch);
        for (message, context) in messages.iter().zip(0..) {
            let sent = a.done(b);
            assert_eq!(sent.context(), context);
            assert_bytes(&sent.bytes(), message);
            assert_bytes(&b.message(a), message);
        }
    }

    fn a_refusal_in_a_batch_leaves_the_earlier_requests_posted(a: &mut End, b: &mut End) {
        connect(a, b);
        b.await_message(5);
        let mut batch = a.device.batch(a.qp)?;
        batch.post_send(Request::send(Inline(b"first")))?;
        refused(batch.post_send(Request::send(Inline(&[0; 65]))), BufferOverflow);
        drop(batch);
        a.done(b);
        assert_eq!(b.message(a), b"first");
    }

    fn an_empty_batch_does_nothing(a: &mut End, b: &mut End) {
        connect(a, b);
        drop(a.device.batch(a.qp)?);
        a.reaches(b);
    }

    fn a_failure_in_a_batch_parts_the_done_from_the_flushed(a: &mut End, b: &mut End) {
        connect(a, b);
        let target = b.exposed(&blank(4), Access::REMOTE_WRITE);
        let mut batch = a.device.batch(a.qp)?;
        for offset in [0, 1, 4, 2, 3] {
            batch.post_send(Request::write(Inline(b"x"), target.remote().offset(offset)))?;
        }
        drop(batch);
        for status in [Success, Success, RemoteAccessError, Flushed, Flushed] {
            a.ends_with(b, status);
        }
        b.breaks_with(a, EventKind::QpAccessError);
        assert_eq!(contents(&target), [b'x', b'x', BLANK, BLANK]);
    }

    fn a_full_queue_has_room_again_once_a_completion_is_taken(a: &mut End, b: &mut End) {
        a.replace_qp(a.config(QpSizes::new(3, 1)));
        connect(a, b);
        let target = b.exposed(&blank(1), Access::REMOTE_WRITE).remote();
        (0..3).for_each(|_| a.post(Request::write((), target)));
        for _ in 0..20 {
            let refusal = a.device.post_send(a.qp, Request::write((), target)).unwrap_err();
            assert!(refusal.error().is_retryable());
            a.done(b);
            a.post(Request::write((), target));
        }
        (0..3).for_each(|_| _ = a.done(b));
    }

    fn too_many_segments_are_refused_and_given_back(a: &mut End, b: &mut End) {
        connect(a, b);
        let five = [b"1", b"2", b"3", b"4", b"5"].map(|part| a.buffer(part));
        let five = refused(a.device.post_send(a.qp, Request::send(five)), DataOverrun);
        let five = refused(a.device.post_recv(a.qp, five, 0), DataOverrun);
        assert_eq!(five.map(|part| part[0]), *b"12345");
        a.reaches(b);
    }

    fn a_token_of_another_pd_is_refused(a: &mut End, b: &mut End) {
        connect(a, b);
        let pd = a.device.create_pd()?;
        let stranger = a.device.allocate(pd, 8)?;
        let request = Request::send(stranger);
        let stranger = refused(a.device.post_send(a.qp, request), InvalidParameterMix);
        refused(a.device.post_recv(a.qp, stranger, 0), InvalidParameterMix);
    }

    fn a_read_takes_no_immediate_data(a: &mut End, b: &mut End) {
        connect(a, b);
        let request = Request::read((), RemoteAddr::new(0, Rkey::new(0))).with_immediate(1);
        refused(a.device.post_send(a.qp, request), InvalidParameterMix);
    }
);
