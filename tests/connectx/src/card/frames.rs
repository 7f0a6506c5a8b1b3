//! Where frames go: from the link to a QP or an RQ, and from the queues to the link or back in.

use std::mem;

use bareverbs::Qpn;
use bareverbs_hal::{Icrc, MacAddr};

use super::state::Card;
use crate::counters::Dropped;
use crate::ifc::array;
use crate::wire::Outline;

/// The queues wait while this many frames wait for the link.
const MAX_EGRESS: usize = 64;
const HEADER_LEN: usize = 14;

fn destination(frame: &[u8]) -> MacAddr {
    MacAddr::new(array(frame, 0))
}

impl Card {
    /// Takes a frame from the link.
    pub(crate) fn receive(&mut self, frame: &[u8]) {
        let is_taken = frame.len() >= HEADER_LEN
            && self.port.carries(frame)
            && self.admits(destination(frame));
        if is_taken && self.is_alive() && !self.receive_roce(frame) {
            self.receive_ethernet(frame);
        }
    }

    /// Says whether the frame was for the transport.
    fn receive_roce(&mut self, frame: &[u8]) -> bool {
        let outline =
            Outline::parse(frame, Icrc::Checked, |it| self.own.addresses.is_addressed_by(it));
        let packet =
            match outline.and_then(|outline| outline.packet(frame).ok_or(Dropped::Malformed)) {
                Ok(packet) => packet,
                Err(why) => return matches!(why, Dropped::BadIcrc | Dropped::BadOpcode),
            };
        let (ip, qpn) = (packet.envelope.ip.destination(), packet.bth.qpn());
        let qps = match qpn {
            Qpn::MULTICAST => self.own.addresses.members(ip),
            _ if ip.is_multicast() => Vec::new(),
            Qpn::GSI => Vec::from_iter(self.gsi_qp()),
            _ => vec![qpn.get()],
        };
        for number in qps {
            self.with_qp(number, |card, qp| card.deliver(qp, &packet));
        }
        true
    }

    pub(super) fn is_congested(&self) -> bool {
        self.egress.len() >= MAX_EGRESS
    }

    pub(super) fn transmit(&mut self, frame: Vec<u8>) {
        if self.port.carries(&frame) {
            self.egress.push_back(frame);
        }
    }

    /// Gives each queue a turn, and says whether any got anywhere.
    pub(crate) fn work(&mut self) -> bool {
        if !self.is_alive() {
            return false;
        }
        let mut has_worked = false;
        for number in Vec::from_iter(self.own.sqs.keys().copied()) {
            has_worked |= !self.is_congested() && self.run_sq(number);
        }
        for number in Vec::from_iter(self.own.qps.keys().copied()) {
            has_worked |= self.with_qp(number, Self::take_turn) == Some(true);
            for frame in mem::take(&mut self.outbox.frames) {
                let (to, from) = (destination(&frame), MacAddr::new(array(&frame, 6)));
                if to == from || to.is_multicast() {
                    self.own.looped.push_back(frame.clone());
                }
                if to != from {
                    self.transmit(frame);
                }
            }
        }
        while let Some(frame) = self.own.looped.pop_front() {
            self.receive_roce(&frame);
        }
        has_worked
    }
}
