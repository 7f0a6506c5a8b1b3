//! Lanes. `a` detaches.

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use bareverbs::raw::{Operation, Payload, PostError, RecvRequest, SendRequest};
use bareverbs_examples::lanes::Stream;
use bareverbs_examples::loopback;

use super::prelude::*;
use crate::conformance::harness::raw::{Region, connect_raw, send, unsignalled};

/// Detaches `a`'s own CQ, or skips the case.
fn detach_with(a: &mut End, b: &mut End, ahs: &[Ah]) -> Outcome<Lane> {
    needs(a, Capabilities::LANES)?;
    let is_answer = |outcome: &Result<_>| !matches!(outcome, Err(it) if it.status() == Pending);
    Ok(until(a, b, "a lane", |a, _| Some(a.device.detach_lane(a.cq, ahs)).filter(is_answer))?)
}

fn detach(a: &mut End, b: &mut End) -> Outcome<Lane> {
    detach_with(a, b, &[])
}

/// Waits for the lane's next completion, which must have `status`.
#[track_caller]
fn ends_with(lane: &mut Lane, a: &mut End, b: &mut End, status: Status) -> Box<Completion> {
    let done = until(a, b, "a lane's completion", |_, _| lane.poll_cq().unwrap());
    assert_eq!((done.status(), done.is_withheld()), (status, false), "{done:?}");
    Box::new(done)
}

/// Waits for a success, and gives the bytes that moved.
#[track_caller]
fn moved(lane: &mut Lane, a: &mut End, b: &mut End) -> Vec<u8> {
    let mut done = ends_with(lane, a, b, Success);
    let bytes = std::iter::from_fn(|| done.take_buffer()).flat_map(|buffer| buffer.to_vec());
    let mut bytes: Vec<_> = bytes.collect();
    bytes.truncate(done.byte_len());
    bytes
}

/// Posts receives to the lane, with these contexts.
fn await_messages(lane: &mut Lane, a: &mut End, contexts: std::ops::Range<u64>) -> Outcome {
    contexts
        .into_iter()
        .try_for_each(|context| Ok(lane.post_recv(a.qp, a.buffer(&[0]), context)?))
}

/// Waits for the flush of the receives with these contexts.
#[track_caller]
fn flushes(lane: &mut Lane, a: &mut End, b: &mut End, contexts: std::ops::Range<u64>) {
    for context in contexts {
        let mut done = ends_with(lane, a, b, Flushed);
        assert_eq!((done.context(), done.take_buffer().is_some()), (context, true));
    }
}

define_cases!(
    fn sends_and_receives(a: &mut End, b: &mut End) {
        connect(a, b);
        let mut lane = detach(a, b)?;
        assert_eq!((lane.cq(), Vec::from_iter(lane.qps())), (a.cq, vec![a.qp]));
        let (out, back) = (pattern(3000), pattern(2000));
        b.await_message(out.len());
        lane.post_send(a.qp, Request::send([a.buffer(&out[..7]), a.buffer(&out[7..])]))?;
        assert_bytes(&b.message(a), &out);
        assert_bytes(&moved(&mut lane, a, b), &out);

        lane.post_recv(a.qp, a.buffer(&blank(4000)), 0)?;
        let answer = b.buffer(&back);
        b.perform(a, Request::send(answer));
        assert_bytes(&moved(&mut lane, a, b), &back);
        a.device.attach_lane(lane)?;
        a.reaches(b);
    }

    fn a_batch_writes_and_reads_without_allocating(a: &mut End, b: &mut End) {
        connect(a, b);
        let (mut lane, theirs) = (detach(a, b)?, b.exposed(&blank(8), Access::REMOTE));
        let room = a.buffer(&blank(8));
        without_allocating(|| -> Outcome {
            let mut batch = lane.batch(a.qp)?;
            batch.post_send(Request::write(Inline(b"lane"), theirs.remote()))?;
            batch.post_send(Request::write(Inline(b"work"), theirs.remote().offset(4)))?;
            Ok(batch.post_send(Request::read(room, theirs.remote()))?)
        })?;
        assert_eq!([(); 3].map(|()| moved(&mut lane, a, b)), [&b""[..], b"", b"lanework"]);
    }

    fn requests_and_completions_go_along_both_ways(a: &mut End, b: &mut End) {
        needs(a, Capabilities::LANES)?;
        connect(a, b);
        (0..4).for_each(|_| a.await_message(1));
        b.perform(a, Request::send(Inline(b"1")));
        until(a, b, "a completion", |a, _| (a.device.peek_cq(a.cq) == Ok(1)).then_some(()));
        let mut lane = detach(a, b)?;
        [b"2", b"3"].into_iter().for_each(|it| _ = b.perform(a, Request::send(Inline(it))));
        assert_eq!([(); 2].map(|()| moved(&mut lane, a, b)), [b"1", b"2"]);
        a.device.attach_lane(lane)?;
        b.perform(a, Request::send(Inline(b"4")));
        assert_eq!([(); 2].map(|()| a.message(b)), [b"3", b"4"]);
    }

    fn datagrams_need_an_address_handle_that_went_along(a: &mut End, b: &mut End) {
        let (to, other) = (datagram_ends(a, b)?, a.destination(b));
        (0..3).for_each(|_| b.await_message(64));
        a.tell(b, to, b"before");
        let mut lane = detach_with(a, b, &[to.ah()])?;
        let spare = a.device.create_cq(1)?;
        refused(a.device.detach_lane(spare, &[to.ah(); 2]), InvalidParameter);
        let second =
            until(a, b, "a second lane", |a, _| a.device.detach_lane(spare, &[to.ah()]).ok());
        a.device.attach_lane(second)?;
        refused(lane.post_send(a.qp, Request::send_to(Inline(b"no"), other)), InvalidHandle);
        refused(a.device.destroy_ah(to.ah()), Busy);
        refused(a.device.modify_ah(to.ah(), &a.path_to(b)), Busy);
        lane.post_send(a.qp, Request::send_to(Inline(b"lane"), to))?;
        moved(&mut lane, a, b);

        lane.post_recv(a.qp, a.buffer(&blank(64)), 0)?;
        assert_eq!([(); 2].map(|()| b.datagram(a)), [&b"before"[..], b"lane"]);
        let back = b.destination(a);
        b.tell(a, back, b"back");
        assert_eq!(moved(&mut lane, a, b)[PREFIX..], *b"back");
        a.device.attach_lane(lane)?;
        a.tell(b, to, b"after");
        assert_eq!(b.datagram(a), b"after");
        a.device.destroy_ah(to.ah())?;
    }

    #[allow(unsafe_code)]
    fn a_raw_cq_makes_a_raw_lane(a: &mut End, b: &mut End) {
        connect_raw(a, b);
        let (ours, mut lane) = (Region::new(a, b"raw.", Access::LOCAL_WRITE)?, detach(a, b)?);
        refused(lane.poll_cq(), InvalidParameterMix);
        refused(lane.post_recv(a.qp, (), 0), InvalidParameterMix);
        refused(a.device.raw().poll_cq(a.cq, &mut []), Busy);
        refused(raw_post(a), Busy);
        (0..2).for_each(|_| b.await_message(3));
        let (text, last) = (ours.part(0, 3), ours.part(3, 1));
        // SAFETY: a `Region` lasts for ever, and only atomics refer to it.
        unsafe {
            lane.raw().post_send(a.qp, &[unsignalled(send(1, &text)), send(2, &text)])?;
            lane.raw().post_recv(a.qp, &[RecvRequest::new(3, &last)])?;
        }
        assert_eq!([b.message(a), b.message(a)], [b"raw"; 2]);
        b.perform(a, Request::send(Inline(b"!")));
        let (mut one, mut seen) = ([WorkCompletion::ZERO], Vec::new());
        until(a, b, "raw completions", |_, _| {
            let count = lane.raw().poll_cq(&mut one).unwrap();
            seen.extend(one[..count].iter().map(|done| (done.wr_id(), done.status())));
            (seen.len() == 2).then_some(())
        });
        seen.sort_by_key(|&(wr_id, _)| wr_id);
        assert_eq!((seen, ours.contents()), (vec![(2, Success), (3, Success)], b"raw!".to_vec()));
    }

    fn the_device_leaves_a_lanes_queues_alone(a: &mut End, b: &mut End) {
        connect(a, b);
        let (mut lane, config) = (detach(a, b)?, a.config(SIZES));
        refused(a.device.post_send(a.qp, Request::send(())), Busy);
        refused(a.device.post_recv(a.qp, (), 0), Busy);
        refused(a.device.poll_cq(a.cq), Busy);
        refused(a.device.peek_cq(a.cq), Busy);
        refused(a.device.arm_cq(a.cq, Arm::Next), Busy);
        refused(a.device.modify_qp(a.qp, &QpAttr::to(QpState::Reset)), Busy);
        refused(a.device.set_qp_context(a.qp, 1), Busy);
        refused(a.device.create_qp(&config), Busy);
        refused(a.device.destroy_qp(a.qp), Busy);
        refused(a.device.destroy_cq(a.cq), Busy);
        refused(a.device.detach_lane(a.cq, &[]), Busy);
        refused(lane.post_recv(b.qp, (), 0), InvalidHandle);
        refused(lane.raw().poll_cq(&mut []), InvalidParameterMix);
        assert_eq!(a.state(), QpState::Rts);
        a.device.attach_lane(refused(b.device.attach_lane(lane), InvalidHandle))?;
        a.reaches(b);
    }

    fn a_qp_with_a_second_cq_keeps_both_back(a: &mut End, b: &mut End) {
        needs(a, Capabilities::LANES)?;
        let second = a.device.create_cq(4)?;
        let qp = a.device.create_qp(&a.config(SIZES).with_recv_cq(second))?;
        refused(a.device.detach_lane(a.cq, &[]), InvalidParameterMix);
        refused(a.device.detach_lane(second, &[]), InvalidParameterMix);
        a.device.destroy_qp(qp)?;
        drop(detach(a, b)?);
    }

    fn a_qp_with_an_srq_keeps_its_cq_back(a: &mut End, _: &mut End) {
        needs(a, Capabilities::LANES | Capabilities::SRQ)?;
        let srq = a.device.create_srq(a.pd, &SrqAttr::new(4))?;
        a.device.create_qp(&a.config(SIZES).with_srq(srq))?;
        refused(a.device.detach_lane(a.cq, &[]), InvalidParameterMix);
    }

    fn a_failed_request_flushes_the_rest_in_the_lane(a: &mut End, b: &mut End) {
        needs(a, Capabilities::LANES)?;
        connect(a, b);
        let (mut lane, theirs) = (detach(a, b)?, b.exposed(&[0], Access::REMOTE_READ));
        lane.post_send(a.qp, Request::write(a.buffer(&[1]), theirs.remote()))?;
        assert!(ends_with(&mut lane, a, b, RemoteAccessError).take_buffer().is_some());
        await_messages(&mut lane, a, 0..2)?;
        flushes(&mut lane, a, b, 0..2);
        b.breaks_with(a, EventKind::QpAccessError);
        a.device.attach_lane(lane)?;
        reset(a, b);
        connect(a, b);
        a.reaches(b);
    }

    fn a_move_to_the_error_state_flushes_to_the_lane(a: &mut End, b: &mut End) {
        connect(a, b);
        let mut lane = detach(a, b)?;
        await_messages(&mut lane, a, 0..3)?;
        a.modify(QpAttr::to(QpState::Error));
        flushes(&mut lane, a, b, 0..3);
        await_messages(&mut lane, a, 3..4)?;
        flushes(&mut lane, a, b, 3..4);
        a.device.attach_lane(lane)?;
    }

    fn a_peers_disconnection_flushes_to_the_lane(a: &mut End, b: &mut End) {
        needs(a, Capabilities::LANES)?;
        both_need(a, b, Capabilities::CONNECTIONS)?;
        let (listener, params) = (b.device.listen((b.ip, 0), 1)?, ConnectParams::new());
        let active = a.device.connect(a.qp, b.device.listener_address(listener)?, &params)?;
        refused(a.device.detach_lane(a.cq, &[]), Busy);
        let passive = until(a, b, "a request", |_, b| b.device.next_request(listener).unwrap());
        b.device.accept(passive, b.qp, &params)?;
        let state = |end: &End, endpoint| end.device.endpoint(endpoint).unwrap().state();
        until(a, b, "the connection", |a, b| {
            ([state(a, active), state(b, passive)] == [EndpointState::Connected; 2]).then_some(())
        });
        let mut lane = detach(a, b)?;
        await_messages(&mut lane, a, 0..3)?;
        b.device.disconnect(passive)?;
        flushes(&mut lane, a, b, 0..3);
        until(a, b, "the disconnection", |a, _| state(a, active).has_ended().then_some(()));
        a.device.attach_lane(lane)?;
        a.device.destroy_qp(a.qp)?;
    }

    fn closing_recalls_the_lane_and_every_request_completes_once(a: &mut End, b: &mut End) {
        connect(a, b);
        let (mut lane, mut done) = (detach(a, b)?, Vec::new());
        await_messages(&mut lane, a, 0..5)?;
        a.device.close();
        let error = loop {
            match lane.poll_cq() {
                Ok(completion) => done.push(completion.expect("the lane was not told")),
                Err(error) => break error,
            }
        };
        assert_eq!(error.status(), Cancelled);
        a.device.attach_lane(lane)?;
        done.extend(a.device.completions(a.cq).map(Result::unwrap));
        let done =
            done.iter_mut().map(|it| (it.context(), it.status(), it.take_buffer().is_some()));
        assert_eq!(Vec::from_iter(done), Vec::from_iter((0..5).map(|n| (n, Flushed, true))));
    }

    fn a_dropped_lane_comes_back_by_itself(a: &mut End, b: &mut End) {
        connect(a, b);
        let mut lane = detach(a, b)?;
        await_messages(&mut lane, a, 0..1)?;
        drop(lane);
        b.perform(a, Request::send(Inline(b"!")));
        assert_eq!(a.message(b), b"!");
    }

    fn several_threads_post_and_poll_at_once(a: &mut End, b: &mut End) {
        needs(a, Capabilities::LANES)?;
        let (path, mut streams) = (loopback::path(&a.device, a.port)?, Vec::new());
        for _ in 0..4 {
            let stream = Stream::new(&mut a.device, a.pd, &path, 300)?;
            let lane = until(a, b, "a lane", |a, _| stream.detach(&mut a.device).transpose())?;
            streams.push((stream, lane));
        }
        let is_over = &AtomicBool::new(false);
        let work = |(stream, lane): &mut (Stream, Lane)| {
            while !stream.step(lane)? && !is_over.load(Ordering::Relaxed) {
                thread::yield_now();
            }
            Ok::<_, Error>(())
        };
        thread::scope(|scope| {
            let _ends_them = SetOnDrop(is_over);
            let workers = Vec::from_iter(streams.iter_mut().map(|it| scope.spawn(|| work(it))));
            in_real_time(a, b, || workers.iter().all(|worker| worker.is_finished()));
            workers.into_iter().try_for_each(|worker| worker.join().unwrap())
        })?;
        for (stream, lane) in streams {
            stream.close(&mut a.device, lane)?;
        }
    }
);

fn raw_post(end: &mut End) -> Result<(), PostError> {
    let request = SendRequest::new(0, Operation::Send, Payload::Segments(&[]));
    crate::conformance::harness::raw::post(end, &[request])
}

struct SetOnDrop<'a>(&'a AtomicBool);

impl Drop for SetOnDrop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}
