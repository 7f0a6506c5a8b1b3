//! A provider that moves no data, and reports only what the test tells it to.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use bareverbs::provider::{DataPath, LaneBox, LanePath, Location, Notice, View};
use bareverbs::raw::{Keys, PostError, RecvRequest, SendRequest};
use bareverbs::{
    Ah, Arena, Arm, Capabilities, Cq, DeviceAttr, Error, Gid, Instant, LinkLayer, Lkey, Mr, Mtu,
    Pd, Pkey, Port, PortAttr, PortState, Provider, Qp, QpAttr, QpConfig, QpState, Qpn, RegionAttr,
    Result, Rkey, Srq, SrqAttr, Status, WorkCompletion,
};

const KEYS: Keys = Keys::new(Lkey::new(1), Rkey::new(1));
const STUCK: Error = Error::new(Status::Timeout, "the device does not answer");

/// What the test sees and sets.
#[derive(Default)]
pub(crate) struct Controls {
    /// The `wr_id` of each request so far.
    pub(crate) posted: Vec<u64>,
    pub(crate) completions: VecDeque<WorkCompletion>,
    pub(crate) notices: Vec<Notice>,
    pub(crate) gids: [Option<Gid>; 2],
    /// Nothing that would take memory away from the device works.
    pub(crate) is_stuck: bool,
    /// The controls of the lane, while there is one.
    pub(crate) lane: Option<Arc<Mutex<Controls>>>,
}

impl Controls {
    /// Reports the request that was posted `nth`.
    pub(crate) fn report(&mut self, nth: usize, status: Status) {
        let completion = WorkCompletion::ZERO.with_wr_id(self.posted[nth]).with_status(status);
        self.completions.push_back(completion);
    }

    /// Moves what the rings hold to `other`.
    fn hand_to(&mut self, other: &mut Self) {
        other.posted.append(&mut self.posted);
        other.completions.append(&mut self.completions);
    }

    fn take(&mut self, into: &mut [WorkCompletion]) -> usize {
        into.iter_mut().map_while(|to| self.completions.pop_front().map(|next| *to = next)).count()
    }

    fn let_go(&self) -> Result<()> {
        if self.is_stuck { Err(STUCK) } else { Ok(()) }
    }
}

/// It has one CQ, one QP, and perhaps one SRQ. It loses every flush completion, and raises no event by itself.
pub(crate) struct Mock {
    controls: Controls,
    qp: QpAttr,
    capabilities: Capabilities,
}

impl Mock {
    pub(crate) fn new() -> Self {
        Self { controls: Controls::default(), qp: QpAttr::ZERO, capabilities: Capabilities::LANES }
    }

    pub(crate) fn with_srq() -> Self {
        Self { capabilities: Capabilities::LANES | Capabilities::SRQ, ..Self::new() }
    }
}

// SAFETY: it touches no memory.
unsafe impl DataPath for Mock {
    unsafe fn post_send(&mut self, _: Qp, requests: &[SendRequest<'_>]) -> Result<(), PostError> {
        self.controls.posted.extend(requests.iter().map(SendRequest::wr_id));
        Ok(())
    }

    unsafe fn post_recv(&mut self, _: Qp, requests: &[RecvRequest<'_>]) -> Result<(), PostError> {
        self.controls.posted.extend(requests.iter().map(RecvRequest::wr_id));
        Ok(())
    }

    fn poll_cq(&mut self, _: Cq, into: &mut [WorkCompletion]) -> Result<usize> {
        Ok(self.controls.take(into))
    }

    fn arm_cq(&mut self, _: Cq, _: Arm) -> Result<()> {
        Ok(())
    }
}

/// A lane's data path, which finds its QP stopped unless it is stuck.
struct Path(Arc<Mutex<Controls>>);

// SAFETY: it touches no memory.
unsafe impl DataPath for Path {
    unsafe fn post_send(&mut self, _: Qp, requests: &[SendRequest<'_>]) -> Result<(), PostError> {
        self.0.lock().unwrap().posted.extend(requests.iter().map(SendRequest::wr_id));
        Ok(())
    }

    unsafe fn post_recv(&mut self, _: Qp, requests: &[RecvRequest<'_>]) -> Result<(), PostError> {
        self.0.lock().unwrap().posted.extend(requests.iter().map(RecvRequest::wr_id));
        Ok(())
    }

    fn poll_cq(&mut self, _: Cq, into: &mut [WorkCompletion]) -> Result<usize> {
        Ok(self.0.lock().unwrap().take(into))
    }
}

// SAFETY: it touches no memory, and shares nothing with the provider but behind a lock.
unsafe impl LanePath for Path {
    fn has_stopped(&mut self, _: Qp) -> bool {
        !self.0.lock().unwrap().is_stuck
    }
}

// SAFETY: it touches no memory.
unsafe impl Provider for Mock {
    fn query_device(&self) -> Result<DeviceAttr> {
        let objects = DeviceAttr::ZERO.with_max_pds(1).with_max_regions(16).with_max_cqs(1);
        let queues = objects.with_max_qps(1).with_max_cq_depth(16).with_max_queue_depth(8);
        let reads = queues.with_max_initiator_depth(1).with_max_responder_resources(1);
        let srqs = reads.with_max_srqs(1).with_max_srq_depth(8).with_max_srq_segments(1);
        Ok(srqs.with_max_segments(2).with_port_count(1).with_capabilities(self.capabilities))
    }

    fn query_port(&self, _: Port) -> Result<PortAttr> {
        let link =
            PortAttr::ZERO.with_state(PortState::Active).with_link_layer(LinkLayer::Ethernet);
        Ok(link.with_active_mtu(Mtu::B256).with_gid_table_len(2).with_pkey_table_len(1))
    }

    fn query_gid(&self, _: Port, index: u32) -> Result<Gid> {
        Ok(self.controls.gids[index as usize].unwrap_or(Gid::ZERO))
    }

    fn query_pkey(&self, _: Port, _: u16) -> Result<Pkey> {
        Ok(Pkey::DEFAULT)
    }

    fn poll(&mut self, _: Instant, notify: &mut dyn FnMut(Notice)) -> Option<Instant> {
        self.controls.notices.drain(..).for_each(notify);
        None
    }

    fn random(&mut self) -> u32 {
        4
    }

    fn create_pd(&mut self, _: Pd) -> Result<()> {
        Ok(())
    }

    unsafe fn destroy_pd(&mut self, _: Pd) -> Result<()> {
        Ok(())
    }

    unsafe fn register(&mut self, _: Mr, _: Location<'_>, _: &RegionAttr) -> Result<Keys> {
        Ok(KEYS)
    }

    unsafe fn reregister(&mut self, _: Mr, _: Location<'_>, _: &RegionAttr) -> Result<Keys> {
        self.controls.let_go().map(|()| KEYS)
    }

    unsafe fn deregister(&mut self, _: Mr) -> Result<()> {
        self.controls.let_go()
    }

    fn create_cq(&mut self, _: Cq, _: u32) -> Result<()> {
        Ok(())
    }

    unsafe fn destroy_cq(&mut self, _: Cq) -> Result<()> {
        Ok(())
    }

    fn create_srq(&mut self, _: Srq, _: Pd, _: &SrqAttr) -> Result<()> {
        Ok(())
    }

    unsafe fn destroy_srq(&mut self, _: Srq) -> Result<()> {
        Ok(())
    }

    fn create_qp(&mut self, _: Qp, _: &QpConfig) -> Result<Qpn> {
        self.qp = QpAttr::ZERO;
        Ok(Qpn::new(2))
    }

    unsafe fn modify_qp(&mut self, _: Qp, change: &QpAttr) -> Result<()> {
        assert!(self.controls.lane.is_none(), "the QP is in a lane");
        self.controls.let_go().map(|()| self.qp.apply(change))
    }

    fn query_qp(&self, _: Qp) -> Result<QpAttr> {
        Ok(self.qp)
    }

    unsafe fn destroy_qp(&mut self, _: Qp) -> Result<()> {
        assert!(self.controls.lane.is_none(), "the QP is in a lane");
        self.controls.let_go()
    }

    unsafe fn detach_lane(&mut self, _: Cq, _: &[Qp], _: &[Ah]) -> Result<LaneBox> {
        self.controls.let_go()?;
        LaneBox::new(Arena::heap(), || {
            let mut lane = Controls::default();
            self.controls.hand_to(&mut lane);
            Path(self.controls.lane.insert(Arc::new(Mutex::new(lane))).clone())
        })
    }

    unsafe fn attach_lane(&mut self, _: Cq, lane: LaneBox) {
        lane.into_inner::<Path>().unwrap().0.lock().unwrap().hand_to(&mut self.controls);
        self.controls.lane = None;
    }

    fn fail_qp(&mut self, _: Qp) -> Result<()> {
        self.controls.let_go().map(|()| self.qp.apply(&QpAttr::to(QpState::Error)))
    }
}

// SAFETY: whatever it reports, it touches no memory.
unsafe impl View for Mock {
    type View<'a> = &'a mut Controls;

    fn view(&mut self) -> &mut Controls {
        &mut self.controls
    }
}
