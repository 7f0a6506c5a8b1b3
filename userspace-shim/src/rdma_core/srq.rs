//! Shared receive queues.

use std::ffi::c_int;
use std::ptr::{self, NonNull};

use bareverbs::provider::Notice;
use bareverbs::{Error, Pd, Result, Srq, SrqAttr, Status};

use super::errno::{check, created};
use super::ffi::*;
use super::objects::{NO_MEMORY, SrqRecord};
use super::state::RdmaCore;

impl RdmaCore {
    pub(super) fn add_srq(&mut self, srq: Srq, pd: Pd, attr: &SrqAttr) -> Result<()> {
        self.paths.chain.reserve_recvs(attr.depth()).or(Err(NO_MEMORY))?;
        let mut init = ibv_srq_init_attr {
            srq_context: ptr::without_provenance_mut(srq.index()),
            attr: ibv_srq_attr { max_wr: attr.depth(), max_sge: attr.segments(), srq_limit: 0 },
        };
        let (verbs, pd) = (self.context.verbs, self.pds.get(pd.index())?.as_ptr());
        // SAFETY: the PD is alive.
        let raw = created(unsafe { (verbs.ibv_create_srq)(pd, &mut init) }, "srq")?;
        self.srqs.insert(srq.index(), SrqRecord { raw, handle: srq });
        // Drivers need not heed the limit that an SRQ is created with.
        if attr.limit() > 0
            && let Err(error) = self.set_srq_limit(srq, attr.limit())
        {
            return self.remove_srq(srq).and(Err(error));
        }
        Ok(())
    }

    pub(super) fn set_srq_depth(&mut self, srq: Srq, depth: u32) -> Result<()> {
        self.paths.chain.reserve_recvs(depth).or(Err(NO_MEMORY))?;
        let attr = ibv_srq_attr { max_wr: depth, ..Default::default() };
        self.modify_srq(srq, attr, IBV_SRQ_MAX_WR).map_err(|error| match error.status() {
            // Core has checked all but this.
            Status::InvalidParameter => {
                Error::new(Status::BufferOverflow, "the SRQ has more receives than that")
            }
            _ => error,
        })
    }

    pub(super) fn set_srq_limit(&mut self, srq: Srq, limit: u32) -> Result<()> {
        self.modify_srq(srq, ibv_srq_attr { srq_limit: limit, ..Default::default() }, IBV_SRQ_LIMIT)
    }

    fn modify_srq(&mut self, srq: Srq, mut attr: ibv_srq_attr, mask: c_int) -> Result<()> {
        let raw = self.raw_srq(srq)?.as_ptr();
        // SAFETY: the SRQ is alive.
        check(unsafe { (self.context.verbs.ibv_modify_srq)(raw, &mut attr, mask) }, "srq")
    }

    pub(super) fn srq_attr(&self, srq: Srq) -> Result<SrqAttr> {
        let (raw, mut c) = (self.raw_srq(srq)?.as_ptr(), ibv_srq_attr::default());
        // SAFETY: the SRQ is alive.
        check(unsafe { (self.context.verbs.ibv_query_srq)(raw, &mut c) }, "srq")?;
        Ok(SrqAttr::new(c.max_wr).with_segments(c.max_sge).with_limit(c.srq_limit))
    }

    pub(super) fn remove_srq(&mut self, srq: Srq) -> Result<()> {
        let raw = self.raw_srq(srq)?;
        // SAFETY: the SRQ is alive, and is forgotten next.
        unsafe { self.destroy(self.context.verbs.ibv_destroy_srq, raw, "srq") }?;
        self.srqs.remove(srq.index());
        self.events
            .forget(|notice| matches!(notice, Notice::Object(kind) if kind.srq() == Some(srq)));
        Ok(())
    }

    #[inline]
    pub(super) fn raw_srq(&self, srq: Srq) -> Result<NonNull<ibv_srq>> {
        self.srqs.get(srq.index()).map(|record| record.raw)
    }
}
