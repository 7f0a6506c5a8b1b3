//! Creating and destroying PDs, CQs, regions and QPs.

use super::prelude::*;

define_cases!(
    fn a_pd_is_busy_while_it_has_a_qp(a: &mut End, _: &mut End) {
        refused(a.device.destroy_pd(a.pd), Busy);
        a.device.destroy_qp(a.qp)?;
        a.device.destroy_pd(a.pd)?;
    }

    fn a_pd_is_busy_while_a_region_has_a_token(a: &mut End, _: &mut End) {
        let pd = a.device.create_pd()?;
        let buffer = a.device.allocate(pd, 8)?;
        let exposed = a.device.expose(buffer, Access::REMOTE)?;
        refused(a.device.destroy_pd(pd), Busy);
        drop(exposed);
        a.device.destroy_pd(pd)?;
    }

    fn a_cq_is_busy_while_either_queue_uses_it(a: &mut End, _: &mut End) {
        let recv_cq = a.device.create_cq(1)?;
        a.replace_qp(a.config(SIZES).with_recv_cq(recv_cq));
        refused(a.device.destroy_cq(a.cq), Busy);
        refused(a.device.destroy_cq(recv_cq), Busy);
        a.device.destroy_qp(a.qp)?;
        a.device.destroy_cq(a.cq)?;
        a.device.destroy_cq(recv_cq)?;
    }

    fn a_cq_is_busy_while_it_has_a_completion(a: &mut End, b: &mut End) {
        a.init();
        a.await_message(8);
        a.device.destroy_qp(a.qp)?;
        refused(a.device.destroy_cq(a.cq), Busy);
        a.ends_with(b, Flushed);
        a.device.destroy_cq(a.cq)?;
    }

    fn a_refused_destroy_leaves_everything_working(a: &mut End, b: &mut End) {
        connect(a, b);
        refused(a.device.destroy_pd(a.pd), Busy);
        refused(a.device.destroy_cq(a.cq), Busy);
        a.reaches(b);
        b.reaches(a);
    }

    fn a_region_gives_its_memory_back_by_its_last_token(a: &mut End, _: &mut End) {
        let bytes = pattern(100);
        let mut head = a.device.register(a.pd, bytes.clone())?;
        let tail = head.split_off(40)?;
        let mut head = refused(a.device.deregister(head), Busy);
        head.join(tail)?;
        assert_bytes(&a.device.deregister(head)?.unwrap(), &bytes);
    }

    fn a_region_cannot_be_empty(a: &mut End, _: &mut End) {
        refused(a.device.register(a.pd, Vec::new()), InvalidParameter);
        refused(a.device.register_frozen(a.pd, &[], Access::empty()), InvalidParameter);
    }

    fn a_stale_pd_stays_stale_when_its_slot_is_reused(a: &mut End, _: &mut End) {
        let pd = a.device.create_pd()?;
        a.device.destroy_pd(pd)?;
        assert_ne!(a.device.create_pd()?, pd);
        refused(a.device.destroy_pd(pd), InvalidHandle);
        refused(a.device.allocate(pd, 8), InvalidHandle);
        refused(a.device.create_qp(&a.config(SIZES).with_pd(pd)), InvalidHandle);
    }

    fn a_stale_cq_stays_stale_when_its_slot_is_reused(a: &mut End, _: &mut End) {
        let cq = a.device.create_cq(1)?;
        a.device.destroy_cq(cq)?;
        assert_ne!(a.device.create_cq(1)?, cq);
        refused(a.device.destroy_cq(cq), InvalidHandle);
        refused(a.device.poll_cq(cq), InvalidHandle);
        refused(a.device.create_qp(&a.config(SIZES).with_send_cq(cq)), InvalidHandle);
        refused(a.device.create_qp(&a.config(SIZES).with_recv_cq(cq)), InvalidHandle);
    }

    fn a_stale_qp_stays_stale_when_its_slot_is_reused(a: &mut End, _: &mut End) {
        let qp = a.qp;
        a.replace_qp(a.config(SIZES));
        refused(a.device.destroy_qp(qp), InvalidHandle);
        refused(a.device.query_qp(qp), InvalidHandle);
        refused(a.device.modify_qp(qp, &QpAttr::init(a.port)), InvalidHandle);
        refused(a.device.post_send(qp, Request::send(())), InvalidHandle);
        let room = a.buffer(b"room");
        assert_eq!(*refused(a.device.post_recv(qp, room, 0), InvalidHandle), *b"room");
    }

    fn handles_and_tokens_of_another_device_are_refused(a: &mut End, b: &mut End) {
        refused(a.device.destroy_qp(b.qp), InvalidHandle);
        refused(a.device.destroy_cq(b.cq), InvalidHandle);
        refused(a.device.destroy_pd(b.pd), InvalidHandle);
        let theirs = refused(a.device.deregister(b.buffer(b"theirs")), InvalidHandle);
        a.init();
        refused(a.device.post_recv(a.qp, theirs, 0), InvalidParameterMix);
    }

    fn a_qp_remembers_its_config(a: &mut End, _: &mut End) {
        let sizes = QpSizes::new(3, 5).with_send_segments(2).with_max_inline(17);
        a.replace_qp(a.config(sizes).with_context(77));
        let config = a.device.qp_config(a.qp)?;
        assert_eq!((config.context(), config.sizes(), config.qp_type()), (77, sizes, QpType::Rc));
        assert_eq!(a.device.query_qp(a.qp)?.sizes(), sizes);
        assert!((2..Qpn::MAX.get()).contains(&a.device.qpn(a.qp)?.get()));
    }

    fn a_qp_can_do_without_one_of_its_queues(a: &mut End, b: &mut End) {
        a.replace_qp(a.config(QpSizes::new(1, 0)));
        b.replace_qp(b.config(QpSizes::new(0, 1)));
        connect(a, b);
        refused(a.device.post_recv(a.qp, (), 0), NoMoreEntries);
        refused(b.device.post_send(b.qp, Request::send(())), NoMoreEntries);
        a.reaches(b);
    }

    fn a_closed_device_flushes_and_can_only_be_emptied(a: &mut End, b: &mut End) {
        connect(a, b);
        a.await_message(8);
        a.device.close();
        refused(a.device.create_pd(), DeviceRemoved);
        refused(a.device.allocate(a.pd, 8), DeviceRemoved);
        let room = a.ends_with(b, Flushed).take_buffer().unwrap();
        a.device.deregister(room)?;
        a.device.destroy_qp(a.qp)?;
        a.device.destroy_cq(a.cq)?;
        a.device.destroy_pd(a.pd)?;
    }
);
