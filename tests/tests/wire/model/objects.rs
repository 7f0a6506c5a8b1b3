//! Creating, changing and destroying objects.

use bareverbs::{
    Access, EventKind, QpAttr, QpConfig, QpSizes, QpState, QpType, Refused, RegionChange, Segment,
    SrqAttr, Status, WindowType,
};

use super::Dice;
use super::node::{CAPACITY, GROUP, Model, length};

fn sizes(dice: &mut Dice) -> QpSizes {
    let (send, recv) = (dice.of(&[0, 2, 8, 8, 8, 8, 9]), dice.of(&[0, 2, 8, 8, 8, 8]));
    QpSizes::new(send, recv).with_segments(dice.of(&[1, 2, 2])).with_max_inline(16)
}

impl Model {
    pub(super) fn create(&mut self, dice: &mut Dice) -> Option<()> {
        let Some(pd) = self.pds.pick(dice).filter(|_| !dice.one_in(100)) else {
            self.pds.created(self.node.create_pd(), true, ());
            return None;
        };
        let has_pd = self.pds.has(pd);
        match dice.below(12) {
            0 => {
                let depth = dice.of(&[0, 3, 32, 32, 32, 33]);
                self.cqs.created(self.node.create_cq(depth), (1..=32).contains(&depth), ());
            }
            1 => {
                let attr = SrqAttr::new(dice.up_to(9)).with_segments(2).with_limit(dice.up_to(2));
                let is_valid =
                    has_pd && (1..=8).contains(&attr.depth()) && attr.limit() <= attr.depth();
                self.srqs.created(self.node.create_srq(pd, &attr), is_valid, pd);
            }
            2 => {
                let peer = dice.of(&[
                    [198, 18, 0, 1],
                    [198, 18, 0, 2],
                    [198, 18, 0, 9],
                    [239, 0, 0, 1],
                    [0; 4],
                ]);
                let outcome = self.node.create_ah(pd, &self.path_to(peer.into()));
                self.ahs.created(outcome, has_pd && peer != [0; 4], pd);
            }
            3 => {
                let outcome =
                    self.node.create_window(pd, dice.of(&[WindowType::One, WindowType::Two]));
                self.windows.created(outcome, has_pd, pd);
            }
            4..=6 => self.create_qp(pd, dice),
            _ => {
                let unused = (8..).step_by(97).filter(|len| !self.regions.contains_key(len));
                let len = dice.any(unused.take(8)).unwrap();
                let outcome = self.node.register(pd, vec![0; len]).map_err(Refused::discard);
                assert_eq!(
                    outcome.is_ok(),
                    has_pd && self.regions.len() < CAPACITY.regions() as usize
                );
                if let Ok(buffer) = outcome {
                    self.regions.insert(len, pd);
                    self.idle.push(buffer.into());
                }
            }
        }
        Some(())
    }

    fn create_qp(&mut self, pd: bareverbs::Pd, dice: &mut Dice) {
        let (Some(send_cq), Some(recv_cq)) = (self.cqs.pick(dice), self.cqs.pick(dice)) else {
            return;
        };
        let qp_type =
            dice.of(&[QpType::Rc, QpType::Rc, QpType::Rc, QpType::Uc, QpType::Ud, QpType::Rd]);
        let config = QpConfig::new(qp_type, pd, send_cq, sizes(dice)).with_recv_cq(recv_cq);
        let srq = self.srqs.pick(dice).filter(|_| dice.one_in(3));
        let config = srq.map_or(config, |srq| config.with_srq(srq));
        let outcome = self.node.create_qp(&config);
        // Whether a CQ has room for an SRQ depends on what has completed, which the model leaves open.
        let lacks_room =
            srq.is_some() && outcome.is_err_and(|error| error.subject().contains("no room"));
        let is_valid = self.pds.has(pd)
            && [send_cq, recv_cq].into_iter().all(|cq| self.cqs.has(cq))
            && srq.is_none_or(|srq| self.srqs.has(srq))
            && qp_type != QpType::Rd
            && config.sizes().send_depth() <= CAPACITY.queue_depth();
        self.qps.created(outcome, is_valid && !lacks_room, config);
    }

    fn has_unacked(&self, is_its: impl Fn(EventKind) -> bool) -> bool {
        self.unacked.iter().any(|event| is_its(event.kind()))
    }

    pub(super) fn destroy(&mut self, dice: &mut Dice) -> Option<()> {
        let mut configs = self.qps.live.values();
        match dice.below(8) {
            0 => {
                let pd = self.pds.pick(dice)?;
                let others = self.srqs.live.values().chain(self.ahs.live.values());
                let mut others =
                    others.chain(self.windows.live.values()).chain(self.regions.values());
                let is_busy = configs.any(|qp| qp.pd() == pd) || others.any(|&its| its == pd);
                self.pds.destroyed(pd, self.node.destroy_pd(pd), is_busy);
            }
            1 => {
                let cq = self.cqs.pick(dice)?;
                let is_used = configs.any(|qp| [qp.send_cq(), qp.recv_cq()].contains(&cq));
                let is_busy = is_used || self.node.peek_cq(cq).is_ok_and(|unread| unread > 0);
                self.cqs.destroyed(cq, self.node.destroy_cq(cq), is_busy);
            }
            2 => {
                let srq = self.srqs.pick(dice)?;
                let is_busy = configs.any(|qp| qp.srq() == Some(srq))
                    || self.has_unacked(|kind| kind.srq() == Some(srq));
                let outcome =
                    self.node.destroy_srq(srq).map(|left| left.for_each(|done| self.settle(done)));
                self.srqs.destroyed(srq, outcome, is_busy);
            }
            3 => {
                let ah = self.ahs.pick(dice)?;
                self.ahs.destroyed(ah, self.node.destroy_ah(ah), false);
            }
            4 => {
                let window = self.windows.pick(dice)?;
                self.windows.destroyed(window, self.node.destroy_window(window), false);
            }
            5 => {
                let token = self.idle.swap_remove(dice.any(0..self.idle.len())?);
                let (len, may_be_bound) = (length(&token), matches!(token, Segment::Exposed(_)));
                match self.node.deregister(token) {
                    Ok(memory) => assert_eq!(
                        (memory?.len(), self.regions.remove(&len).is_some()),
                        (len, true)
                    ),
                    Err(refused) => {
                        assert!(may_be_bound && refused.error().status() == Status::Busy);
                        self.idle.push(refused.into_inner());
                    }
                }
            }
            _ => {
                let qp = self.qps.pick(dice)?;
                let is_busy =
                    self.attached.contains(&qp) || self.has_unacked(|kind| kind.qp() == Some(qp));
                self.qps.destroyed(qp, self.node.destroy_qp(qp), is_busy);
            }
        }
        Some(())
    }

    pub(super) fn change(&mut self, dice: &mut Dice) -> Option<()> {
        use QpState::{Error, Init, Reset, Rts, Sqd, Sqe};
        let qp = self.qps.pick(dice)?;
        let before = self.node.query_qp(qp);
        let outcome = match dice.below(9) {
            0 => self.node.resize_cq(self.cqs.pick(dice)?, dice.up_to(33)),
            1 => self.node.resize_srq(self.srqs.pick(dice)?, dice.up_to(9)),
            2 => self.node.arm_srq(self.srqs.pick(dice)?, dice.up_to(9)),
            3 => self.node.modify_qp(qp, &QpAttr::ZERO.with_sizes(sizes(dice))),
            4 => self.node.modify_qp(qp, &QpAttr::to(Sqd).with_notify_drained(true)),
            5 => self
                .node
                .attach_multicast(qp, GROUP.0, GROUP.1)
                .map(|()| _ = self.attached.insert(qp)),
            6 => {
                let outcome = self.node.detach_multicast(qp, GROUP.0, GROUP.1);
                assert_eq!(outcome.is_ok(), self.attached.remove(&qp));
                outcome
            }
            _ => {
                self.node.modify_qp(qp, &QpAttr::to(dice.of(&[Reset, Init, Rts, Rts, Sqe, Error])))
            }
        };
        assert!(outcome.is_ok() || self.node.query_qp(qp) == before, "{outcome:?} changed a QP");
        Some(())
    }

    /// Turns a token into another kind, or registers its region anew.
    pub(super) fn change_memory(&mut self, dice: &mut Dice) -> Option<()> {
        fn either<T: Into<Segment>, R: Into<Segment>>(outcome: Result<T, Refused<R>>) -> Segment {
            outcome.map_or_else(|refused| refused.into_inner().into(), Into::into)
        }
        let (pd, node) = (self.pds.pick(dice)?, &mut self.node);
        let token = match self.idle.swap_remove(dice.any(0..self.idle.len())?) {
            mut token if dice.one_in(8) => {
                if node.reregister(&mut token, &RegionChange::new().with_pd(pd)).is_ok() {
                    self.regions.insert(length(&token), pd);
                }
                token
            }
            Segment::Buffer(buffer) if dice.one_in(4) => either(node.publish(buffer)),
            Segment::Buffer(buffer) => either(
                node.expose(buffer, dice.of(&[Access::all(), Access::all(), Access::empty()])),
            ),
            Segment::Frozen(frozen) => either(node.thaw(frozen)),
            Segment::Exposed(exposed) => either(node.revoke(exposed)),
            token => token,
        };
        if let Segment::Exposed(exposed) = &token {
            self.targets.push(exposed.remote());
        }
        self.idle.push(token);
        Some(())
    }
}
