//! Memory windows.

use std::ffi::c_uint;

use bareverbs::raw::{Binding, Operation};
use bareverbs::{Access, Mw, RemoteAddr, Rkey, WindowType};

use super::domain::{PdObject, Use};
use super::memory::MrObject;
use super::tables::{Resource, destroy};
use crate::entry::{Errno, Pointer, entries};
use crate::failure::{Failure, Result, fit, given, supported};
use crate::ffi::*;
use crate::object::Object;
use crate::state::lock;

pub(super) type MwObject = Object<ibv_mw, Window>;

pub(super) struct Window {
    handle: Mw,
    _domain: Use,
}

/// The request that binds `window` under the low byte of `rkey`.
///
/// # Safety
///
/// The region in `info` is null or alive.
pub(super) unsafe fn bind(
    window: &MwObject,
    rkey: u32,
    info: &ibv_mw_bind_info,
) -> Result<Operation> {
    supported(info.mw_access_flags & IBV_ACCESS_ZERO_BASED == 0, "zero-based windows")?;
    // SAFETY: the caller vouches for it.
    let region = unsafe { MrObject::at(info.mr, "bind_info.mr") }?;
    // Programs pass the flags of the region, and providers ignore those for local access.
    let access = Access::from_bits(info.mw_access_flags).map(|it| it & Access::REMOTE);
    let access = access.ok_or_else(|| Failure::invalid("mw_access_flags has unknown bits"))?;
    let rkey = window.fields(|c| c.rkey) & !0xff | rkey & 0xff;
    let at = RemoteAddr::new(info.addr, Rkey::new(rkey));
    Ok(Operation::Bind(Binding::new(window.handle, region.handle, at, info.length, access)))
}

entries! {
    fn ibv_alloc_mw(pd: Option<&PdObject>, kind: c_uint) -> Pointer<ibv_mw> {
        let (pd, mut state) = (given(pd, "pd")?, lock());
        let device = state.device()?;
        let handle = device.create_window(pd.handle, WindowType::from_code(fit(kind, "type")?))?;
        let c = ibv_mw {
            context: pd.context,
            pd: pd.as_ptr(),
            rkey: device.query_window(handle)?.rkey().get(),
            handle: fit(handle.index(), "handle")?,
            r#type: kind,
        };
        let object = MwObject::leak(c, Window { handle, _domain: pd.users.add() });
        Ok(state.verbs.add(Resource::Window(handle), pd.context, object))
    }

    fn ibv_dealloc_mw(mw: *mut ibv_mw) -> Errno {
        // SAFETY: the contract.
        destroy(Resource::Window(unsafe { MwObject::at(mw, "mw") }?.handle))?;
        // SAFETY: the program has given it up.
        unsafe { MwObject::free(mw) };
        Ok(())
    }
}
