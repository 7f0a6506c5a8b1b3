//! Core keeps its promises over a provider that loses completions, invents them, or will not stop.

use bareverbs::provider::Notice;
use bareverbs::{
    Access, AddressVector, Arena, Capacity, Cq, Device, EventKind, Gid, Instant, Mtu, Pd, Port,
    PortEvents, Psn, Qp, QpAttr, QpConfig, QpSizes, QpState, Qpn, Request, Status, WorkCompletion,
};

use crate::mock::Mock;
use crate::support::status;

const OURS: Gid = Gid::new([1; 16]);
/// Far more than all of a device's tables, so that the arena shows whether a buffer was freed.
pub(crate) const LEN: usize = 100_000;
pub(crate) const FLUSHED: Status = Status::Flushed;

pub(crate) struct Rig {
    pub(crate) device: Device<Mock>,
    pub(crate) arena: Arena,
    pub(crate) pd: Pd,
    pub(crate) cq: Cq,
    pub(crate) qp: Qp,
}

impl Rig {
    pub(crate) fn new() -> Self {
        Self::on(Mock::new())
    }

    pub(crate) fn on(mock: Mock) -> Self {
        let arena = Arena::new(vec![0; 10 * LEN].leak()).unwrap();
        let capacity = Capacity::new().with_regions(16).with_segments(2).with_lanes(1).with_srqs(1);
        let mut device = Device::new(mock, &capacity, arena).unwrap();
        device.view().gids[0] = Some(OURS);
        let (pd, cq) = (device.create_pd().unwrap(), device.create_cq(16).unwrap());
        let qp =
            device.create_qp(&QpConfig::rc(pd, cq, QpSizes::new(8, 8).with_segments(2))).unwrap();
        let mut rig = Self { device, arena, pd, cq, qp };
        rig.start();
        rig
    }

    pub(crate) fn start(&mut self) {
        let path = AddressVector::new(Port::FIRST, OURS, Gid::new([2; 16]));
        let rtr = QpAttr::ready_to_receive(path, Mtu::B256, Qpn::new(2), Psn::new(0));
        for change in [QpAttr::init(Port::FIRST), rtr, QpAttr::ready_to_send(Psn::new(0))] {
            self.device.modify_qp(self.qp, &change).unwrap();
        }
    }

    /// With two sends and then a receive outstanding, each of two segments.
    pub(crate) fn busy() -> Self {
        let mut rig = Self::new();
        for context in 0..3 {
            let segments = [(); 2].map(|()| rig.device.allocate(rig.pd, LEN).unwrap());
            match context {
                2 => rig.device.post_recv(rig.qp, segments, context),
                _ => rig.device.post_send(rig.qp, Request::send(segments).with_context(context)),
            }
            .unwrap();
        }
        rig
    }

    pub(crate) fn move_to(&mut self, state: QpState) -> bareverbs::Result<()> {
        self.device.modify_qp(self.qp, &QpAttr::to(state))
    }

    pub(crate) fn notify(&mut self, notice: Notice) {
        self.device.view().notices.push(notice);
        self.device.poll(Instant::ZERO);
    }

    /// The context, status and number of tokens of each completion.
    pub(crate) fn outcomes(&mut self) -> Vec<(u64, Status, usize)> {
        let completions = std::iter::from_fn(|| self.device.poll_cq(self.cq).unwrap());
        let outcome = |mut done: bareverbs::Completion| {
            let tokens = done.take_segments().count();
            assert_eq!(done.is_withheld(), tokens == 0);
            (done.context(), done.status(), tokens)
        };
        completions.map(outcome).collect()
    }

    /// Drops the device, and gives how many buffers were not freed.
    pub(crate) fn leaked_buffers(self) -> usize {
        drop(self.device);
        (10 * LEN - self.arena.free_bytes().unwrap()) / LEN
    }
}

/// Every way in which a QP comes to a stop with no completion to show it.
const STOPS: [fn(&mut Rig); 6] = [
    |rig| _ = rig.move_to(QpState::Error),
    |rig| _ = rig.move_to(QpState::Reset),
    |rig| _ = rig.device.destroy_qp(rig.qp),
    |rig| rig.device.close(),
    |rig| rig.notify(Notice::Object(EventKind::QpFatal(rig.qp))),
    |rig| rig.notify(Notice::PortChanged(Port::FIRST, PortEvents::FATAL)),
];

#[test]
fn tokens_come_back_though_the_device_loses_every_flush() {
    for stop in STOPS {
        let mut rig = Rig::busy();
        stop(&mut rig);
        assert_eq!(rig.outcomes(), [(0, FLUSHED, 2), (1, FLUSHED, 2), (2, FLUSHED, 2)]);
        assert_eq!(rig.leaked_buffers(), 0);
    }
}

#[test]
fn one_failed_completion_brings_all_the_others() {
    let mut rig = Rig::busy();
    rig.device.view().report(1, Status::RetryExceeded);
    assert_eq!(
        rig.outcomes(),
        [(0, Status::Success, 2), (1, Status::RetryExceeded, 2), (2, FLUSHED, 2)]
    );
}

#[test]
fn a_send_whose_own_flush_was_lost_is_not_taken_for_a_success() {
    let mut rig = Rig::busy();
    rig.device.view().report(1, FLUSHED);
    assert_eq!(rig.outcomes(), [(0, FLUSHED, 2), (1, FLUSHED, 2), (2, FLUSHED, 2)]);
}

#[test]
fn tokens_are_withheld_and_never_freed_if_the_qp_will_not_stop() {
    for stop in STOPS {
        let mut rig = Rig::busy();
        rig.device.view().report(0, Status::Success);
        rig.device.view().is_stuck = true;
        stop(&mut rig);
        assert_eq!(rig.outcomes(), [(0, Status::Success, 2), (1, FLUSHED, 0), (2, FLUSHED, 0)]);
        rig.device.view().is_stuck = false;
        assert_eq!(rig.leaked_buffers(), 4);
    }
}

#[test]
fn a_qp_that_will_not_stop_says_so_and_is_given_nothing_more() {
    let mut rig = Rig::new();
    rig.device.view().is_stuck = true;
    assert_eq!(status(rig.move_to(QpState::Error)), Status::Timeout);
    let buffer = rig.device.allocate(rig.pd, 1).unwrap();
    rig.device.post_send(rig.qp, Request::send(buffer)).unwrap();
    assert_eq!((rig.outcomes(), rig.device.view().posted.len()), (vec![(0, FLUSHED, 1)], 0));
}

#[test]
fn late_repeated_and_invented_completions_release_nothing() {
    let mut rig = Rig::busy();
    rig.move_to(QpState::Reset).unwrap();
    assert_eq!(rig.outcomes().len(), 3);
    rig.start();
    for context in [10, 11, 12] {
        let room = rig.device.allocate(rig.pd, 1).unwrap();
        rig.device.post_recv(rig.qp, room, context).unwrap();
    }
    let controls = rig.device.view();
    (0..3).for_each(|old| controls.report(old, FLUSHED));
    controls.completions.extend([15, 16, u64::MAX].map(|id| WorkCompletion::ZERO.with_wr_id(id)));
    (0..2).for_each(|_| controls.report(3, Status::Success));
    assert_eq!(rig.outcomes(), [(10, Status::Success, 1)]);
}

#[test]
fn a_reported_length_counts_only_up_to_the_room_that_was_posted() {
    let mut rig = Rig::busy();
    let controls = rig.device.view();
    controls.report(2, Status::Success);
    controls.completions[0] = controls.completions[0].with_byte_len(u32::MAX);
    assert_eq!(rig.device.poll_cq(rig.cq).unwrap().unwrap().byte_len(), 2 * LEN);
}

#[test]
fn memory_that_the_device_will_not_give_up_stays_exposed_and_is_never_freed() {
    let mut rig = Rig::new();
    let buffer = rig.device.allocate(rig.pd, LEN).unwrap();
    let memory = rig.device.expose(buffer, Access::REMOTE_WRITE).unwrap();
    rig.device.view().is_stuck = true;
    let memory = rig.device.revoke(memory).unwrap_err().into_inner();
    assert_eq!(rig.device.deregister(memory).unwrap_err().discard().status(), Status::Timeout);
    assert_eq!(rig.leaked_buffers(), 1);
}

#[test]
fn a_gid_that_moves_to_another_index_raises_an_event_and_still_names_its_path() {
    let mut rig = Rig::new();
    rig.device.view().gids = [Some(Gid::new([9; 16])), Some(OURS)];
    rig.notify(Notice::PortChanged(Port::FIRST, PortEvents::GID));
    assert_eq!(rig.device.next_event().unwrap().kind(), EventKind::GidChange(Port::FIRST));
    rig.move_to(QpState::Reset).unwrap();
    rig.start();
    assert_eq!(rig.device.query_qp(rig.qp).unwrap().path().grh().source(), OURS);
}

#[test]
fn an_xrc_qps_event_comes_by_number_and_holds_nothing_up() {
    let mut rig = Rig::new();
    let kind = EventKind::Xrc(Qpn::new(2), bareverbs::XrcEvent::Fatal);
    rig.notify(Notice::Object(kind));
    assert_eq!(rig.device.next_event().map(|event| event.kind()), Some(kind));
    assert_ne!(rig.device.query_qp(rig.qp).unwrap().state(), QpState::Error);
    rig.device.destroy_qp(rig.qp).unwrap();
}

#[test]
fn a_device_without_the_capabilities_refuses_those_verbs_before_it_is_asked() {
    let Rig { mut device, pd, cq, qp, .. } = Rig::new();
    let path = AddressVector::new(Port::FIRST, OURS, OURS);
    let refusals = [
        device.create_srq(pd, &bareverbs::SrqAttr::new(1)).err(),
        device.create_ah(pd, &path).err(),
        device.create_window(pd, bareverbs::WindowType::One).err(),
        device.resize_cq(cq, 1).err(),
        device.modify_qp(qp, &QpAttr::to(QpState::Sqd)).err(),
        device
            .post_send(qp, Request::invalidate(bareverbs::Rkey::new(1)))
            .err()
            .map(|it| it.discard()),
    ];
    assert_eq!(refusals.map(|error| error.unwrap().status()), [Status::NotSupported; 6]);
}
