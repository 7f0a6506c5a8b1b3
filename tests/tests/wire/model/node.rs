//! A node, and what the model knows of it.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Debug;
use std::net::IpAddr;

use bareverbs::{
    AddressVector, Ah, Arena, Capacity, Completion, Cq, Event, Gid, Lid, Mw, Pd, Port, Qp,
    QpConfig, QpSizes, RemoteAddr, Result, Segment, Srq, SrqAttr, Status, WindowType,
};
use bareverbs_roce::Config;
use bareverbs_shim::sim::{Fabric, Node};

use super::{Dice, Tally};

pub(super) const CAPACITY: Capacity = Capacity::new()
    .with_pds(2)
    .with_regions(24)
    .with_cqs(2)
    .with_cq_depth(32)
    .with_qps(5)
    .with_srqs(2)
    .with_address_handles(3)
    .with_windows(3)
    .with_attachments(2)
    .with_queue_depth(8)
    .with_segments(2)
    .with_inline_bytes(16)
    .with_events(4);

pub(super) const GROUP: (Gid, Lid) =
    (Gid::from_ip(IpAddr::V4(std::net::Ipv4Addr::new(239, 0, 0, 1))), Lid::new(0));

/// The live objects of one kind with what they depend on, and the handles of the dead.
pub(super) struct Pool<H, T = Pd> {
    pub(super) live: BTreeMap<H, T>,
    dead: Vec<H>,
    limit: u32,
}

impl<H: Copy + Ord + Debug, T> Pool<H, T> {
    const fn new(limit: u32) -> Self {
        Self { live: BTreeMap::new(), dead: Vec::new(), limit }
    }

    /// Mostly a live handle.
    pub(super) fn pick(&self, dice: &mut Dice) -> Option<H> {
        if dice.one_in(15) {
            dice.any(self.dead.iter().copied())
        } else {
            dice.any(self.live.keys().copied())
        }
    }

    pub(super) fn has(&self, handle: H) -> bool {
        self.live.contains_key(&handle)
    }

    /// Checks that a creation succeeded exactly if it `is_valid` and there is a slot.
    #[track_caller]
    pub(super) fn created(&mut self, outcome: Result<H>, is_valid: bool, value: T) {
        let has_slot = self.live.len() < self.limit as usize;
        assert_eq!(outcome.is_ok(), is_valid && has_slot, "{outcome:?}");
        match outcome {
            Ok(handle) => {
                assert!(self.live.insert(handle, value).is_none() && !self.dead.contains(&handle))
            }
            Err(error) => assert!(!is_valid || error.status() == Status::InsufficientResources),
        }
    }

    /// Checks that a destruction gave `InvalidHandle`, `Busy` or success, as is due.
    #[track_caller]
    pub(super) fn destroyed(&mut self, handle: H, outcome: Result<()>, is_busy: bool) {
        let expected = match () {
            () if !self.has(handle) => Err(Status::InvalidHandle),
            () if is_busy => Err(Status::Busy),
            () => Ok(()),
        };
        assert_eq!(outcome.map_err(|error| error.status()), expected, "{handle:?}: {outcome:?}");
        if outcome.is_ok() {
            self.live.remove(&handle);
            self.dead.push(handle);
        }
    }
}

pub(super) struct Model {
    pub(super) node: Node,
    pub(super) ip: IpAddr,
    pub(super) pds: Pool<Pd, ()>,
    pub(super) cqs: Pool<Cq, ()>,
    pub(super) qps: Pool<Qp, QpConfig>,
    pub(super) srqs: Pool<Srq>,
    pub(super) ahs: Pool<Ah>,
    pub(super) windows: Pool<Mw>,
    pub(super) attached: BTreeSet<Qp>,
    pub(super) unacked: Vec<Event>,
    /// The PD of each region, by its length: no two have the same, and each has one token.
    pub(super) regions: BTreeMap<usize, Pd>,
    pub(super) idle: Vec<Segment>,
    /// The regions that each outstanding request holds, by its context.
    pub(super) outstanding: BTreeMap<u64, Vec<usize>>,
    /// Where peers have been able to reach, at some time.
    pub(super) targets: Vec<RemoteAddr>,
    pub(super) serial: u64,
    arena: Arena,
    free_bytes: Option<usize>,
}

pub(super) fn length(token: &Segment) -> usize {
    match token {
        Segment::Buffer(token) => token.capacity(),
        Segment::Frozen(token) => token.capacity(),
        Segment::Exposed(token) => token.capacity(),
        _ => unreachable!(),
    }
}

impl Model {
    pub(super) fn new(fabric: &Fabric) -> Self {
        let (link, arena) = (fabric.link(1500), Arena::new(vec![0; 1 << 18].leak()).unwrap());
        let ip = link.ip();
        let seed = [Gid::from(ip).octets()[15]; 16];
        Self {
            node: bareverbs_roce::open(link, ip, seed, &Config::new(CAPACITY), arena).unwrap(),
            ip,
            pds: Pool::new(CAPACITY.pds()),
            cqs: Pool::new(CAPACITY.cqs()),
            qps: Pool::new(CAPACITY.qps()),
            srqs: Pool::new(CAPACITY.srqs()),
            ahs: Pool::new(CAPACITY.address_handles()),
            windows: Pool::new(CAPACITY.windows()),
            attached: BTreeSet::new(),
            unacked: Vec::new(),
            regions: BTreeMap::new(),
            idle: Vec::new(),
            outstanding: BTreeMap::new(),
            targets: Vec::new(),
            serial: 0,
            arena,
            free_bytes: arena.free_bytes(),
        }
    }

    pub(super) fn path_to(&self, peer: IpAddr) -> AddressVector {
        AddressVector::new(Port::FIRST, self.ip.into(), peer.into())
    }

    /// Checks that a completion is of an outstanding request, and has exactly that request's tokens.
    pub(super) fn settle(&mut self, mut done: Completion) {
        let held = self.outstanding.remove(&done.context()).expect("each request completes once");
        let tokens: Vec<_> = done.take_segments().collect();
        assert_eq!(tokens.iter().map(length).collect::<Vec<_>>(), held, "{done:?}");
        self.idle.extend(tokens);
    }

    pub(super) fn wind_up(mut self, tally: &mut Tally) {
        fn all<H: Copy, T>(pool: &Pool<H, T>) -> Vec<H> {
            pool.live.keys().copied().collect()
        }
        self.unacked.drain(..).for_each(|event| self.node.ack_event(event));
        self.attached
            .iter()
            .for_each(|&qp| self.node.detach_multicast(qp, GROUP.0, GROUP.1).unwrap());
        all(&self.qps).into_iter().for_each(|qp| self.node.destroy_qp(qp).unwrap());
        for srq in all(&self.srqs) {
            for unreceived in self.node.destroy_srq(srq).unwrap() {
                *tally.entry("unreceived".into()).or_default() += 1;
                self.settle(unreceived);
            }
        }
        for cq in all(&self.cqs) {
            while let Some(done) = self.node.poll_cq(cq).unwrap() {
                self.settle(done);
            }
            self.check_room(cq);
            self.node.destroy_cq(cq).unwrap();
        }
        assert_eq!((self.outstanding.len(), self.idle.len()), (0, self.regions.len()));
        all(&self.ahs).into_iter().for_each(|ah| self.node.destroy_ah(ah).unwrap());
        all(&self.windows).into_iter().for_each(|window| self.node.destroy_window(window).unwrap());
        self.idle.drain(..).for_each(|token| _ = self.node.deregister(token).unwrap());
        all(&self.pds).into_iter().for_each(|pd| self.node.destroy_pd(pd).unwrap());
        assert_eq!(self.arena.free_bytes(), self.free_bytes);
        self.check_slots();
    }

    /// Checks that a CQ with no requests has exactly its depth to give.
    fn check_room(&mut self, cq: Cq) {
        let node = &mut self.node;
        let own_pd = self.pds.live.is_empty().then(|| node.create_pd().unwrap());
        let pd = own_pd.or(self.pds.live.keys().next().copied()).unwrap();
        let qp = node.create_qp(&QpConfig::rc(pd, cq, QpSizes::new(1, 1))).unwrap();
        // A failed QP flushes each receive at once, so only the CQ limits them.
        node.modify_qp(qp, &bareverbs::QpAttr::to(bareverbs::QpState::Error)).unwrap();
        let room = (0..100).take_while(|_| node.post_recv(qp, (), 0).is_ok()).count();
        assert_eq!(
            (room, node.completions(cq).count()),
            (node.cq_depth(cq).unwrap() as usize, room)
        );
        node.destroy_qp(qp).unwrap();
        own_pd.into_iter().for_each(|pd| node.destroy_pd(pd).unwrap());
    }

    /// Checks that an empty device has every slot that it was opened with.
    fn check_slots(&mut self) {
        fn fill<T>(limit: u32, mut create: impl FnMut() -> Result<T>) -> Vec<T> {
            let made: Vec<_> = std::iter::from_fn(|| create().ok()).collect();
            assert_eq!(made.len(), limit as usize, "{}", std::any::type_name::<T>());
            made
        }
        let (path, node) = (self.path_to(self.ip), &mut self.node);
        let (pd, cq) = (
            fill(CAPACITY.pds(), || node.create_pd())[0],
            fill(CAPACITY.cqs(), || node.create_cq(1))[0],
        );
        fill(CAPACITY.qps(), || node.create_qp(&QpConfig::rc(pd, cq, QpSizes::new(1, 1))));
        fill(CAPACITY.srqs(), || node.create_srq(pd, &SrqAttr::new(1)));
        fill(CAPACITY.address_handles(), || node.create_ah(pd, &path));
        fill(CAPACITY.windows(), || node.create_window(pd, WindowType::One));
        fill(CAPACITY.regions(), || node.allocate(pd, 1));
    }
}
