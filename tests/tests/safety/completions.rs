//! Every request has exactly one completion, and room for it from the start.

use bareverbs::{
    Completion, ConnectParams, Endpoint, Opcode, QpAttr, QpState, RemoteAddr, Request, Rkey, Status,
};
use bareverbs_shim::sim::Fabric;

use crate::support::{Pair, SIZES, Side, ms, status};

const NOWHERE: RemoteAddr = RemoteAddr::new(8, Rkey::new(8));

/// Posts three sends and three receives. Each has two segments, which hold its context.
fn post_six(side: &mut Side) {
    for tag in 0..6 {
        let (qp, segments) = (side.qp, [side.buffer(&[tag]), side.buffer(&[tag])]);
        if tag < 3 {
            side.post(Request::send(segments).with_context(tag.into()));
        } else {
            side.post_recv(qp, segments, tag.into()).unwrap();
        }
    }
}

#[track_caller]
fn assert_six_flushed(mut completions: Vec<Completion>) {
    assert_eq!(completions.iter().map(Completion::context).collect::<Vec<_>>(), [0, 1, 2, 3, 4, 5]);
    for (tag, done) in (0..).zip(&mut completions) {
        let opcode = if tag < 3 { Opcode::Send } else { Opcode::Recv };
        assert_eq!((done.status(), done.opcode(), done.byte_len()), (Status::Flushed, opcode, 0));
        let held: Vec<_> =
            std::iter::from_fn(|| done.take_buffer()).map(|buffer| buffer[0]).collect();
        assert_eq!(held, [tag, tag]);
    }
}

#[test]
fn however_a_qp_ends_every_buffer_comes_back_once() {
    type Ending = fn(&mut Pair, (Endpoint, Endpoint));
    let endings: [Ending; 6] = [
        |pair, _| pair.a.modify(&QpAttr::to(QpState::Error)),
        |pair, _| pair.a.modify(&QpAttr::to(QpState::Reset)),
        |pair, (ours, _)| pair.a.disconnect(ours).unwrap(),
        |pair, (_, theirs)| pair.b.disconnect(theirs).unwrap(),
        |pair, _| pair.a.close(),
        |pair, (ours, _)| {
            pair.a.destroy_endpoint(ours).unwrap();
            pair.a.node.destroy_qp(pair.a.qp).unwrap();
        },
    ];
    for end in endings {
        let mut pair = Pair::new(1);
        let endpoints = pair.connect(&ConnectParams::new());
        post_six(&mut pair.a);
        pair.run(ms(5));
        end(&mut pair, endpoints);
        pair.settle();
        assert_six_flushed(pair.a.completions());
    }
}

#[test]
fn a_qp_in_the_error_state_takes_requests_and_flushes_them() {
    let mut pair = Pair::connected();
    pair.a.modify(&QpAttr::to(QpState::Error));
    post_six(&mut pair.a);
    pair.settle();
    assert_six_flushed(pair.a.completions());
}

#[test]
fn requests_posted_before_a_failure_is_seen_are_flushed_after_it() {
    let mut pair = Pair::connected();
    let data = pair.a.blank(1);
    pair.a.post(Request::write(data, NOWHERE));
    pair.run(ms(1));
    post_six(&mut pair.a);
    let mut completions = pair.a.completions();
    let mut failed = completions.remove(0);
    assert!(failed.status() == Status::RemoteAccessError && failed.take_buffer().is_some());
    assert_six_flushed(completions);
}

#[test]
fn a_destroyed_qp_keeps_its_successes_and_its_cq_is_busy_until_they_are_read() {
    let mut pair = Pair::new(1);
    let (ours, _) = pair.connect(&ConnectParams::new());
    pair.b.receive(1);
    (0..2).for_each(|_| pair.a.send(b"x"));
    pair.run(ms(1));
    let (qp, cq) = (pair.a.qp, pair.a.cq);
    pair.a.destroy_endpoint(ours).unwrap();
    pair.a.destroy_qp(qp).unwrap();
    assert_eq!(status(pair.a.destroy_cq(cq)), Status::Busy);
    assert_eq!(pair.a.statuses(), [Status::Success, Status::Flushed]);
    pair.a.destroy_cq(cq).unwrap();
}

#[test]
fn each_request_of_a_batch_completes_though_the_caller_stops_between_them() {
    let mut pair = Pair::connected();
    let (qp, cq, contexts) = (pair.a.qp, pair.a.cq, [7, 7, u64::MAX, 0, 7]);
    let mut batch = pair.a.batch(qp).unwrap();
    for context in contexts {
        batch.post_send(Request::write((), NOWHERE).with_context(context)).unwrap();
    }
    drop(batch);
    for context in contexts {
        pair.run(ms(1));
        let done = pair.a.poll_cq(cq).unwrap().unwrap();
        assert_eq!((done.status(), done.context()), (Status::Success, context));
    }
    assert_eq!(pair.a.statuses(), []);
}

#[test]
fn a_cq_has_room_for_all_that_is_posted_so_it_never_overflows() {
    let fabric = Fabric::new(1);
    let mut pair =
        Pair { a: Side::sized(fabric.node().unwrap(), 3, SIZES), b: Side::new(&fabric), fabric };
    pair.connect(&ConnectParams::new());
    let (qp, cq) = (pair.a.qp, pair.a.cq);
    pair.a.receive(1);
    (0..2).for_each(|_| pair.a.post(Request::write((), NOWHERE)));
    for _ in 0..10 {
        pair.run(ms(1));
        // A completion keeps its room until it is taken.
        assert!(pair.a.post_send(qp, Request::send(())).unwrap_err().error().is_retryable());
        assert!(pair.a.post_recv(qp, (), 0).unwrap_err().error().is_retryable());
        assert_eq!(pair.a.poll_cq(cq).unwrap().unwrap().status(), Status::Success);
        pair.a.post(Request::write((), NOWHERE));
    }
    pair.a.modify(&QpAttr::to(QpState::Error));
    pair.run(ms(1));
    assert_eq!((pair.a.statuses().len(), pair.a.events()), (3, vec![]));
}
