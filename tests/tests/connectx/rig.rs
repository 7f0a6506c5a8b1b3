//! A card and a software adapter on one fabric.

use std::net::IpAddr;
use std::ops::{Deref, DerefMut};
use std::time::Duration;

use bareverbs::{
    AddressVector, Arena, Buffer, Completion, Cq, Device, EventKind, Inline, Mtu, Pd, Port,
    Provider, Psn, Qkey, Qp, QpAttr, QpConfig, QpSizes, QpType, Qpn, Request, Status,
};
use bareverbs_connectx_model::{Iommu, Options, Usage};
use bareverbs_mlx5::{Config, ConnectX};
use bareverbs_roce::Adapter;
use bareverbs_shim::sim::SimLink;
use bareverbs_tests::cards::{self, Bench, CONFIG, Card, Registers};
use bareverbs_tests::conformance::Clock;

pub(crate) const SIZES: QpSizes = QpSizes::new(16, 16).with_max_inline(200);
pub(crate) const QKEY: Qkey = Qkey::new(7);

const PATIENCE: Duration = Duration::from_secs(30);

/// A device with a PD, a CQ and an RC QP.
pub(crate) struct Side<P: Provider> {
    pub(crate) device: Device<P>,
    pub(crate) ip: IpAddr,
    pub(crate) pd: Pd,
    pub(crate) cq: Cq,
    pub(crate) qp: Qp,
}

impl<P: Provider> Side<P> {
    fn new(mut device: Device<P>, ip: IpAddr) -> Self {
        let (pd, cq) = (device.create_pd().unwrap(), device.create_cq(64).unwrap());
        let qp = device.create_qp(&QpConfig::rc(pd, cq, SIZES)).unwrap();
        Self { device, ip, pd, cq, qp }
    }

    pub(crate) fn path_to(&self, peer: IpAddr) -> AddressVector {
        AddressVector::new(Port::FIRST, self.ip.into(), peer.into())
    }

    /// Takes its RC QP to `Rts`.
    pub(crate) fn aim(&mut self, peer: IpAddr, qpn: Qpn) {
        let rtr = QpAttr::ready_to_receive(self.path_to(peer), Mtu::B1024, qpn, Psn::new(5));
        for change in [QpAttr::init(Port::FIRST), rtr, QpAttr::ready_to_send(Psn::new(5))] {
            self.device.modify_qp(self.qp, &change).unwrap();
        }
    }

    /// Puts a UD QP that is ready in the place of its own.
    pub(crate) fn switch_to_datagrams(&mut self) {
        self.device.destroy_qp(self.qp).unwrap();
        self.qp =
            self.device.create_qp(&QpConfig::new(QpType::Ud, self.pd, self.cq, SIZES)).unwrap();
        self.device.start_qp(self.qp, Port::FIRST, QKEY).unwrap();
    }

    pub(crate) fn buffer(&mut self, len: usize) -> Buffer {
        self.device.allocate(self.pd, len).unwrap()
    }

    pub(crate) fn await_message(&mut self, len: usize) {
        let room = self.buffer(len);
        self.device.post_recv(self.qp, room, 0).unwrap();
    }

    pub(crate) fn say(&mut self, bytes: &[u8]) {
        self.device.post_send(self.qp, Request::send(Inline(bytes))).unwrap();
    }

    pub(crate) fn take(&mut self) -> Option<Completion> {
        self.device.poll_cq(self.cq).unwrap()
    }

    pub(crate) fn event(&mut self) -> Option<EventKind> {
        let event = self.device.next_event()?;
        let kind = event.kind();
        self.device.ack_event(event);
        Some(kind)
    }
}

impl<P: Provider> Deref for Side<P> {
    type Target = Device<P>;

    fn deref(&self) -> &Device<P> {
        &self.device
    }
}

impl<P: Provider> DerefMut for Side<P> {
    fn deref_mut(&mut self) -> &mut Device<P> {
        &mut self.device
    }
}

pub(crate) struct Rig {
    pub(crate) bench: Bench,
    pub(crate) card: Card,
    pub(crate) ours: Side<ConnectX<Registers, Iommu<SimLink>, Card>>,
    pub(crate) peer: Side<Adapter<SimLink>>,
}

impl Rig {
    pub(crate) fn new() -> Self {
        Self::with(&CONFIG, Options::default())
    }

    pub(crate) fn with(config: &Config, options: Options) -> Self {
        let bench = Bench::new(1);
        let card = bench.card(options);
        let ours =
            Side::new(cards::open(&card, config, Arena::heap()).unwrap(), cards::address(&card));
        let software = bareverbs_roce::Config::new(*CONFIG.capacity()).with_addresses(2);
        let mut node = bench.fabric.node_with(&software, 4200).unwrap();
        let ip = node.view().link().ip();
        let mut rig = Self { bench, card, ours, peer: Side::new(node, ip) };
        rig.run_for(Duration::from_millis(1));
        while rig.ours.event().is_some() {}
        rig
    }

    pub(crate) fn connected() -> Self {
        let mut rig = Self::new();
        rig.connect();
        rig.exchange();
        rig
    }

    pub(crate) fn connect(&mut self) {
        let Self { ours, peer, .. } = self;
        ours.aim(peer.ip, peer.qpn(peer.qp).unwrap());
        peer.aim(ours.ip, ours.qpn(ours.qp).unwrap());
    }

    /// Starts the peer again with another MAC address, of which it tells nobody.
    pub(crate) fn move_peer(&mut self) {
        let (link, config) =
            (self.bench.fabric.link(4200), bareverbs_roce::Config::new(*CONFIG.capacity()));
        let node = bareverbs_roce::open(link, self.peer.ip, [1; 16], &config, Arena::heap());
        self.peer = Side::new(node.unwrap(), self.peer.ip);
    }

    /// Checks that a message gets through each way.
    #[track_caller]
    pub(crate) fn exchange(&mut self) {
        self.peer.await_message(8);
        self.ours.say(b"there");
        assert_eq!(message(self.until(|rig| rig.peer.take())), b"there");
        assert_eq!(self.next().status(), Status::Success);
        self.ours.await_message(8);
        self.peer.say(b"back");
        assert_eq!(message(self.next()), b"back");
        assert_eq!(self.until(|rig| rig.peer.take()).status(), Status::Success);
    }

    /// The next completion on the card.
    #[track_caller]
    pub(crate) fn next(&mut self) -> Completion {
        self.until(|rig| rig.ours.take())
    }

    #[track_caller]
    pub(crate) fn until<T>(&mut self, check: impl FnMut(&mut Self) -> Option<T>) -> T {
        self.within(PATIENCE, check).expect("it did not happen")
    }

    pub(crate) fn run_for(&mut self, span: Duration) {
        self.within(span, |_| None::<()>);
    }

    fn within<T>(
        &mut self,
        span: Duration,
        mut check: impl FnMut(&mut Self) -> Option<T>,
    ) -> Option<T> {
        let end = self.bench.now().after(span);
        loop {
            let now = self.bench.now();
            let due = [self.ours.poll(now), self.peer.poll(now)].into_iter().flatten().min();
            let found = check(self);
            if found.is_some() || now >= end {
                return found;
            }
            self.bench.sleep_until(due.map_or(end, |due| due.min(end)));
        }
    }

    /// Drops the driver, which must leave nothing behind.
    #[track_caller]
    pub(crate) fn close(self) {
        drop(self.ours);
        assert_clean(&self.card);
    }
}

#[track_caller]
pub(crate) fn assert_clean(card: &Card) {
    let summary = card.summary();
    assert_eq!(card.violations(), []);
    assert_eq!((summary.is_enabled, summary.objects_at_teardown, summary.pages), (false, 0, 0));
    assert_eq!(card.dma().usage(), Usage::default());
}

/// What a receive that succeeded has got.
#[track_caller]
pub(crate) fn message(mut received: Completion) -> Vec<u8> {
    received.result().unwrap();
    received.take_buffer().unwrap()[..received.byte_len()].to_vec()
}

pub(crate) fn pattern(len: usize) -> Vec<u8> {
    (0..len).map(|at| (at + at / 251).to_le_bytes()[0]).collect()
}
