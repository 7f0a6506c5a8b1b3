//! Finding out what a device can do by trying it.

use std::ptr::{self, NonNull};

use bareverbs::{Port, Psn, Qkey, QpAttr, QpSizes, QpState, QpType, Result};

use super::context::Context;
use super::errno::created;
use super::ffi::*;
use super::qp_attr::qp_cap;

pub(super) const LEAST: QpSizes = QpSizes::new(1, 1);

/// What it takes to try QPs out.
pub(super) struct Trial<'a> {
    context: &'a Context,
    pd: NonNull<ibv_pd>,
    cq: *mut ibv_cq,
}

impl<'a> Trial<'a> {
    pub(super) fn new(context: &'a Context) -> Result<Self> {
        let Verbs { ibv_alloc_pd, ibv_create_cq, .. } = context.verbs;
        // SAFETY: the context is open.
        let pd = created(unsafe { ibv_alloc_pd(context.as_ptr()) }, "pd")?;
        let mut trial = Self { context, pd, cq: ptr::null_mut() };
        // SAFETY: the context is open, and a CQ needs no channel.
        let cq = unsafe { ibv_create_cq(context.as_ptr(), 1, ptr::null_mut(), ptr::null_mut(), 0) };
        trial.cq = created(cq, "cq")?.as_ptr();
        Ok(trial)
    }

    pub(super) fn fits(&self, sizes: QpSizes) -> bool {
        self.takes(QpType::Rc, sizes, false, &[])
    }

    pub(super) fn has_type(&self, qp_type: QpType) -> bool {
        self.takes(qp_type, LEAST, false, &[])
    }

    pub(super) fn posts_atomic_writes(&self) -> bool {
        self.takes(QpType::Rc, LEAST, true, &[])
    }

    pub(super) fn resizes_qps(&self) -> bool {
        let larger = QpAttr::init(Port::FIRST).with_sizes(QpSizes::new(2, 2));
        self.takes(QpType::Rc, LEAST, false, &[larger])
    }

    /// A datagram QP is the one that gets ready to send with no peer.
    pub(super) fn drains(&self) -> bool {
        let changes = [
            QpAttr::init(Port::FIRST).with_qkey(Qkey::new(0)),
            QpAttr::to(QpState::Rtr),
            QpAttr::ready_to_send(Psn::new(0)),
            QpAttr::to(QpState::Sqd),
        ];
        self.takes(QpType::Ud, LEAST, false, &changes)
    }

    pub(super) fn resizes_cqs(&self) -> bool {
        // SAFETY: the CQ is alive.
        unsafe { (self.context.verbs.ibv_resize_cq)(self.cq, 2) == 0 }
    }

    /// Whether such a QP can be created, and then takes each of `changes`.
    fn takes(
        &self,
        qp_type: QpType,
        sizes: QpSizes,
        atomic_write: bool,
        changes: &[QpAttr],
    ) -> bool {
        let mut init = ibv_qp_init_attr {
            send_cq: self.cq,
            recv_cq: self.cq,
            cap: qp_cap(sizes),
            qp_type: qp_type.code().into(),
            ..Default::default()
        };
        // SAFETY: the PD and the CQ are alive, and nothing else sees the QP.
        unsafe {
            let Ok(qp) = self.context.create_qp(self.pd, &mut init, atomic_write) else {
                return false;
            };
            let change = |change: &QpAttr| self.context.modify_qp(qp, &change.only_for(qp_type));
            let outcome = changes.iter().try_for_each(change);
            (self.context.verbs.ibv_destroy_qp)(qp.as_ptr());
            outcome.is_ok()
        }
    }
}

impl Drop for Trial<'_> {
    fn drop(&mut self) {
        let Verbs { ibv_destroy_cq, ibv_dealloc_pd, .. } = self.context.verbs;
        // SAFETY: both are ours, and no QP is left.
        unsafe {
            if !self.cq.is_null() {
                ibv_destroy_cq(self.cq);
            }
            ibv_dealloc_pd(self.pd.as_ptr());
        }
    }
}
