//! Polling on the safe data path: the device's reports are matched with the ledger.

use super::{Completion, Queues};
use crate::provider::DataPath;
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
            if let Some(completion) = self.cqs.get_mut(cq)?.ledger()?.take() {
                return Ok(Some(completion));
            }
            if !self.harvest(device, cq)? {
                return Ok(None);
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
        // A request that core has already flushed is no longer outstanding.
        let Some(request) = ledger.outstanding(work.wr_id()) else { return Ok(true) };
        let is_recv = request.is_recv();
        let Ok(record) = self.qps.get_mut(request.qp()) else { return Ok(true) };
        record.failing |= work.status() != Status::Success;
        let queue = if is_recv { &mut record.recvs } else { &mut record.sends };
        // Earlier sends with no report of their own were not signalled, so they succeeded. Before a
        // flush that is not certain, because devices lose flush completions.
        let earlier_succeeded = !is_recv && work.status() != Status::Flushed;
        while let Some((wr_id, completion)) = ledger.finish(queue) {
            if wr_id == work.wr_id() {
                completion.report(work);
                break;
            } else if !earlier_succeeded {
                completion.fail(Status::Flushed);
            }
        }
        Ok(true)
    }
}
