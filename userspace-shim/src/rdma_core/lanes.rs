//! Lanes: a second [`Paths`], with one CQ and its QPs.
//!
//! The provider keeps its own records of them, for events, queries and multicast. Only what posting
//! and polling change moves: the completions that were taken early, and the recent address handles.

use std::mem;
use std::rc::Rc;
use std::sync::Arc;

use bareverbs::provider::{LaneBox, LanePath};
use bareverbs::{Ah, Arena, Cq, Error, Qp, QpAttr, QpMask, QpState, Result, Status};

use super::datagrams::{AddressHandle, Recent};
use super::objects::{CqRecord, QpRecord};
use super::paths::Paths;
use super::state::RdmaCore;

const FAILED: QpAttr = QpAttr::to(QpState::Error);

// SAFETY: libibverbs takes calls for one QP from several threads, and this keeps the context open.
// `has_stopped` waits for the device's own word that it has finished.
unsafe impl LanePath for Paths {
    fn has_stopped(&mut self, qp: Qp) -> bool {
        let Ok(record) = self.qps.get_mut(qp.index()) else { return false };
        // SAFETY: the QP is alive.
        let now = unsafe { self.context.query_qp(record.raw, &record.attr) };
        if !now.is_ok_and(|now| now.state() == QpState::Error) {
            return false;
        }
        record.attr.apply(&FAILED);
        self.ring_staged();
        self.drain(qp, true).is_ok()
    }
}

/// A share in the same handle that another thread can have.
fn apart(handle: &Rc<AddressHandle>) -> Rc<AddressHandle> {
    Rc::new(AddressHandle::clone(handle))
}

impl RdmaCore {
    pub(super) fn split_off(&mut self, cq: Cq, qps: &[Qp], ahs: &[Ah]) -> Result<LaneBox> {
        // Only the provider's own polls follow what becomes of a window.
        qps.iter().try_for_each(|&qp| self.catch_up_on_windows(qp))?;
        if qps.iter().any(|&qp| self.paths.windows.involve(qp)) {
            return Err(Error::new(Status::Busy, "a memory window depends on a QP of the CQ"));
        }
        let mut lane = self.paths.copy(cq, qps, ahs)?;
        LaneBox::new(Arena::heap(), || {
            self.paths.trade(&mut lane, cq, true);
            lane.qps.iter_mut().for_each(|record| record.recent.replace_each(apart));
            lane
        })
    }
}

impl Paths {
    /// Records of these objects, without the parts that [move](Self::trade).
    fn copy(&self, cq: Cq, qps: &[Qp], ahs: &[Ah]) -> Result<Self> {
        let mut lane = Self::new(Arc::clone(&self.context), self.is_soft_roce, self.alarm.clone());
        let record = self.cqs.get(cq.index())?;
        let (taken, has_overflowed) = (Default::default(), Arc::clone(&record.has_overflowed));
        lane.cqs.insert(cq.index(), CqRecord { taken, has_overflowed, ..*record });
        for qp in qps {
            let record = self.qps.get(qp.index())?;
            let is_resized = record.attr.mask().contains(QpMask::SIZES);
            let sizes = if is_resized { record.attr.sizes() } else { record.config.sizes() };
            lane.reserve(sizes)?;
            lane.qp_contexts.set(record.qpn(), self.qp_contexts.get(record.qpn()));
            let copy =
                QpRecord { recent: Recent::new(), groups: Vec::new(), flow: None, ..*record };
            lane.qps.insert(qp.index(), copy);
        }
        for ah in ahs {
            lane.ahs.insert(ah.index(), apart(self.ahs.get(ah.index())?));
        }
        Ok(lane)
    }

    fn trade(&mut self, lane: &mut Self, cq: Cq, is_in_lane: bool) {
        if let (Ok(ours), Ok(theirs)) = (self.cqs.get_mut(cq.index()), lane.cqs.get_mut(cq.index()))
        {
            mem::swap(&mut ours.taken, &mut theirs.taken);
            ours.is_in_lane = is_in_lane;
        }
        for theirs in lane.qps.iter_mut() {
            let Ok(ours) = self.qps.get_mut(theirs.handle.index()) else { continue };
            mem::swap(&mut ours.recent, &mut theirs.recent);
            if theirs.attr.state() == QpState::Error {
                ours.attr.apply(&FAILED);
            }
        }
    }

    pub(super) fn absorb(&mut self, cq: Cq, mut lane: Self) {
        self.trade(&mut lane, cq, false);
    }
}
