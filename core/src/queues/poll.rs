//! Polling on the safe data path: the device's reports are matched with the ledger.

use super::ledger::FROM_SRQ;
use super::{Completion, Queues};
use crate::provider::{DataPath, Part};
use crate::{Cq, Result, Status, WorkCompletion};

impl Queues {
    /// The oldest completion of a safe CQ.
    #[inline]
    pub(crate) fn take_completion<D: DataPath + ?Sized>(
        &mut self,
        device: &mut D,
        cq: Cq,
    ) -> Result<Option<Completion>> {
        loop {
            if let Some((completion, srq)) = self.cqs.get_mut(cq)?.ledger()?.take() {
                if let Some(slot) = srq {
                    self.give_back_to_srq(slot);
                }
                return Ok(Some(completion));
            }
            if !self.harvest(device, cq)? {
                return Ok(None);
            }
        }
    }

    /// How many completions a CQ has. It may stop counting at `enough`.
    pub(crate) fn peek<D: DataPath + ?Sized>(
        &mut self,
        device: &mut D,
        cq: Cq,
        enough: usize,
    ) -> Result<usize> {
        loop {
            let record = self.cqs.get(cq)?;
            let Some(ledger) = &record.ledger else {
                return record.ensure_attached().and_then(|()| device.peek_cq(cq));
            };
            let ready = ledger.ready();
            if ready >= enough || !self.harvest(device, cq)? {
                return Ok(ready);
            }
        }
    }

    /// Takes one report from the device, if it has one, and makes ready what that finishes.
    pub(super) fn harvest<D: DataPath + ?Sized>(&mut self, device: &mut D, cq: Cq) -> Result<bool> {
        let ledger = self.cqs.get_mut(cq)?.ledger()?;
        let mut report = [WorkCompletion::ZERO];
        if device.poll_cq(cq, &mut report)? == 0 {
            return Ok(false);
        }
        let [work] = &report;
        if work.wr_id() & FROM_SRQ != 0 && Part::Srqs.is_used() {
            self.finish_shared(cq, work);
            return Ok(true);
        }
        // A request that core has already flushed is no longer outstanding.
        let Some(request) = ledger.outstanding(work.wr_id()) else { return Ok(true) };
        let is_recv = request.is_recv();
        let Ok(record) = self.qps.get_mut(request.qp()) else { return Ok(true) };
        record.note_status(work.status());
        // Earlier sends with no report of their own were not signalled, so they succeeded. Before a
        // flush that is not certain, because devices lose flush completions.
        let earlier_succeeded = !is_recv && work.status() != Status::Flushed;
        while let Some((wr_id, completion)) = ledger.finish(record.queue(is_recv)) {
            if wr_id == work.wr_id() {
                completion.report(work, || record.datagram_port());
                break;
            } else if !earlier_succeeded {
                completion.fail(Status::Flushed);
            }
        }
        Ok(true)
    }
}
