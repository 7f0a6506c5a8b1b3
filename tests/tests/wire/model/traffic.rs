//! Connecting QPs, posting to them, and taking what comes back.

use bareverbs::{
    Access, AckTimeout, Buffer, Destination, Inline, Mtu, Port, Psn, Qp, QpAttr, QpState, QpType,
    Refused, RemoteAddr, Request, Rkey, Segment, Status,
};

use super::node::{Model, length};
use super::{Dice, Tally};
use crate::support::QKEY;

/// What a refusal hands back, or nothing.
fn returned<T: Into<Segment>>(outcome: Result<(), Refused<Vec<T>>>) -> Option<Vec<Segment>> {
    Some(outcome.err()?.into_inner().into_iter().map(Into::into).collect())
}

impl Model {
    /// Starts a QP afresh, with one of the other node's as its peer if it needs one.
    pub(super) fn connect(&mut self, other: &mut Self, dice: &mut Dice) -> Option<()> {
        let is_down = |model: &Self, qp| model.node.query_qp(qp).unwrap().state() != QpState::Rts;
        let (&qp, config) = dice.any(self.qps.live.iter().filter(|(qp, _)| is_down(self, **qp)))?;
        let qp_type = config.qp_type();
        if qp_type == QpType::Ud {
            self.node.modify_qp(qp, &QpAttr::to(QpState::Reset)).unwrap();
            self.node.start_qp(qp, Port::FIRST, QKEY).unwrap();
            return Some(());
        }
        let (&peer, _) =
            dice.any(other.qps.live.iter().filter(|(_, its)| its.qp_type() == qp_type))?;
        self.start(qp, qp_type, (other, peer));
        other.start(peer, qp_type, (self, qp));
        Some(())
    }

    fn start(&mut self, qp: Qp, qp_type: QpType, (other, peer): (&Self, Qp)) {
        let (qpn, psn) = (other.node.qpn(peer).unwrap(), Psn::new(0xff_fff0));
        let rtr = QpAttr::ready_to_receive(self.path_to(other.ip), Mtu::B256, qpn, psn);
        let rts = QpAttr::ready_to_send(psn).with_ack_timeout(AckTimeout::new(12));
        for change in [QpAttr::to(QpState::Reset), QpAttr::init(Port::FIRST), rtr, rts] {
            self.node.modify_qp(qp, &change.only_for(qp_type)).unwrap();
        }
    }

    /// Up to `most` idle tokens that `kind` takes.
    fn tokens<T>(
        &mut self,
        dice: &mut Dice,
        most: usize,
        kind: fn(Segment) -> Result<T, Segment>,
    ) -> (Vec<T>, Vec<usize>) {
        let (mut tokens, mut lengths) = (Vec::new(), Vec::new());
        for _ in 0..most {
            let Some(index) = dice.any(0..self.idle.len()) else { break };
            let token = self.idle.swap_remove(index);
            let len = length(&token);
            match kind(token) {
                Ok(token) => {
                    tokens.push(token);
                    lengths.push(len);
                }
                Err(other) => self.idle.push(other),
            }
        }
        (tokens, lengths)
    }

    fn buffers(&mut self, dice: &mut Dice, most: usize) -> (Vec<Buffer>, Vec<usize>) {
        self.tokens(dice, most, |token| match token {
            Segment::Buffer(mut buffer) => {
                buffer.reset_range();
                Ok(buffer)
            }
            other => Err(other),
        })
    }

    /// Notes the request with the latest context, or checks that its refusal gave all back.
    fn posted(&mut self, lengths: Vec<usize>, returned: Option<Vec<Segment>>) {
        match returned {
            None => assert!(self.outstanding.insert(self.serial, lengths).is_none()),
            Some(tokens) => {
                assert_eq!(tokens.iter().map(length).collect::<Vec<_>>(), lengths);
                self.idle.extend(tokens);
            }
        }
    }

    pub(super) fn post_recv(&mut self, dice: &mut Dice) -> Option<()> {
        let (qp, srq) = (self.qps.pick(dice)?, self.srqs.pick(dice).filter(|_| dice.one_in(3)));
        let most = dice.of(&[0, 1, 1, 2, 2, 3]);
        let (into, lengths) = self.buffers(dice, most);
        self.serial += 1;
        let outcome = match srq {
            Some(srq) => self.node.post_srq(srq, into, self.serial),
            None => self.node.post_recv(qp, into, self.serial),
        };
        self.posted(lengths, returned(outcome));
        Some(())
    }

    pub(super) fn post_send(&mut self, other: &Self, dice: &mut Dice) -> Option<()> {
        let qp = self.qps.pick(dice)?;
        let recent = |model: &Self, dice: &mut Dice| {
            let nowhere = RemoteAddr::new(8, Rkey::new(8));
            dice.any(model.targets.iter().rev().take(2).copied()).unwrap_or(nowhere)
        };
        let (there, here) = (recent(other, dice), recent(self, dice));
        self.serial += 1;
        let (context, most) = (self.serial, dice.of(&[0, 1, 1, 2, 3]));
        let is_ud = self.qps.live.get(&qp).is_some_and(|config| config.qp_type() == QpType::Ud);
        let choice = if is_ud && !dice.one_in(8) { 0 } else { dice.below(16) };
        let to =
            self.ahs.pick(dice).zip(other.qps.pick(dice).and_then(|qp| other.node.qpn(qp).ok()));
        match choice {
            0..=7 => {
                let (from, lengths) = self.tokens(dice, most, Ok);
                let request = match (choice, to) {
                    (0, Some((ah, qpn))) => Request::send_to(from, Destination::new(ah, qpn, QKEY)),
                    (1, _) => Request::write(from, there),
                    (2, _) => Request::write(from, there).with_immediate(1),
                    (3, _) => Request::send_invalidate(from, there.rkey()),
                    _ => Request::send(from),
                };
                let request = request.with_context(context);
                let outcome = if self.qps.has(qp) && dice.one_in(2) {
                    self.node.batch(qp).unwrap().post_send(request)
                } else {
                    self.node.post_send(qp, request)
                };
                self.posted(lengths, returned(outcome));
            }
            8 | 9 => {
                let (mut into, lengths) = self.buffers(dice, most);
                into.iter_mut().for_each(|buffer| buffer.set_range(..8).unwrap());
                let request = if choice == 8 {
                    Request::read(into, there)
                } else {
                    Request::fetch_add(into, there, 1)
                };
                let outcome = self.node.post_send(qp, request.with_context(context).fenced());
                self.posted(lengths, returned(outcome));
            }
            10 | 11 => {
                let request = if choice == 10 {
                    Request::atomic_write(there, 1)
                } else {
                    Request::invalidate(here.rkey())
                };
                let outcome = self.node.post_send(qp, request.with_context(context));
                self.posted(Vec::new(), outcome.err().map(|_| Vec::new()));
            }
            12 => {
                let request = Request::send(Inline(&[7; 20][..dice.below(20)]));
                let outcome = self.node.post_send(qp, request.with_context(context));
                self.posted(Vec::new(), outcome.err().map(|_| Vec::new()));
            }
            _ => self.bind(qp, dice)?,
        }
        Some(())
    }

    fn bind(&mut self, qp: Qp, dice: &mut Dice) -> Option<()> {
        let window = self.windows.pick(dice)?;
        let index = self.idle.iter().position(|token| matches!(token, Segment::Exposed(_)))?;
        let Segment::Exposed(memory) = self.idle.swap_remove(index) else { unreachable!() };
        let lengths = vec![memory.capacity()];
        let outcome = self.node.bind_window(qp, window, memory, Access::REMOTE, self.serial);
        let outcome = outcome.map(|at| self.targets.push(at));
        self.posted(lengths, outcome.err().map(|refused| vec![refused.into_inner().into()]));
        Some(())
    }

    /// Takes some completions, and reads or acknowledges an event.
    pub(super) fn take(&mut self, dice: &mut Dice, tally: &mut Tally) -> Option<()> {
        let mut count =
            |name: &str| *tally.entry(name.split('(').next().unwrap().into()).or_default() += 1;
        if let Some(event) = self.node.next_event() {
            count(&format!("{:?}", event.kind()));
            self.unacked.push(event);
        } else if let Some(event) = self.unacked.pop() {
            self.node.ack_event(event);
        }
        let cq = self.cqs.pick(dice)?;
        for _ in 0..dice.below(12) {
            let polled = self.node.poll_cq(cq);
            assert_eq!(polled.is_ok(), self.cqs.has(cq));
            let done = polled.ok()??;
            let has_srq =
                self.qps.live.get(&done.qp()).is_some_and(|config| config.srq().is_some());
            let features = [
                (done.sender().is_some(), "datagram"),
                (done.invalidated().is_some(), "invalidated"),
                (
                    has_srq && done.opcode() == bareverbs::Opcode::Recv && done.result().is_ok(),
                    "shared",
                ),
            ];
            features.into_iter().filter(|(is_so, _)| *is_so).for_each(|(_, name)| count(name));
            match done.status() {
                Status::Success => count(&format!("{:?}", done.opcode())),
                status => count(&format!("{status:?}")),
            }
            self.settle(done);
        }
        Some(())
    }
}
