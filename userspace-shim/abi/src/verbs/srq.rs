//! Shared receive queues.

use std::ffi::c_int;

use bareverbs::{Srq, SrqAttr};

use super::destroy::destroy;
use super::domain::{PdObject, Use};
use crate::entry::{Errno, Out, Pointer, entries};
use crate::failure::{Result, fit, given, valid};
use crate::ffi::*;
use crate::object::Object;
use crate::process::lock;
use crate::records::verbs::Resource;

pub(crate) type SrqObject = Object<ibv_srq, Queue>;

pub(crate) struct Queue {
    pub(crate) handle: Srq,
    _domain: Use,
}

pub(crate) fn create(pd: &PdObject, init: &mut ibv_srq_init_attr) -> Result<*mut ibv_srq> {
    let (mut state, segments) = (lock(), init.attr.max_sge.max(1));
    // The manual says that the limit plays no part here.
    let attr = SrqAttr::new(init.attr.max_wr).with_segments(segments);
    let handle = state.device()?.raw().create_srq(pd.handle, &attr)?;
    init.attr.max_sge = segments;
    let c = ibv_srq {
        context: pd.context,
        srq_context: init.srq_context,
        pd: pd.as_ptr(),
        handle: fit(handle.index(), "handle")?,
        ..Default::default()
    };
    let object = SrqObject::leak(c, Queue { handle, _domain: pd.users.add() });
    Ok(state.verbs.add(Resource::Srq(handle), pd.context, object))
}

entries! {
    fn ibv_create_srq(pd: Option<&PdObject>, init: Option<&mut ibv_srq_init_attr>) -> Pointer<ibv_srq> {
        create(given(pd, "pd")?, given(init, "srq_init_attr")?)
    }

    fn ibv_modify_srq(srq: Option<&SrqObject>, attr: Option<&ibv_srq_attr>, mask: c_int) -> Errno {
        let (srq, attr) = (given(srq, "srq")?.handle, given(attr, "srq_attr")?);
        valid(mask & !(IBV_SRQ_MAX_WR | IBV_SRQ_LIMIT) == 0, "srq_attr_mask has unknown bits")?;
        let (resizes, arms) = (mask & IBV_SRQ_MAX_WR != 0, mask & IBV_SRQ_LIMIT != 0);
        // If either is wrong, nothing may change.
        valid(!(resizes && arms) || attr.srq_limit <= attr.max_wr, "srq_limit is above max_wr")?;
        let mut state = lock();
        if resizes {
            state.device()?.resize_srq(srq, attr.max_wr)?;
        }
        if arms {
            state.device()?.arm_srq(srq, attr.srq_limit)?;
        }
        Ok(())
    }

    fn ibv_query_srq(srq: Option<&SrqObject>, into: Out<'_, ibv_srq_attr>) -> Errno {
        let attr = lock().device()?.query_srq(given(srq, "srq")?.handle)?;
        let attr = ibv_srq_attr { max_wr: attr.depth(), max_sge: attr.segments(), srq_limit: attr.limit() };
        given(into, "srq_attr")?.write(attr);
        Ok(())
    }

    fn ibv_destroy_srq(srq: *mut ibv_srq) -> Errno {
        // SAFETY: the contract.
        destroy(Resource::Srq(unsafe { SrqObject::at(srq, "srq") }?.handle))?;
        // SAFETY: the program has given it up.
        unsafe { SrqObject::free(srq) };
        Ok(())
    }
}
