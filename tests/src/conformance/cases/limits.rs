//! Each limit that a device advertises can be reached, and one more is refused.

use super::prelude::*;

/// Makes `count` objects, checks that one more is refused, and gives them.
#[track_caller]
fn exhaust<T: std::fmt::Debug>(count: u32, mut create: impl FnMut() -> Result<T>) -> Vec<T> {
    let objects = (0..count).map(|_| create()).collect::<Result<_>>().unwrap();
    refused(create(), InsufficientResources);
    objects
}

define_cases!(
    fn pds(a: &mut End, _: &mut End) {
        let pds = exhaust(a.attr.max_pds() - 1, || a.device.create_pd());
        a.device.destroy_pd(pds[0])?;
        a.device.create_pd()?;
    }

    fn cqs(a: &mut End, _: &mut End) {
        let cqs = exhaust(a.attr.max_cqs() - 1, || a.device.create_cq(1));
        a.device.destroy_cq(cqs[0])?;
        a.device.create_cq(1)?;
    }

    fn qps(a: &mut End, _: &mut End) {
        let config = a.config(QpSizes::new(1, 1));
        let qps = exhaust(a.attr.max_qps() - 1, || a.device.create_qp(&config));
        let numbers = qps.iter().map(|&qp| a.device.qpn(qp).unwrap().get());
        assert_eq!(numbers.collect::<std::collections::BTreeSet<_>>().len(), qps.len());
        a.device.destroy_qp(qps[0])?;
        a.device.create_qp(&config)?;
    }

    fn regions(a: &mut End, _: &mut End) {
        let mut buffers = exhaust(a.attr.max_regions(), || a.device.allocate(a.pd, 8));
        let memory = refused(a.device.register(a.pd, vec![7; 3]), InsufficientResources);
        assert_eq!(*memory, [7; 3]);
        // Changing a region's access must not need a spare one.
        let exposed = a.device.expose(buffers.remove(0), Access::REMOTE)?;
        a.device.deregister(exposed)?;
        a.device.register(a.pd, memory)?;
    }

    fn cq_depth(a: &mut End, _: &mut End) {
        a.device.create_cq(a.attr.max_cq_depth())?;
        refused(a.device.create_cq(a.attr.max_cq_depth() + 1), InvalidParameter);
        refused(a.device.create_cq(0), InvalidParameter);
    }

    fn queue_depth(a: &mut End, b: &mut End) {
        let depth = a.attr.max_queue_depth();
        for sizes in [QpSizes::new(depth + 1, 1), QpSizes::new(1, depth + 1)] {
            refused(a.device.create_qp(&a.config(sizes)), InvalidParameter);
        }
        let (send_cq, recv_cq) = (a.device.create_cq(depth)?, a.device.create_cq(depth)?);
        a.replace_qp(QpConfig::rc(a.pd, send_cq, QpSizes::new(depth, depth)).with_recv_cq(recv_cq));
        connect(a, b);
        // The peer has no receive, so no send leaves the queue.
        let mut batch = a.device.batch(a.qp)?;
        (0..depth).try_for_each(|_| batch.post_send(Request::send(())))?;
        refused(batch.post_send(Request::send(())), NoMoreEntries);
        drop(batch);
        (0..depth).for_each(|_| a.post_recv((), 0));
        refused(a.device.post_recv(a.qp, (), 0), NoMoreEntries);
    }

    fn segments(a: &mut End, b: &mut End) {
        let (most, one) = (a.attr.max_segments(), QpSizes::new(1, 1));
        for sizes in [one.with_send_segments(most + 1), one.with_recv_segments(most + 1)] {
            refused(a.device.create_qp(&a.config(sizes)), InvalidParameter);
        }
        a.replace_qp(a.config(one.with_segments(most)));
        connect(a, b);
        let bytes = pattern(3 * most as usize);
        let parts: Vec<_> = bytes.chunks(3).map(|part| a.buffer(part)).collect();
        b.await_message(bytes.len());
        a.perform(b, Request::send(parts));
        assert_bytes(&b.message(a), &bytes);

        let room: Vec<_> = (0..most).map(|_| a.buffer(&blank(3))).collect();
        a.post_recv(room, 0);
        let echo = b.buffer(&bytes);
        b.perform(a, Request::send(echo));
        assert_bytes(&a.done(b).bytes(), &bytes);
    }

    fn inline_bytes(a: &mut End, b: &mut End) {
        let (most, one) = (a.attr.max_inline(), QpSizes::new(1, 1));
        refused(a.device.create_qp(&a.config(one.with_max_inline(most + 1))), InvalidParameter);
        a.replace_qp(a.config(one.with_max_inline(most)));
        connect(a, b);
        let bytes = pattern(most as usize);
        b.await_message(bytes.len());
        a.perform(b, Request::send(Inline(&bytes)));
        assert_bytes(&b.message(a), &bytes);
    }

    fn reads_in_flight(a: &mut End, b: &mut End) {
        let most = a.attr.max_initiator_depth().min(b.attr.max_responder_resources());
        a.cq = a.device.create_cq(most)?;
        a.replace_qp(a.config(QpSizes::new(most, 1)));
        connect_with(a, b, Terms { reads: most.try_into().unwrap(), ..Terms::DEFAULT });
        let bytes = pattern(8 * most as usize);
        let source = b.exposed(&bytes, Access::REMOTE_READ);
        let rooms: Vec<_> = (0..most).map(|_| a.buffer(&blank(8))).collect();
        let mut batch = a.device.batch(a.qp)?;
        for (room, offset) in rooms.into_iter().zip((0..).step_by(8)) {
            batch.post_send(Request::read(room, source.remote().offset(offset)))?;
        }
        drop(batch);
        bytes.chunks(8).for_each(|part| assert_bytes(&a.done(b).bytes(), part));
    }

    fn one_read_more_is_refused(a: &mut End, b: &mut End) {
        let beyond = |most: u32| u8::try_from(most + 1).unwrap();
        let rtr = QpAttr::ready_to_receive(a.path_to(b), Mtu::B256, Qpn::new(99), Psn::new(0));
        let answers = rtr.with_responder_resources(beyond(a.attr.max_responder_resources()));
        let asks = QpAttr::ready_to_send(Psn::new(0))
            .with_initiator_depth(beyond(a.attr.max_initiator_depth()));
        a.init();
        refused(a.device.modify_qp(a.qp, &answers), InvalidParameter);
        a.modify(rtr);
        refused(a.device.modify_qp(a.qp, &asks), InvalidParameter);
    }
);
