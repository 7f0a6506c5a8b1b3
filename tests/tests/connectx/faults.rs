//! A card that fails while it is in use.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use bareverbs::{
    Access, Arena, ConnectParams, EventKind, Inline, Port, PortState, QpAttr, QpConfig, QpState,
    RemoteAddr, Request, Rkey, Status,
};
use bareverbs_connectx_model::ifc::{opcode, status, syndrome};
use bareverbs_connectx_model::{CommandFault, Options};
use bareverbs_tests::cards::{self, Bench, CONFIG, Card};
use bareverbs_tests::conformance::Clock;
use embedded_hal::delay::DelayNs;

use crate::rig::{Rig, SIZES, message};

/// A connection on which the card holds a receive, and a send that the peer has no receive for.
fn busy_rig() -> Rig {
    let mut rig = Rig::connected();
    rig.ours.await_message(64);
    let (qp, buffer) = (rig.ours.qp, rig.ours.buffer(64));
    rig.ours.post_send(qp, Request::send(buffer)).unwrap();
    rig
}

/// Checks all that must hold once the card has been given up, with `why`.
#[track_caller]
fn assert_fatal(mut rig: Rig, why: Status) {
    assert_eq!(rig.until(|rig| rig.ours.event()), EventKind::DeviceFatal(Port::FIRST));
    assert_eq!(rig.ours.view().failure().map(|error| error.status()), Some(why));
    for _ in 0..2 {
        let mut completion = rig.next();
        assert!(completion.is_withheld() && completion.take_buffer().is_none(), "{completion:?}");
    }
    let ours = &mut rig.ours;
    assert_eq!(ours.query_port(Port::FIRST).unwrap().state(), PortState::Down);
    assert_eq!(ours.query_qp(ours.qp).unwrap().state(), QpState::Error);
    assert_eq!(ours.create_pd().unwrap_err().status(), why);
    rig.run_for(Duration::from_secs(3));
    assert_eq!(rig.ours.event(), None);

    // The card may yet write to the receive, and to its rings. All of that must still be there.
    let usage = rig.card.dma().usage();
    let Rig { bench, card, ours, mut peer } = rig;
    drop(ours);
    peer.say(b"late");
    peer.poll(bench.fabric.now());
    card.resume_commands();
    bench.fabric.run_for([&mut peer.device], Duration::from_millis(1));
    bench.poll_cards();
    assert_eq!((card.dma().usage(), card.violations()), (usage, vec![]));
}

#[test]
fn a_command_that_never_ends_is_a_timeout_and_then_fatal() {
    let mut rig = busy_rig();
    rig.card.inject(opcode::CREATE_CQ, CommandFault::Stall);
    assert_eq!(rig.ours.create_cq(8).unwrap_err().status(), Status::Timeout);
    assert_fatal(rig, Status::Timeout);
}

#[test]
fn a_fatal_health_report_is_fatal() {
    let rig = busy_rig();
    rig.card.report_fatal_error();
    assert_fatal(rig, Status::InternalError);
}

#[test]
fn a_health_counter_that_stands_still_is_fatal_once_the_card_does_not_answer() {
    let mut rig = busy_rig();
    rig.card.freeze_health_counter();
    rig.run_for(Duration::from_secs(10));
    assert_eq!(rig.ours.view().failure(), None);
    rig.card.inject(opcode::NOP, CommandFault::Stall);
    assert_fatal(rig, Status::Timeout);
}

#[test]
fn a_card_that_reads_as_all_ones_is_fatal() {
    let rig = busy_rig();
    rig.card.set_gone(true);
    assert_fatal(rig, Status::DeviceRemoved);
}

#[test]
fn a_command_notices_a_card_that_has_gone_long_before_its_timeout() {
    let mut rig = busy_rig();
    rig.card.set_gone(true);
    assert_eq!(rig.ours.create_pd().unwrap_err().status(), Status::DeviceRemoved);
    assert_fatal(rig, Status::DeviceRemoved);
}

#[test]
fn a_healthy_card_is_never_given_up() {
    let mut rig = Rig::connected();
    rig.run_for(Duration::from_secs(20));
    assert_eq!((rig.ours.event(), rig.ours.view().failure()), (None, None));
    rig.exchange();
    rig.close();
}

#[test]
fn memory_stays_registered_on_a_card_that_has_failed() {
    let mut rig = Rig::new();
    let buffer = rig.ours.buffer(64);
    rig.card.report_fatal_error();
    assert_eq!(rig.ours.deregister(buffer).unwrap_err().error().status(), Status::InternalError);
    assert_eq!(rig.card.dma().usage().mappings, 1);
}

#[test]
fn a_qp_that_the_card_will_not_stop_withholds_its_buffers() {
    let mut rig = busy_rig();
    rig.card.inject(opcode::TO_ERR_QP, CommandFault::Fail(status::INTERNAL_ERROR));
    let qp = rig.ours.qp;
    let error = rig.ours.modify_qp(qp, &QpAttr::to(QpState::Error)).unwrap_err();
    assert_eq!((error.status(), error.subject()), (Status::InternalError, "2ERR_QP"));
    assert!(rig.next().is_withheld() && rig.next().is_withheld());
}

#[test]
fn an_error_completion_fails_its_qp_and_gives_every_buffer_back() {
    let mut rig = Rig::connected();
    rig.ours.await_message(64);
    rig.card.fail_next_wqe(syndrome::LOCAL_QP_OP);
    let (qp, buffer) = (rig.ours.qp, rig.ours.buffer(64));
    rig.ours.post_send(qp, Request::send(buffer)).unwrap();
    for status in [Status::LocalOperationError, Status::Flushed] {
        let mut completion = rig.next();
        assert_eq!((completion.status(), completion.take_buffer().is_some()), (status, true));
    }
    assert_eq!(rig.ours.view().failure(), None);
    rig.close();
}

#[test]
fn an_error_completion_on_qp_1_is_fatal_but_the_card_can_be_stopped() {
    let mut rig = busy_rig();
    rig.card.fail_next_wqe(syndrome::LOCAL_QP_OP);
    let (pd, cq, peer) = (rig.ours.pd, rig.ours.cq, rig.peer.ip);
    let qp = rig.ours.create_qp(&QpConfig::rc(pd, cq, SIZES)).unwrap();
    rig.ours.connect(qp, (peer, 7), &ConnectParams::new()).unwrap();
    assert_eq!(rig.until(|rig| rig.ours.event()), EventKind::DeviceFatal(Port::FIRST));
    assert!(rig.next().take_buffer().is_some() && rig.next().take_buffer().is_some());
    assert_eq!(rig.ours.create_pd().unwrap_err().status(), Status::InternalError);
    rig.close();
}

#[test]
fn a_refused_command_is_named_and_changes_nothing() {
    let mut rig = Rig::connected();
    let usage = rig.card.dma().usage();
    rig.card.inject(opcode::CREATE_CQ, CommandFault::Fail(status::LIMIT));
    let error = rig.ours.create_cq(8).unwrap_err();
    assert_eq!((error.status(), error.subject()), (Status::InsufficientResources, "CREATE_CQ"));
    let failed = rig.ours.view().failed_command().unwrap();
    assert_eq!((failed.name, failed.status), ("CREATE_CQ", status::LIMIT));

    rig.card.inject(opcode::CREATE_MKEY, CommandFault::Fail(status::BAD_PARAM));
    let pd = rig.ours.pd;
    assert_eq!(rig.ours.allocate(pd, 8).unwrap_err().status(), Status::InvalidParameter);
    assert_eq!(rig.card.dma().usage(), usage);
    rig.exchange();
    rig.close();
}

#[test]
fn a_region_whose_old_key_will_not_go_stays_as_it_was() {
    let mut rig = Rig::connected();
    let buffer = rig.ours.buffer(8);
    rig.card.inject(opcode::DESTROY_MKEY, CommandFault::Fail(status::INTERNAL_ERROR));
    let buffer = rig.ours.expose(buffer, Access::REMOTE).unwrap_err().into_inner();
    let qp = rig.ours.qp;
    rig.ours.post_recv(qp, buffer, 0).unwrap();
    rig.peer.say(b"intact");
    assert_eq!(message(rig.next()), b"intact");
    rig.close();
}

#[test]
fn memory_that_a_silent_card_may_have_exposed_never_lends_slices_again() {
    for stalled in [opcode::CREATE_MKEY, opcode::DESTROY_MKEY] {
        let mut rig = Rig::new();
        let buffer = rig.ours.buffer(8);
        rig.card.inject(stalled, CommandFault::Stall);
        let exposed = rig.ours.expose(buffer, Access::REMOTE).unwrap();
        assert_eq!(rig.ours.revoke(exposed).unwrap_err().error().status(), Status::Timeout);
        assert_eq!(rig.until(|rig| rig.ours.event()), EventKind::DeviceFatal(Port::FIRST));
    }
}

#[test]
fn new_memory_that_a_silent_card_may_have_exposed_is_not_given_back() {
    for stalled in [opcode::CREATE_MKEY, opcode::DESTROY_MKEY] {
        let mut rig = Rig::new();
        let buffer = rig.ours.buffer(8);
        let mut exposed = rig.ours.expose(buffer, Access::REMOTE).unwrap();
        rig.card.inject(stalled, CommandFault::Stall);
        let refused = rig.ours.replace_memory(&mut exposed, vec![0; 16]).unwrap_err();
        assert_eq!(refused.error().status(), Status::Timeout);
        assert_eq!((refused.into_inner().len(), exposed.len()), (0, 8));
    }
}

/// The card's own delay, until it is told to panic.
struct FailingDelay(Card, Arc<AtomicBool>);

impl DelayNs for FailingDelay {
    fn delay_ns(&mut self, nanos: u32) {
        if self.1.swap(false, Ordering::Relaxed) {
            resume_unwind(Box::new(()));
        }
        self.0.delay_ns(nanos);
    }
}

#[test]
fn a_panic_in_the_middle_of_a_command_gives_the_card_up() {
    let (bench, must_fail) = (Bench::new(1), Arc::new(AtomicBool::new(false)));
    let card = bench.card(Options::default());
    let (delay, ip) = (FailingDelay(card.clone(), must_fail.clone()), cards::address(&card));
    let mut device =
        bareverbs_mlx5::open(card.clone(), card.dma(), delay, ip, [1; 16], &CONFIG, Arena::heap())
            .unwrap();
    let pd = device.create_pd().unwrap();
    let buffer = device.allocate(pd, 8).unwrap();
    card.inject(opcode::CREATE_MKEY, CommandFault::Stall);
    must_fail.store(true, Ordering::Relaxed);
    assert!(catch_unwind(AssertUnwindSafe(|| device.expose(buffer, Access::REMOTE))).is_err());

    // The card goes on to make a key for the buffer, which must then stay.
    card.resume_commands();
    let usage = card.dma().usage();
    assert_eq!(device.view().failure().map(|error| error.status()), Some(Status::InternalError));
    assert_eq!(device.destroy_pd(pd).unwrap_err().status(), Status::InternalError);
    drop(device);
    assert_eq!((card.dma().usage(), card.violations()), (usage, vec![]));
}

#[test]
fn an_unread_event_does_not_fail_a_qp_that_has_been_reset_since() {
    let mut rig = Rig::connected();
    let nowhere = RemoteAddr::new(0, Rkey::new(1));
    rig.peer.device.post_send(rig.peer.qp, Request::write(Inline(b"x"), nowhere)).unwrap();
    // Only the card and the peer run.
    while rig.peer.take().is_none() {
        rig.peer.poll(rig.bench.now());
        rig.bench.sleep_until(rig.bench.now().after(Duration::from_micros(10)));
    }
    rig.ours.device.modify_qp(rig.ours.qp, &QpAttr::to(QpState::Reset)).unwrap();
    rig.peer.device.modify_qp(rig.peer.qp, &QpAttr::to(QpState::Reset)).unwrap();
    rig.connect();
    rig.exchange();
    assert_eq!(rig.ours.event(), None);
    rig.close();
}
