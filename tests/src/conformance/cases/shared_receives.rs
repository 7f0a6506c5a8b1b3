//! Shared receive queues. `b` has them.

use bareverbs::raw::RecvRequest;

use super::prelude::*;
use crate::conformance::harness::raw::{Region, expect};

/// Gives `b` an SRQ, and a QP of its own that uses it and is connected to `a`'s.
fn prepare(a: &mut End, b: &mut End, attr: SrqAttr) -> Outcome<Srq> {
    needs(b, Capabilities::SRQ)?;
    let srq = b.device.create_srq(b.pd, &attr)?;
    b.replace_qp(b.config(SIZES).with_srq(srq));
    connect(a, b);
    Ok(srq)
}

#[track_caller]
fn stock(end: &mut End, srq: Srq, contexts: std::ops::Range<u64>, len: usize) {
    for context in contexts {
        let room = end.buffer(&blank(len));
        end.device.post_srq(srq, room, context).unwrap();
    }
}

/// Has `a` send, and gives the context of the receive that took it.
#[track_caller]
fn deliver(a: &mut End, b: &mut End) -> u64 {
    a.perform(b, Request::send(Inline(b"x")));
    b.done(a).context()
}

define_cases!(
    fn qps_take_receives_in_order_and_each_completion_names_its_own(a: &mut End, b: &mut End) {
        let srq = prepare(a, b, SrqAttr::new(8))?;
        let pairs = [(a.qp, b.qp), new_pair(a, b, b.config(SIZES).with_srq(srq))];
        stock(b, srq, 0..6, 5000);
        for (context, (from, to)) in (0..6).zip(pairs.into_iter().cycle()) {
            let bytes = pattern(5000);
            let message = a.buffer(&bytes);
            a.qp = from;
            a.perform(b, Request::send(message));
            let received = b.done(a);
            assert_eq!((received.context(), received.qp()), (context, to));
            assert_bytes(&received.bytes(), &bytes);
        }
    }

    fn long_messages_on_several_qps_do_not_mix(a: &mut End, b: &mut End) {
        let srq = prepare(a, b, SrqAttr::new(4).with_segments(2))?;
        let pairs = [(a.qp, b.qp), new_pair(a, b, b.config(SIZES).with_srq(srq))];
        let sent = pairs.map(|(from, to)| {
            let (bytes, room) = (pattern(60_000), [b.buffer(&blank(1)), b.buffer(&blank(59_999))]);
            b.device.post_srq(srq, room, 0).unwrap();
            let message = a.buffer(&bytes);
            a.device.post_send(from, Request::send(message)).unwrap();
            (to, bytes)
        });
        for _ in 0..2 {
            a.done(b);
            let received = b.done(a);
            let (_, bytes) = sent.iter().find(|(to, _)| *to == received.qp()).unwrap();
            assert_bytes(&received.bytes(), bytes);
        }
    }

    fn a_receive_completes_on_the_cq_of_the_qp_that_took_it(a: &mut End, b: &mut End) {
        let srq = prepare(a, b, SrqAttr::new(2))?;
        b.cq = b.device.create_cq(2)?;
        new_pair(a, b, b.config(SIZES).with_srq(srq));
        stock(b, srq, 5..6, 1);
        assert_eq!(deliver(a, b), 5);
    }

    fn a_write_with_immediate_data_takes_one_and_an_empty_srq_is_waited_for(
        a: &mut End,
        b: &mut End,
    ) {
        let srq = prepare(a, b, SrqAttr::new(2))?;
        let target = b.exposed(&blank(4), Access::REMOTE_WRITE);
        a.post(Request::write(Inline(b"late"), target.remote()).with_immediate(3));
        a.stays_quiet(b);
        stock(b, srq, 0..1, 4);
        a.done(b);
        let received = b.done(a);
        assert_eq!((received.opcode(), received.immediate()), (Opcode::RecvWrite, Some(3)));
        assert_eq!((received.bytes(), contents(&target)), (blank(4), b"late".to_vec()));
    }

    fn a_datagram_qp_takes_from_one_too(a: &mut End, b: &mut End) {
        needs(b, Capabilities::SRQ)?;
        datagram_ends(a, b)?;
        let srq = b.device.create_srq(b.pd, &SrqAttr::new(2))?;
        b.replace_qp(b.config(SIZES).with_qp_type(QpType::Ud).with_srq(srq));
        b.device.start_qp(b.qp, b.port, QKEY)?;
        stock(b, srq, 0..1, 64);
        let to = a.destination(b);
        a.tell(b, to, b"shared");
        assert_eq!(b.datagram(a), b"shared");
    }

    fn the_limit_raises_one_event_and_is_then_zero(a: &mut End, b: &mut End) {
        let srq = prepare(a, b, SrqAttr::new(8))?;
        stock(b, srq, 0..5, 1);
        refused(b.device.arm_srq(srq, 9), InvalidParameter);
        b.device.arm_srq(srq, 3)?;
        assert_eq!(b.device.query_srq(srq)?, SrqAttr::new(8).with_limit(3));
        assert_eq!([deliver(a, b), deliver(a, b)], [0, 1]);
        linger(a, b);
        assert_eq!(b.take_event(), None);
        deliver(a, b);
        assert_eq!(b.event(a), EventKind::SrqLimitReached(srq));
        assert_eq!(b.device.query_srq(srq)?.limit(), 0);
        deliver(a, b);
        linger(a, b);
    }

    fn an_unacknowledged_event_keeps_it(a: &mut End, b: &mut End) {
        let srq = prepare(a, b, SrqAttr::new(2).with_limit(1))?;
        stock(b, srq, 0..1, 1);
        deliver(a, b);
        let is_its = |event: &Event| event.kind() == EventKind::SrqLimitReached(srq);
        let event = until(a, b, "the limit", |_, b| b.device.next_event().filter(is_its));
        refused(b.device.destroy_srq(srq), Busy);
        b.device.destroy_qp(b.qp)?;
        refused(b.device.destroy_srq(srq), Busy);
        b.device.ack_event(event);
        assert_eq!(b.device.destroy_srq(srq)?.count(), 0);
    }

    fn a_failed_qp_reaches_its_last_wqe_once_and_leaves_the_receives(a: &mut End, b: &mut End) {
        let srq = prepare(a, b, SrqAttr::new(4))?;
        let (failing, _) = (b.qp, new_pair(a, b, b.config(SIZES).with_srq(srq)));
        stock(b, srq, 0..2, 1);
        for _ in 0..2 {
            b.device.modify_qp(failing, &QpAttr::to(QpState::Error))?;
        }
        assert_eq!(b.event(a), EventKind::LastWqeReached(failing));
        b.stays_quiet(a);
        assert_eq!((b.take_event(), deliver(a, b)), (None, 0));
    }

    fn a_receive_that_is_too_short_fails_its_qp_and_not_the_srq(a: &mut End, b: &mut End) {
        let srq = prepare(a, b, SrqAttr::new(4))?;
        stock(b, srq, 0..2, 1);
        a.post(Request::send(Inline(b"too long")));
        assert_ne!(a.next(b).status(), Success);
        let failed = b.next(a);
        assert_eq!((failed.status() == Success, failed.context(), failed.qp()), (false, 0, b.qp));
        assert_eq!((failed.bytes().len(), b.event(a)), (1, EventKind::LastWqeReached(b.qp)));
        new_pair(a, b, b.config(SIZES).with_srq(srq));
        assert_eq!(deliver(a, b), 1);
    }

    fn destroying_it_gives_back_what_no_qp_took(a: &mut End, b: &mut End) {
        let srq = prepare(a, b, SrqAttr::new(4))?;
        stock(b, srq, 0..4, 3);
        a.perform(b, Request::send(Inline(b"one")));
        until(a, b, "the receive", |_, b| (b.device.peek_cq(b.cq) == Ok(1)).then_some(()));
        b.device.destroy_qp(b.qp)?;
        let left = b.device.destroy_srq(srq)?;
        let mut left: Vec<_> = left
            .map(|mut it| (it.context(), it.status(), it.take_buffer().unwrap().len()))
            .collect();
        left.sort_by_key(|left| left.0);
        assert_eq!(left, [1, 2, 3].map(|context| (context, Flushed, 3)));
        assert_eq!(b.message(a), b"one");
        refused(b.device.query_srq(srq), InvalidHandle);
    }

    fn a_receive_keeps_its_room_until_its_completion_is_taken(a: &mut End, b: &mut End) {
        let srq = prepare(a, b, SrqAttr::new(2))?;
        stock(b, srq, 0..2, 1);
        for context in 0..5 {
            a.perform(b, Request::send(()));
            refused(b.device.post_srq(srq, (), 0), NoMoreEntries);
            assert_eq!(b.done(a).context(), context);
            stock(b, srq, context + 2..context + 3, 1);
        }
    }

    fn it_reserves_its_depth_once_in_each_cq(_: &mut End, b: &mut End) {
        needs(b, Capabilities::SRQ)?;
        b.cq = b.device.create_cq(5)?;
        let [first, second] =
            [(); 2].map(|()| b.device.create_srq(b.pd, &SrqAttr::new(4)).unwrap());
        let users = [(); 2].map(|()| b.device.create_qp(&b.config(SIZES).with_srq(first)).unwrap());
        b.replace_qp(b.config(SIZES));
        b.init();
        b.post_recv((), 0);
        for user in users {
            refused(b.device.create_qp(&b.config(SIZES).with_srq(second)), InsufficientResources);
            refused(b.device.post_recv(b.qp, (), 0), NoMoreEntries);
            b.device.destroy_qp(user)?;
        }
        b.device.create_qp(&b.config(SIZES).with_srq(second))?;
    }

    fn a_resize_keeps_its_receives(a: &mut End, b: &mut End) {
        needs(b, Capabilities::RESIZE_SRQ)?;
        let srq = prepare(a, b, SrqAttr::new(2))?;
        stock(b, srq, 0..2, 1);
        refused(b.device.resize_srq(srq, 1), BufferOverflow);
        refused(b.device.resize_srq(srq, b.device.cq_depth(b.cq)? + 1), InsufficientResources);
        b.device.resize_srq(srq, 40)?;
        stock(b, srq, 2..40, 1);
        refused(b.device.post_srq(srq, (), 0), NoMoreEntries);
        (0..39).for_each(|context| assert_eq!(deliver(a, b), context));
        b.device.resize_srq(srq, 1)?;
        assert_eq!((b.device.query_srq(srq)?.depth(), deliver(a, b)), (1, 39));
    }

    fn what_does_not_fit_is_refused(a: &mut End, b: &mut End) {
        let srq = prepare(a, b, SrqAttr::new(2))?;
        let (deep, wide) = (b.attr.max_srq_depth() + 1, b.attr.max_srq_segments() + 1);
        let one = SrqAttr::new(1);
        for attr in
            [SrqAttr::new(0), SrqAttr::new(deep), one.with_segments(wide), one.with_limit(2)]
        {
            refused(b.device.create_srq(b.pd, &attr), InvalidParameter);
        }
        refused(b.device.post_recv(b.qp, (), 0), InvalidParameterMix);
        let two = [b.buffer(b"a"), b.buffer(b"b")];
        refused(b.device.post_srq(srq, two, 0), DataOverrun);
        let other_pd = b.device.create_pd()?;
        let foreign = b.device.allocate(other_pd, 1)?;
        refused(b.device.post_srq(srq, foreign, 0), InvalidParameterMix);
        let raw = b.device.raw().create_srq(b.pd, &one)?;
        refused(b.device.post_srq(raw, (), 0), InvalidParameterMix);
        refused(b.device.create_qp(&b.config(SIZES).with_srq(raw)), InvalidParameterMix);
    }

    fn a_raw_one_takes_lists_and_carries_the_callers_words(a: &mut End, b: &mut End) {
        needs(b, Capabilities::SRQ)?;
        let srq = b.device.raw().create_srq(b.pd, &SrqAttr::new(4))?;
        b.cq = b.device.raw().create_cq(8)?;
        b.replace_qp(b.config(SIZES).with_srq(srq).with_context(0xb));
        connect(a, b);
        let room = Region::new(b, &blank(4), Access::LOCAL_WRITE)?;
        let (fits, too_wide) = (room.part(0, 4), [room.part(0, 1), room.part(1, 1)].concat());
        let list = [RecvRequest::new(u64::MAX, &fits), RecvRequest::new(2, &too_wide)];
        // SAFETY: the keys are a `Region`'s.
        assert_eq!(refused(unsafe { b.device.raw().post_srq(srq, &list) }, DataOverrun), 1);
        a.perform(b, Request::send(Inline(b"four")));
        let received = expect(b, a, u64::MAX, Success);
        assert_eq!((received.qp_context(), room.contents()), (0xb, b"four".to_vec()));
    }

    fn its_own_pd_is_the_one_that_counts_for_its_receives(a: &mut End, b: &mut End) {
        let srq = prepare(a, b, SrqAttr::new(1))?;
        stock(b, srq, 0..1, 5);
        b.pd = b.device.create_pd()?;
        new_pair(a, b, b.config(SIZES).with_srq(srq));
        a.post(Request::send(Inline(b"moved")));
        let (sent, received) = (a.next(b), b.next(a));
        if b.shows(LinuxBug::WrongSrqPd, received.status() == LocalOperationError) {
            assert_eq!(b.event(a), EventKind::LastWqeReached(b.qp));
        } else {
            assert_eq!((sent.status(), received.bytes()), (Success, b"moved".to_vec()));
        }
    }
);
