//! Resizing CQs and QPs that have requests in them.

use super::prelude::*;
use crate::conformance::harness::raw::{expect, make_raw, post, send};

define_cases!(
    fn a_cq_keeps_its_completions_and_requests(a: &mut End, b: &mut End) {
        needs(b, Capabilities::RESIZE_CQ)?;
        b.cq = b.device.create_cq(3)?;
        b.replace_qp(b.config(SIZES));
        connect(a, b);
        (0..3).for_each(|context| b.post_recv((), context));
        (0..2).for_each(|_| _ = a.perform(b, Request::send(())));
        refused(b.device.resize_cq(b.cq, 2), BufferOverflow);
        b.device.resize_cq(b.cq, 50)?;
        (3..50).for_each(|context| b.post_recv((), context));
        refused(b.device.post_recv(b.qp, (), 0), NoMoreEntries);
        (2..50).for_each(|_| _ = a.perform(b, Request::send(())));
        (0..49).for_each(|context| assert_eq!(b.done(a).context(), context));
        b.device.resize_cq(b.cq, 1)?;
        refused(b.device.post_recv(b.qp, (), 0), NoMoreEntries);
        assert_eq!((b.device.cq_depth(b.cq)?, b.done(a).context()), (1, 49));
        a.reaches(b);
    }

    fn a_raw_cq_keeps_its_completions(a: &mut End, b: &mut End) {
        needs(a, Capabilities::RESIZE_CQ)?;
        make_raw(a, 4, |config| config);
        connect(a, b);
        (0..3).for_each(|_| b.post_recv((), 0));
        post(a, &[send(0, &[]), send(1, &[]), send(2, &[])])?;
        until(a, b, "three completions", |a, _| (a.device.peek_cq(a.cq) == Ok(3)).then_some(()));
        refused(a.device.resize_cq(a.cq, 2), BufferOverflow);
        a.device.resize_cq(a.cq, 100)?;
        for wr_id in 0..3 {
            expect(a, b, wr_id, Success);
            b.done(a);
        }
    }

    fn a_cq_takes_only_a_depth_that_it_could_be_created_with(a: &mut End, _: &mut End) {
        let is_supported = a.attr.capabilities().contains(Capabilities::RESIZE_CQ);
        for depth in [0, a.attr.max_cq_depth() + 1] {
            refused(
                a.device.resize_cq(a.cq, depth),
                if is_supported { InvalidParameter } else { NotSupported },
            );
        }
    }

    fn a_qp_keeps_its_requests(a: &mut End, b: &mut End) {
        let small = QpSizes::new(2, 2).with_max_inline(4);
        a.replace_qp(a.config(small));
        connect(a, b);
        let resize = |sizes| QpAttr::ZERO.with_sizes(sizes);
        if !a.attr.capabilities().contains(Capabilities::RESIZE_QUEUES) {
            refused(a.device.modify_qp(a.qp, &resize(SIZES)), NotSupported);
        }
        needs(a, Capabilities::RESIZE_QUEUES)?;
        a.await_message(4);
        (0..2).for_each(|_| a.post(Request::send(Inline(b"wait"))));
        linger(a, b);
        for sizes in [small.with_send_depth(1), small.with_recv_depth(0), small.with_max_inline(3)]
        {
            refused(a.device.modify_qp(a.qp, &resize(sizes)), BufferOverflow);
        }
        let too_deep = small.with_send_depth(a.attr.max_queue_depth() + 1);
        refused(a.device.modify_qp(a.qp, &resize(too_deep)), InvalidParameter);
        a.modify(resize(SIZES));
        assert_eq!(a.device.query_qp(a.qp)?.sizes(), SIZES);
        let parts = [a.buffer(b"mo"), a.buffer(b"re")];
        a.post(Request::send(parts));
        for expected in [b"wait", b"wait", b"more"] {
            b.await_message(4);
            assert_eq!((b.message(a), a.done(b).byte_len()), (expected.to_vec(), 4));
        }
        b.perform(a, Request::send(Inline(b"kept")));
        assert_eq!(a.message(b), b"kept");
    }
);
