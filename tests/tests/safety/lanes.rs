//! Whatever becomes of a lane or its device, no buffer comes back early and none is freed in use.

use std::mem::forget;
use std::sync::{Arc, Mutex};
use std::task::{Context, Wake, Waker};

use bareverbs::provider::Notice;
use bareverbs::{
    Arena, Capacity, Client, Completion, Device, EventKind, Instant, Lane, Port, PortEvents,
    QpAttr, QpConfig, QpSizes, QpState, Request, Shared, Status,
};

use crate::faulty::{FLUSHED, LEN, Rig};
use crate::mock::{Controls, Mock};
use crate::support::{Pair, status};

const ALL_FLUSHED: [(u64, Status, usize); 3] = [(0, FLUSHED, 2), (1, FLUSHED, 2), (2, FLUSHED, 2)];

type Failure = fn(&mut Rig);

/// Every way in which the device fails a QP that is in a lane, and whether that recalls the lane.
const FAILURES: [(Failure, bool); 5] = [
    (|rig| _ = rig.move_to(QpState::Error), false),
    (|rig| rig.notify(Notice::Object(EventKind::QpFatal(rig.qp))), false),
    (|rig| rig.device.close(), true),
    (|rig| rig.notify(Notice::Removed), true),
    (|rig| rig.notify(Notice::PortChanged(Port::FIRST, PortEvents::FATAL)), true),
];

impl Rig {
    /// The lane, and the controls of its data path.
    fn detach(&mut self) -> (Lane, Arc<Mutex<Controls>>) {
        let lane = self.device.detach_lane(self.cq, &[]).unwrap();
        (lane, self.device.view().lane.clone().unwrap())
    }
}

/// The context, status and number of tokens of each completion that the lane has.
fn outcomes(lane: &mut Lane) -> Vec<(u64, Status, usize)> {
    let outcome =
        |mut done: Completion| (done.context(), done.status(), done.take_segments().count());
    std::iter::from_fn(|| lane.poll_cq().ok()?).map(outcome).collect()
}

#[test]
fn a_lane_flushes_once_its_device_is_known_to_have_stopped() {
    for (fail, recalls) in FAILURES {
        let mut rig = Rig::busy();
        let (mut lane, _) = rig.detach();
        assert!(lane.poll_cq().unwrap().is_none());
        fail(&mut rig);
        assert_eq!(rig.device.query_qp(rig.qp).unwrap().state(), QpState::Error);
        assert_eq!(outcomes(&mut lane), ALL_FLUSHED);
        assert_eq!(
            lane.poll_cq().err().map(|it| it.status()),
            recalls.then_some(Status::Cancelled)
        );
        rig.device.attach_lane(lane).unwrap();
        assert_eq!((rig.outcomes(), rig.leaked_buffers()), (vec![], 0));
    }
}

#[test]
fn what_a_lane_cannot_be_sure_of_completes_when_it_is_attached() {
    for (fail, _) in FAILURES {
        let mut rig = Rig::busy();
        let (mut lane, path) = rig.detach();
        path.lock().unwrap().is_stuck = true;
        fail(&mut rig);
        assert_eq!(outcomes(&mut lane), []);
        rig.device.attach_lane(lane).unwrap();
        assert_eq!((rig.outcomes(), rig.leaked_buffers()), (ALL_FLUSHED.to_vec(), 0));
    }
}

#[test]
fn a_qp_that_will_not_stop_recalls_its_lane_and_withholds_its_tokens() {
    let mut rig = Rig::busy();
    let (mut lane, path) = rig.detach();
    (rig.device.view().is_stuck, path.lock().unwrap().is_stuck) = (true, true);
    assert_eq!(status(rig.move_to(QpState::Error)), Status::Timeout);
    assert_eq!(status(lane.poll_cq()), Status::Cancelled);
    rig.device.attach_lane(lane).unwrap();
    assert_eq!(rig.outcomes(), [(0, FLUSHED, 0), (1, FLUSHED, 0), (2, FLUSHED, 0)]);
    assert_eq!(rig.leaked_buffers(), 6);
}

#[test]
fn a_failure_that_only_the_lane_saw_ends_the_qp_for_the_device_too() {
    for is_stuck in [false, true] {
        let mut rig = Rig::busy();
        let (mut lane, path) = rig.detach();
        path.lock().unwrap().is_stuck = is_stuck;
        path.lock().unwrap().report(0, Status::RetryExceeded);
        let mut all = outcomes(&mut lane);
        assert_eq!(all.len(), if is_stuck { 1 } else { 3 });
        // A late report of a request that is flushed by now must not complete it again.
        path.lock().unwrap().report(1, FLUSHED);
        rig.device.attach_lane(lane).unwrap();
        all.extend(rig.outcomes());
        assert_eq!(all, [(0, Status::RetryExceeded, 2), (1, FLUSHED, 2), (2, FLUSHED, 2)]);
        assert_eq!(rig.device.query_qp(rig.qp).unwrap().state(), QpState::Error);
    }
}

#[test]
fn memory_that_a_lane_has_posted_stays_registered() {
    let mut rig = Rig::new();
    let (mut lane, path) = rig.detach();
    let mut head = rig.device.allocate(rig.pd, 8).unwrap();
    lane.post_recv(rig.qp, head.split_off(4).unwrap(), 0).unwrap();
    let refused = rig.device.deregister(head).unwrap_err();
    assert_eq!(refused.error().status(), Status::Busy);
    path.lock().unwrap().report(0, Status::Success);
    assert_eq!(outcomes(&mut lane), [(0, Status::Success, 1)]);
    rig.device.deregister(refused.into_inner()).unwrap();
}

#[test]
fn a_lane_cannot_overrun_its_queue() {
    let mut rig = Rig::busy();
    let (mut lane, _) = rig.detach();
    let taken = (0..100).take_while(|_| lane.post_send(rig.qp, Request::send(())).is_ok());
    assert_eq!(taken.count(), 8 - 2);
}

#[test]
fn a_dropped_lane_loses_nothing() {
    let mut rig = Rig::busy();
    drop(rig.detach());
    rig.device.poll(Instant::ZERO);
    rig.device.destroy_qp(rig.qp).unwrap();
    assert_eq!((rig.outcomes(), rig.leaked_buffers()), (ALL_FLUSHED.to_vec(), 0));

    let mut rig = Rig::busy();
    drop(rig.detach());
    assert_eq!(rig.leaked_buffers(), 0);
}

#[test]
fn a_forgotten_lane_keeps_its_queues_and_buffers_for_good() {
    let mut rig = Rig::busy();
    let (lane, path) = rig.detach();
    forget(lane);
    rig.device.poll(Instant::ZERO);
    assert_eq!(status(rig.device.destroy_qp(rig.qp)), Status::Busy);
    assert_eq!((rig.leaked_buffers(), Arc::strong_count(&path)), (6, 2));
}

#[test]
fn a_lane_that_outlives_its_device_frees_nothing_that_may_be_in_use() {
    let mut rig = Rig::busy();
    let ((mut lane, path), arena) = (rig.detach(), rig.arena);
    path.lock().unwrap().is_stuck = true;
    assert_eq!(rig.leaked_buffers(), 6);
    path.lock().unwrap().report(0, FLUSHED);
    assert_eq!(outcomes(&mut lane), [(0, FLUSHED, 2)]);
    assert_eq!(status(lane.poll_cq()), Status::Cancelled);
    drop(lane);
    assert_eq!(((10 * LEN - arena.free_bytes().unwrap()) / LEN, Arc::strong_count(&path)), (4, 2));
}

#[test]
fn another_device_refuses_a_lane_though_its_slots_are_the_same() {
    let (mut ours, mut theirs) = (Rig::busy(), Rig::new());
    let ((lane, _), _their_lane) = (ours.detach(), theirs.detach());
    let refused = theirs.device.attach_lane(lane).unwrap_err();
    assert_eq!(refused.error().status(), Status::InvalidHandle);
    let mut lane = refused.into_inner();
    let foreign = theirs.device.allocate(theirs.pd, 1).unwrap();
    let refused = lane.post_recv(ours.qp, foreign, 0).unwrap_err();
    assert_eq!(refused.error().status(), Status::InvalidParameterMix);
    ours.device.attach_lane(lane).unwrap();
}

#[test]
fn the_objects_of_a_client_that_is_gone_go_when_its_lane_does() {
    let capacity = Capacity::new().with_lanes(1).with_clients(1);
    let shared = Shared::new(Device::new(Mock::new(), &capacity, Arena::heap()).unwrap());
    let client = Client::open(&shared).unwrap();
    let lane = client.with(|device| {
        let (pd, cq) = (device.create_pd().unwrap(), device.create_cq(1).unwrap());
        device.create_qp(&QpConfig::rc(pd, cq, QpSizes::new(1, 1))).unwrap();
        device.detach_lane(cq, &[]).unwrap()
    });
    drop(client);
    shared.with(|device| {
        let lane = device.attach_lane(lane).unwrap_err().into_inner();
        assert_eq!(status(device.create_cq(1)), Status::InsufficientResources);
        drop(lane);
        device.poll(Instant::ZERO);
        assert!(device.create_cq(1).is_ok() && device.create_pd().is_ok());
    });
}

#[test]
fn a_task_that_waits_on_the_cq_is_woken_and_told() {
    struct Task(Mutex<u32>);
    impl Wake for Task {
        fn wake(self: Arc<Self>) {
            *self.0.lock().unwrap() += 1;
        }
    }
    let (mut rig, task) = (Rig::new(), Arc::new(Task(Mutex::new(0))));
    let waker = Waker::from(task.clone());
    let mut context = Context::from_waker(&waker);
    assert!(rig.device.poll_completion(rig.cq, &mut context).is_pending());
    let _lane = rig.detach();
    assert_eq!(*task.0.lock().unwrap(), 1);
    assert_eq!(rig.device.poll_completion(rig.cq, &mut context).map(status), Status::Busy.into());
}

#[test]
fn a_lane_keeps_its_requests_while_another_thread_fails_its_qp() {
    for _ in 0..200 {
        let mut rig = Rig::new();
        let ((mut lane, _), qp) = (rig.detach(), rig.qp);
        let worker = std::thread::spawn(move || {
            let mut all = Vec::new();
            for context in 0..8 {
                lane.post_recv(qp, (), context).unwrap();
                all.extend(outcomes(&mut lane).iter().map(|outcome| outcome.0));
            }
            all
        });
        rig.device.modify_qp(qp, &QpAttr::to(QpState::Error)).unwrap();
        let mut all = worker.join().unwrap();
        rig.device.poll(Instant::ZERO);
        all.extend(rig.device.completions(rig.cq).map(|done| done.unwrap().context()));
        assert_eq!(all, Vec::from_iter(0..8));
    }
}

#[test]
fn the_stated_arena_holds_a_lane_and_gets_its_room_back() {
    let capacity = Capacity::new().with_lanes(1);
    let arena = Arena::new(vec![0; capacity.device_bytes()].leak()).unwrap();
    let mut device = Device::new(Mock::new(), &capacity, arena).unwrap();
    let (pd, cq) = (device.create_pd().unwrap(), device.create_cq(16).unwrap());
    device.create_qp(&QpConfig::rc(pd, cq, QpSizes::new(8, 8))).unwrap();
    let _tokens = [(); 4].map(|()| device.allocate(pd, 1).unwrap());
    let free = arena.free_bytes();
    let lane = device.detach_lane(cq, &[]).unwrap();
    assert!(arena.free_bytes() < free);
    device.attach_lane(lane).unwrap();
    assert_eq!(arena.free_bytes(), free);
}

#[test]
fn a_refused_detach_changes_nothing() {
    let mut rig = Rig::busy();
    let free = rig.arena.free_bytes().unwrap();
    let ballast = rig.arena.block(free - 64, |_| 0u8).unwrap();
    assert_eq!(status(rig.device.detach_lane(rig.cq, &[])), Status::NoMemory);
    drop(ballast);
    rig.device.view().is_stuck = true;
    assert_eq!(status(rig.device.detach_lane(rig.cq, &[])), Status::Timeout);
    rig.device.view().is_stuck = false;
    assert_eq!(rig.arena.free_bytes(), Some(free));
    rig.device.close();
    assert_eq!(rig.outcomes(), ALL_FLUSHED);
}

#[test]
fn a_detach_needs_the_capability_and_the_capacity() {
    let Pair { mut a, .. } = Pair::new(1);
    assert_eq!(status(a.node.detach_lane(a.cq, &[])), Status::NotSupported);
    let mut device = Device::new(Mock::new(), &Capacity::new(), Arena::heap()).unwrap();
    let cq = device.create_cq(1).unwrap();
    assert_eq!(status(device.detach_lane(cq, &[])), Status::InsufficientResources);
}
