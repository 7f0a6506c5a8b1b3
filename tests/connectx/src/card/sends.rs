//! A send queue's doorbell. No WQE is read before a doorbell has announced it.

use super::state::Card;
use crate::ifc::{be16, be32};
use crate::violation::Rule;

impl Card {
    /// A send doorbell is the first eight bytes of a WQE.
    pub(super) fn ring_send(&mut self, uar: u32, doorbell: [u8; 8]) {
        let (index, number) = (be16(&doorbell, 1), be32(&doorbell, 4) >> 8);
        let ring = match (self.own.qps.get_mut(&number), self.own.sqs.get_mut(&number)) {
            (Some(qp), _) => {
                self.counts.doorbells += 1;
                qp.takes_doorbells().then_some(&mut qp.sends)
            }
            (_, Some(sq)) => sq.takes_doorbells().then_some(&mut sq.sends),
            _ => None,
        };
        let rung = ring.ok_or_else(|| "it does not exist, or is not ready to send".to_owned());
        if let Err(why) = rung.and_then(|ring| ring.ring(&self.env.memory.bus, uar, index)) {
            self.report.note(Rule::Doorbell, format!("queue {number:#x}: {why}"));
        }
    }
}
