//! The driver at work on the model.

use std::time::Duration;

use bareverbs::{
    AckTimeout, AddressVector, Arena, Arm, ConnectParams, Cq, Device, Instant, Mtu, Opcode, Port,
    Psn, Qp, QpAttr, QpConfig, QpState, Request, Result, Srq, SrqAttr, Status,
};
use bareverbs_mlx5::ConnectX;
use bareverbs_shim::sim::Fabric;

use super::bench::{Bench, Card, Ledger};
use crate::guarded::Guarded;
use crate::input::Input;
use crate::meddler::{ADDRESSES, CAPACITY, QUEUES};
use crate::pool::{Pool, ROOM};
use crate::support::{Side, ms};

type Driver = Device<ConnectX<Card, Ledger, Card>>;

/// The driver with a QP, and a software adapter at the other end of that.
pub(super) struct Rig<'a> {
    fabric: &'a Fabric,
    pub(super) card: &'a Card,
    peer: &'a mut Side,
    pub(super) driver: Driver,
    cq: Cq,
    pub(super) queues: (Qp, Option<Srq>),
    pool: Pool,
    /// It is the last field, so it is dropped last.
    memory: Guarded,
}

impl<'a> Rig<'a> {
    pub(super) fn open(bench: &'a Bench, peer: &'a mut Side, has_srq: bool) -> Result<Self> {
        let Bench { fabric, card, dma } = bench;
        let mut memory = Guarded::new();
        let config =
            bareverbs_mlx5::Config::new(CAPACITY).with_firmware_bytes(1 << 20).with_timeout(ms(20));
        let (hca, delay, ip) = (card.clone(), card.clone(), card.with_link(|link| link.ip()));
        let mut driver =
            bareverbs_mlx5::open(hca, dma.clone(), delay, ip, [1; 16], &config, Arena::heap())?;
        let (pd, cq) = (driver.create_pd()?, driver.create_cq(63)?);
        let srq = has_srq.then(|| driver.create_srq(pd, &SrqAttr::new(8))).transpose()?;
        let config = QpConfig::rc(pd, cq, QUEUES);
        let qp = driver.create_qp(&srq.map_or(config, |srq| config.with_srq(srq)))?;
        // SAFETY: `memory` is declared first here, and last in the rig.
        let pool = unsafe { Pool::new(&mut driver, pd, &mut memory) }?;
        let mut rig = Self { fabric, card, peer, driver, cq, queues: (qp, srq), pool, memory };
        rig.connect()?;
        Ok(rig)
    }

    fn connect(&mut self) -> Result<()> {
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

    pub(super) fn run_for(&mut self, span: Duration) {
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

    pub(super) fn reap(&mut self, input: &mut Input<'_>) {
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
    pub(super) fn act(&mut self, input: &mut Input<'_>) {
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
    pub(super) fn close(mut self, input: &mut Input<'_>) -> Result<()> {
        self.reap(input);
        self.memory.assert_intact();
        self.driver.destroy_qp(self.queues.0)?;
        self.reap(input);
        if let Some(srq) = self.queues.1 {
            self.driver.destroy_srq(srq)?.for_each(|done| _ = self.pool.finish(done));
        }
        self.pool.assert_all_finished();
        self.memory.assert_intact();
        Ok(())
    }

    #[track_caller]
    pub(super) fn assert_works(&mut self) {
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
