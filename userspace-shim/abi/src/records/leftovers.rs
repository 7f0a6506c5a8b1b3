//! Taking a QP's completions out of its CQs when it is reset or destroyed, as ConnectX providers do.
//! Programs count on it: such a completion's `wr_id` may lead to something that they have freed.
//!
//! The adapter's CQs can only be read in order, so the other QPs' completions are kept here.

use std::collections::{BTreeMap, VecDeque};
use std::mem::MaybeUninit;

use bareverbs::{Cq, Qp, Qpn, WorkCompletion};
use bareverbs_shim::AnyDevice;

use crate::convert::work::completion_to_c;
use crate::failure::Result;
use crate::ffi::ibv_wc;

/// Completions that are older than those in their CQs. No list is empty.
#[derive(Default)]
pub(crate) struct Leftovers(BTreeMap<Cq, VecDeque<WorkCompletion>>);

/// A QP's number and CQs, which outlast it.
pub(crate) struct Traces(Qpn, [Cq; 2]);

impl Traces {
    pub(crate) fn of(device: &AnyDevice, qp: Qp) -> Result<Self> {
        let config = device.qp_config(qp)?;
        Ok(Self(device.qpn(qp)?, [config.send_cq(), config.recv_cq()]))
    }
}

impl Leftovers {
    pub(crate) fn sweep(&mut self, device: &mut AnyDevice, Traces(qpn, cqs): Traces) {
        for cq in cqs {
            let (mut kept, mut one) =
                (self.0.remove(&cq).unwrap_or_default(), [WorkCompletion::ZERO]);
            while device.raw().poll_cq(cq, &mut one) == Ok(1) {
                kept.extend(one);
            }
            kept.retain(|done| done.qpn() != qpn);
            self.0.extend((!kept.is_empty()).then_some((cq, kept)));
        }
    }

    /// Moves a CQ's leftovers to the start of `into`, and says how many.
    #[inline]
    pub(crate) fn take(&mut self, cq: Cq, into: &mut [MaybeUninit<ibv_wc>]) -> usize {
        let Some(kept) = self.0.get_mut(&cq) else { return 0 };
        let count = kept.len().min(into.len());
        into.iter_mut()
            .zip(kept.drain(..count))
            .for_each(|(slot, done)| _ = slot.write(completion_to_c(&done)));
        if kept.is_empty() {
            self.forget(cq);
        }
        count
    }

    pub(crate) fn forget(&mut self, cq: Cq) {
        self.0.remove(&cq);
    }
}
