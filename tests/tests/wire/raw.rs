//! The raw layer, where keys can be wrong and a CQ can overflow.

use std::ptr::NonNull;

use bareverbs::raw::{Operation, Payload, RecvRequest, SendFlags, SendRequest, Sge};
use bareverbs::{Access, EventKind, Lkey, QpState, Status, WorkCompletion};

use crate::packet::*;
use crate::script::{IN, OUT, Script, THERE};
use crate::support::{CONFIG, JUMBO, status};

/// A connected node whose QP is raw.
fn raw(cq_depth: u32) -> Script {
    let mut script = Script::neighbours(&CONFIG, JUMBO);
    script.side.cq = script.side.raw().create_cq(cq_depth).unwrap();
    script.side.qp = script.side.another_qp();
    for change in [bareverbs::QpAttr::init(bareverbs::Port::FIRST), script.rtr(), Script::rts()] {
        script.side.modify(&change);
    }
    script
}

fn region(script: &mut Script, access: Access) -> Sge {
    let (memory, pd) = (NonNull::from(vec![0u8; 8].leak()), script.side.pd);
    // SAFETY: the memory is leaked, and nothing else refers to it.
    let (_, keys) = unsafe { script.side.raw().register(pd, memory, access) }.unwrap();
    Sge::new(memory.addr().get() as u64, 8, keys.lkey())
}

fn post(script: &mut Script, requests: &[SendRequest<'_>]) {
    let qp = script.side.qp;
    // SAFETY: these tests name only memory from `region`.
    unsafe { script.side.raw().post_send(qp, requests) }.unwrap();
}

fn poll(script: &mut Script, most: usize) -> Vec<(u64, Status)> {
    let (mut into, cq) = (vec![WorkCompletion::ZERO; most], script.side.cq);
    let count = script.side.raw().poll_cq(cq, &mut into).unwrap();
    into[..count].iter().map(|done| (done.wr_id(), done.status())).collect()
}

fn empty_send(wr_id: u64) -> SendRequest<'static> {
    SendRequest::new(wr_id, Operation::Send, Payload::Segments(&[]))
}

#[test]
fn a_cq_that_overflows_raises_an_event_and_fails_its_qp() {
    let mut script = raw(2);
    let (cq, qp) = (script.side.cq, script.side.qp);
    post(&mut script, &[1, 2, 3].map(empty_send));
    script.hear();
    script.say([answer(ACK, OUT + 2, 3)]);
    assert_eq!(script.side.events(), [EventKind::CqError(cq), EventKind::QpFatal(qp)]);
    assert_eq!(poll(&mut script, 9), [(1, Status::Success), (2, Status::Success)]);
    assert_eq!(
        status(script.side.raw().poll_cq(cq, &mut [WorkCompletion::ZERO])),
        Status::BufferOverflow
    );
    assert_eq!(script.side.qp_state(), QpState::Error);
}

#[test]
fn a_cq_that_overflows_with_flushed_receives_raises_its_event_unprompted() {
    let mut script = raw(1);
    let (cq, qp) = (script.side.cq, script.side.qp);
    script.side.modify(&bareverbs::QpAttr::to(QpState::Error));
    script.hear();
    // SAFETY: the receives have no memory.
    unsafe { script.side.raw().post_recv(qp, &[RecvRequest::new(1, &[]); 2]) }.unwrap();
    script.hear();
    assert_eq!(script.side.events(), [EventKind::CqError(cq)]);
}

#[test]
fn a_caller_that_stops_within_a_batch_of_completions_loses_none() {
    let mut script = raw(8);
    let quiet = empty_send(9).with_flags(SendFlags::empty());
    post(&mut script, &[empty_send(1), quiet, empty_send(2), empty_send(3)]);
    script.hear();
    script.say([answer(ACK, OUT + 3, 4)]);
    let done = [1, 2, 3].map(|wr_id| (wr_id, Status::Success));
    assert_eq!(
        [0, 2, 2, 2].map(|most| poll(&mut script, most)),
        [&[][..], &done[..2], &done[2..], &[]]
    );
}

#[test]
fn a_bad_local_segment_fails_in_its_turn_and_sends_nothing() {
    type Spoil = fn(Sge) -> Sge;
    let cases: [(Operation, Spoil); 3] = [
        (Operation::Send, |sge| Sge::new(sge.address(), 8, Lkey::new(!sge.lkey().get()))),
        (Operation::Write(THERE), |sge| Sge::new(sge.address() + 1, 8, sge.lkey())),
        // The region is not writable.
        (Operation::Read(THERE), |sge| sge),
    ];
    for (operation, spoil) in cases {
        let mut script = raw(8);
        let list = [spoil(region(&mut script, Access::empty()))];
        post(
            &mut script,
            &[
                empty_send(1),
                SendRequest::new(2, operation, Payload::Segments(&list)),
                empty_send(3),
            ],
        );
        assert_eq!((script.hear(), poll(&mut script, 9)), (vec![packet(SEND_ONLY, OUT)], vec![]));
        assert_eq!(script.say([answer(ACK, OUT, 1)]), []);
        let expected =
            [(1, Status::Success), (2, Status::LocalProtectionError), (3, Status::Flushed)];
        assert_eq!(poll(&mut script, 9), expected);
    }
}

#[test]
fn a_receive_into_memory_that_is_not_writable_is_an_operation_error_for_the_peer() {
    let mut script = raw(8);
    let (qp, list) = (script.side.qp, [region(&mut script, Access::empty())]);
    // SAFETY: the memory is from `region`.
    unsafe { script.side.raw().post_recv(qp, &[RecvRequest::new(1, &list)]) }.unwrap();
    assert_eq!(script.say([packet(SEND_ONLY, IN).bytes(b"x")]), [answer(NAK_OPERATION, IN, 0)]);
    assert_eq!(poll(&mut script, 9), [(1, Status::LocalProtectionError)]);
}
