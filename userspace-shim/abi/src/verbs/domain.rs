//! Protection domains, thread domains and parent domains.

use std::sync::Arc;

use bareverbs::Pd;

use super::destroy::destroy;
use crate::entry::{Errno, Pointer, entries};
use crate::failure::{Failure, Result, fit, given, valid};
use crate::ffi::*;
use crate::object::Object;
use crate::process::lock;
use crate::records::verbs::Resource;
use crate::state::State;

/// Keeps an object from being destroyed while others have a [`Use`] of it.
#[derive(Default)]
pub(super) struct Users(Arc<()>);

pub(super) struct Use(#[expect(dead_code, reason = "it is only counted")] Arc<()>);

impl Users {
    pub(super) fn add(&self) -> Use {
        Use(Arc::clone(&self.0))
    }

    pub(super) fn ensure_none(&self, why: &'static str) -> Result<()> {
        if Arc::strong_count(&self.0) == 1 { Ok(()) } else { Err(Failure::new(libc::EBUSY, why)) }
    }
}

pub(crate) type PdObject = Object<ibv_pd, Domain>;
type TdObject = Object<ibv_td, Users>;

pub(crate) struct Domain {
    pub(super) handle: Pd,
    pub(super) context: *mut ibv_context,
    pub(super) users: Users,
    /// A parent domain is another name for a PD. It has the use of that, and of any thread domain.
    parts: Option<(Use, Option<Use>)>,
}

fn leak(
    context: *mut ibv_context,
    handle: Pd,
    parts: Option<(Use, Option<Use>)>,
) -> Result<*mut ibv_pd> {
    let c = ibv_pd { context, handle: fit(handle.index(), "handle")? };
    Ok(PdObject::leak(c, Domain { handle, context, users: Users::default(), parts }))
}

pub(crate) fn alloc_pd(state: &mut State, context: *mut ibv_context) -> Result<*mut ibv_pd> {
    valid(!context.is_null(), "context is NULL")?;
    let handle = state.device()?.create_pd()?;
    Ok(state.verbs.add(Resource::Pd(handle), context, leak(context, handle, None)?))
}

entries! {
    fn ibv_alloc_pd(context: *mut ibv_context) -> Pointer<ibv_pd> {
        alloc_pd(&mut lock(), context)
    }

    fn ibv_dealloc_pd(pd: *mut ibv_pd) -> Errno {
        // SAFETY: the contract.
        let domain = unsafe { PdObject::at(pd, "pd") }?;
        domain.users.ensure_none("the domain still has objects")?;
        if domain.parts.is_none() {
            destroy(Resource::Pd(domain.handle))?;
        }
        // SAFETY: the program has given it up.
        unsafe { PdObject::free(pd) };
        Ok(())
    }

    /// A thread domain lets a provider leave out locks. This one keeps its lock.
    fn ibv_alloc_td(context: *mut ibv_context, comp_mask: Option<&u32>) -> Pointer<ibv_td> {
        valid(*given(comp_mask, "init_attr")? == 0, "comp_mask has unknown bits")?;
        Ok(TdObject::leak(ibv_td { context }, Users::default()))
    }

    fn ibv_dealloc_td(td: *mut ibv_td) -> Errno {
        // SAFETY: the contract.
        unsafe { TdObject::at(td, "td") }?.ensure_none("a parent domain has the thread domain")?;
        // SAFETY: the program has given it up.
        unsafe { TdObject::free(td) };
        Ok(())
    }

    /// The allocators are for memory that a card reads, so they are never called.
    fn ibv_alloc_parent_domain(
        context: *mut ibv_context,
        attr: Option<&ibv_parent_domain_init_attr>,
    ) -> Pointer<ibv_pd> {
        let attr = given(attr, "attr")?;
        valid(attr.comp_mask < 1 << 2, "comp_mask has unknown bits")?;
        // SAFETY: the contract.
        let (pd, td) = unsafe { (PdObject::at(attr.pd, "pd")?, TdObject::at(attr.td, "td").ok()) };
        valid(pd.parts.is_none(), "pd is a parent domain itself")?;
        leak(context, pd.handle, Some((pd.users.add(), td.map(|td| td.add()))))
    }
}
