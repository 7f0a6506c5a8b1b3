//! Creating and changing address handles.

use std::rc::Rc;

use bareverbs::{AddressVector, Ah, Pd, Result};

use super::datagrams::AddressHandle;
use super::errno::{self, created};
use super::state::RdmaCore;

impl RdmaCore {
    /// Makes `ah` stand for a new handle, whether or not it had one.
    pub(super) fn set_ah(&mut self, ah: Ah, pd: Pd, path: &AddressVector) -> Result<()> {
        let (verbs, mut attr) = (self.context.verbs, self.context.ah_attr(*path)?);
        let raw_pd = self.pds.get(pd.index())?.as_ptr();
        // SAFETY: the PD is alive.
        let raw = unsafe { (verbs.ibv_create_ah)(raw_pd, &mut attr) };
        // On RoCE, Linux looks the peer's link address up here.
        if raw.is_null() && matches!(errno::last(), libc::ETIMEDOUT | libc::ENETUNREACH) {
            return Err(errno::error(libc::EHOSTUNREACH, "the path's destination"));
        }
        // SAFETY: it has just been made.
        let handle = unsafe { AddressHandle::new(verbs, created(raw, "path")?, pd) };
        self.paths.ahs.insert(ah.index(), Rc::new(handle));
        Ok(())
    }

    /// libibverbs cannot change a handle.
    pub(super) fn replace_ah(&mut self, ah: Ah, path: &AddressVector) -> Result<()> {
        self.set_ah(ah, self.paths.ahs.get(ah.index())?.pd, path)
    }
}
