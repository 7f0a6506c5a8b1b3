//! How requests share completion queues.

use super::prelude::*;

define_cases!(
    fn each_queue_completes_on_its_own_cq(a: &mut End, b: &mut End) {
        let recv_cq = a.device.create_cq(1)?;
        a.replace_qp(a.config(SIZES).with_recv_cq(recv_cq));
        connect(a, b);
        a.post_recv((), 5);
        b.perform(a, Request::send(()));
        a.reaches(b);
        a.cq = recv_cq;
        assert_eq!(a.done(b).context(), 5);
    }

    fn qps_share_a_cq_and_each_completion_names_its_own(a: &mut End, b: &mut End) {
        let mut pairs = Vec::new();
        for context in 0..4 {
            a.qp = a.device.create_qp(&a.config(SIZES))?;
            b.qp = b.device.create_qp(&b.config(SIZES))?;
            connect(a, b);
            b.post_recv((), context);
            a.post(Request::send(()).with_context(context));
            pairs.push((context, a.qp, b.qp));
        }
        let mut sent = [(); 4].map(|()| a.done(b)).map(|done| (done.context(), done.qp()));
        let mut received = [(); 4].map(|()| b.done(a)).map(|done| (done.context(), done.qp()));
        sent.sort();
        received.sort();
        for ((context, a_qp, b_qp), found) in pairs.into_iter().zip(sent.into_iter().zip(received))
        {
            assert_eq!(found, ((context, a_qp), (context, b_qp)));
        }
    }

    fn a_request_keeps_its_room_until_its_completion_is_taken(a: &mut End, b: &mut End) {
        a.cq = a.device.create_cq(2)?;
        a.replace_qp(a.config(SIZES));
        connect(a, b);
        (0..2).for_each(|_| a.post_recv((), 0));
        for _ in 0..10 {
            b.perform(a, Request::send(()));
            refused(a.device.post_recv(a.qp, (), 0), NoMoreEntries);
            refused(a.device.post_send(a.qp, Request::send(())), NoMoreEntries);
            a.done(b);
            a.post_recv((), 0);
        }
    }
);
