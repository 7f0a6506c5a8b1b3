//! The ConnectX driver's view of CQEs and EQEs, on a model of the card that lies in them.
//!
//! Whatever the card says, no call hangs, each request completes once and within its buffer, and the
//! card works when it is opened again. If all that it adds is entries about nothing, each of those is
//! counted and the driver carries on.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use bareverbs::{
    AckTimeout, AddressVector, Arena, Arm, ConnectParams, Cq, Device, Instant, Mtu, Opcode, Port,
    Psn, Qp, QpAttr, QpConfig, QpState, Request, Srq, SrqAttr, Status,
};
use bareverbs_connectx_model::{Iommu, Model, Options};
use bareverbs_mlx5::ConnectX;
use bareverbs_shim::sim::{Fabric, SimLink};

use crate::Target;
use crate::guarded::Guarded;
use crate::input::Input;
use crate::meddler::{ADDRESSES, CAPACITY, QUEUES};
use crate::mutate::mutate;
use crate::packet::u24;
use crate::pool::{Pool, ROOM};
use crate::support::{Side, ms};

pub(super) const TARGET: Target = Target {
    name: "connectx",
    milestones: &[
        "sent",
        "received",
        "failed",
        "event",
        "stray",
        "strays counted",
        "driver gave up",
    ],
    run,
};

const PAGE_REQUEST: u8 = 0x0b;

type Card = Model<SimLink>;
type Driver = Device<ConnectX<Card, Iommu<SimLink>, Card>>;

/// The driver with a QP, and a software adapter at the other end of that.
struct Rig<'a> {
    fabric: &'a Fabric,
    card: &'a Card,
    peer: &'a mut Side,
    driver: Driver,
    cq: Cq,
    queues: (Qp, Option<Srq>),
    pool: Pool,
    /// It is the last field, so it is dropped last.
    memory: Guarded,
}

impl<'a> Rig<'a> {
    fn open(fabric: &'a Fabric, card: &'a Card, peer: &'a mut Side, has_srq: bool) -> Self {
        let mut memory = Guarded::new();
        let config =
            bareverbs_mlx5::Config::new(CAPACITY).with_firmware_bytes(1 << 20).with_timeout(ms(20));
        let (hca, delay, ip) = (card.clone(), card.clone(), card.with_link(|link| link.ip()));
        let mut driver =
            bareverbs_mlx5::open(hca, card.dma(), delay, ip, [1; 16], &config, Arena::heap())
                .unwrap();
        let (pd, cq) = (driver.create_pd().unwrap(), driver.create_cq(63).unwrap());
        let srq = has_srq.then(|| driver.create_srq(pd, &SrqAttr::new(8)).unwrap());
        let config = QpConfig::rc(pd, cq, QUEUES);
        let qp = driver.create_qp(&srq.map_or(config, |srq| config.with_srq(srq))).unwrap();
        // SAFETY: `memory` is declared first here, and last in the rig.
        let pool = unsafe { Pool::new(&mut driver, pd, &mut memory) };
        let mut rig = Self { fabric, card, peer, driver, cq, queues: (qp, srq), pool, memory };
        rig.connect().unwrap();
        rig
    }

    fn connect(&mut self) -> bareverbs::Result<()> {
        let Self { peer, driver, queues: (qp, _), .. } = self;
        let (ip, psn) = (ADDRESSES[0].into(), Psn::new(5));
        let start = [QpAttr::to(QpState::Reset), QpAttr::init(Port::FIRST)];
        let rts = QpAttr::ready_to_send(psn)
            .with_ack_timeout(AckTimeout::new(8))
            .with_retry_count(2)
            .with_rnr_retry(1);
        let theirs = peer.towards(ip, driver.qpn(*qp)?, Mtu::B1024, psn.get());
        start.iter().chain(&[theirs, rts]).for_each(|change| peer.modify(change));
        peer.completions();
        let path = AddressVector::new(Port::FIRST, ip.into(), peer.ip.into());
        let ours = QpAttr::ready_to_receive(path, Mtu::B1024, peer.qpn(peer.qp)?, psn);
        start.iter().chain(&[ours, rts]).try_for_each(|change| driver.modify_qp(*qp, change))
    }

    fn run_for(&mut self, span: Duration) {
        let end = self.fabric.now().after(span);
        for _ in 0..10_000 {
            let now = self.fabric.now();
            let due = [
                self.card.poll(now),
                self.driver.poll(now),
                self.peer.poll(now),
                self.card.poll(now),
            ];
            if now == end {
                return;
            }
            self.fabric.advance(due.into_iter().flatten().fold(end, Instant::min));
        }
        panic!("something keeps asking to be polled");
    }

    fn send(&mut self, len: usize) {
        if self.peer.completions().len() < 8 {
            let room = self.peer.blank(ROOM);
            _ = self.peer.node.post_recv(self.peer.qp, room, 0);
        }
        self.pool.send(&mut self.driver, self.queues.0, len, Request::send);
    }

    fn receive(&mut self, len: usize) {
        self.pool.receive(&mut self.driver, self.queues, len);
        _ = self.peer.node.post_send(self.peer.qp, Request::send(()).with_immediate(1));
    }

    fn reap(&mut self, input: &mut Input<'_>) {
        for outcome in self.pool.reap(&mut self.driver, self.cq) {
            input.reach(match outcome {
                (Opcode::Send, Status::Success) => "sent",
                (_, Status::Success) => "received",
                _ => "failed",
            });
        }
        while let Some(event) = self.driver.next_event() {
            self.driver.ack_event(event);
            input.reach("event");
        }
    }

    /// Does something that has the card write entries, or the driver read them.
    fn act(&mut self, input: &mut Input<'_>) {
        match input.below(16) {
            0..3 => self.send(input.pick(&[8, 0, ROOM])),
            3..6 => self.receive(input.pick(&[8, 0, ROOM])),
            6 | 7 => self.reap(input),
            8 => _ = self.driver.arm_cq(self.cq, input.pick(&[Arm::Next, Arm::Solicited])),
            9 => _ = self.driver.prepare_sleep(),
            10 => {
                // It comes to QP 1.
                let asked =
                    self.peer.lookup((ADDRESSES[0], 9), &ConnectParams::new().with_cm_retries(0));
                self.run_for(Duration::from_micros(50));
                asked.into_iter().for_each(|it| self.peer.destroy_endpoint(it).unwrap());
            }
            11 => match input.below(3) {
                0 => self.card.want_pages(input.pick(&[20, -20, 300, -300])),
                1 => _ = self.driver.modify_qp(self.queues.0, &QpAttr::to(QpState::Error)),
                _ => _ = self.queues.1.map(|srq| self.driver.arm_srq(srq, 2)),
            },
            12 => _ = self.connect(),
            _ => self.run_for(input.span(12)),
        }
    }

    /// Destroys the queues, which must give every request back.
    fn close(mut self, input: &mut Input<'_>) {
        self.reap(input);
        self.driver.destroy_qp(self.queues.0).unwrap();
        self.reap(input);
        for done in self.queues.1.into_iter().flat_map(|srq| self.driver.destroy_srq(srq).unwrap())
        {
            self.pool.finish(done);
        }
        self.pool.assert_all_finished();
        self.memory.assert_intact();
    }

    #[track_caller]
    fn assert_works(&mut self) {
        self.connect().unwrap();
        self.pool.reap(&mut self.driver, self.cq);
        self.send(8);
        self.receive(8);
        self.run_for(ms(10));
        let mut outcomes = self.pool.reap(&mut self.driver, self.cq);
        outcomes.sort_by_key(|&(opcode, _)| opcode == Opcode::Recv);
        assert_eq!(outcomes, [Opcode::Send, Opcode::Recv].map(|it| (it, Status::Success)));
    }
}

/// Has the card lose, repeat or damage the next entry of a kind.
fn lie(card: &Card, input: &mut Input<'_>) {
    let (is_cqe, how, choices) = (input.one_in(2), input.below(8), input.bytes(15).to_vec());
    let forge = move |entry: [u8; 64]| {
        let areas = if is_cqe { [24..48, 52..64, 60..64] } else { [0..4, 32..40, 52..64] };
        let mut damaged = entry;
        mutate(&mut damaged, &areas, &[], &mut Input::new(&choices));
        match how {
            0..4 => vec![damaged],
            // With two requests for pages open, the model would undo each answer for ever.
            4..7 if !is_cqe && entry[1] == PAGE_REQUEST => vec![damaged],
            4 => vec![entry, damaged],
            5 => vec![damaged, entry],
            6 => vec![entry; [2, 2, 3, 300][choices.len() % 4]],
            _ => vec![],
        }
    };
    if is_cqe { card.forge_next_cqe(forge) } else { card.forge_next_eqe(forge) }
}

/// Has the card put an entry about nothing before its next of a kind, and counts it in `added`.
fn add_stray(rig: &Rig<'_>, added: &Arc<AtomicU64>, input: &mut Input<'_>) {
    let (is_cqe, qpn, added) =
        (input.one_in(2), rig.driver.qpn(rig.queues.0).unwrap(), added.clone());
    let forge = move |entry: [u8; 64]| {
        // A stray on one of the driver's own queues fails the device.
        if is_cqe && u24(&entry[57..]) != qpn.get() {
            return vec![entry];
        }
        added.fetch_add(1, Relaxed);
        let mut stray = entry;
        // That is the top of the QP's number, or the type of the event.
        stray[if is_cqe { 57 } else { 1 }] ^= 0x80;
        vec![stray, entry]
    };
    if is_cqe { rig.card.forge_next_cqe(forge) } else { rig.card.forge_next_eqe(forge) }
}

fn run(input: &mut Input<'_>) {
    let fabric = Fabric::new(1);
    let card = Model::new(fabric.link(1500), Options::default());
    let config = bareverbs_roce::Config::new(CAPACITY);
    let mut peer = Side::sized(fabric.node_with(&config, 1500).unwrap(), 64, QUEUES);
    let (is_gentle, added) = (input.one_in(4), Arc::new(AtomicU64::new(0)));
    let mut rig = Rig::open(&fabric, &card, &mut peer, input.one_in(3));
    rig.assert_works();
    while !input.is_empty() {
        match (input.one_in(6), is_gentle) {
            (true, true) => add_stray(&rig, &added, input),
            (true, false) if input.one_in(8) => card.fail_next_wqe(input.pick(&[1, 2, 4, 0x13])),
            (true, false) => lie(&card, input),
            (false, _) => rig.act(input),
        }
    }

    rig.run_for(ms(10));
    rig.reap(input);
    let (strays, failure) =
        (rig.driver.view().counters().stray_reports, rig.driver.view().failure());
    input.reach_if(strays > 0, "stray");
    input.reach_if(failure.is_some(), "driver gave up");
    if is_gentle {
        assert_eq!((strays, failure, card.violations()), (added.load(Relaxed), None, vec![]));
        input.reach_if(strays > 0, "strays counted");
    }
    rig.close(input);
    card.cancel_faults();
    card.reset();
    Rig::open(&fabric, &card, &mut peer, false).assert_works();
}
