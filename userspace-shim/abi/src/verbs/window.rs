//! Memory windows.

use std::cell::Cell;
use std::ffi::{c_uint, c_void};
use std::ptr::{self, NonNull};

use bareverbs::raw::{Binding, Operation, Payload, SendRequest};
use bareverbs::{Access, Mr, Mw, RemoteAddr, Rkey, WindowType};

use super::destroy::destroy;
use super::domain::{PdObject, Use};
use super::memory::MrObject;
use super::pair::QpObject;
use crate::convert::work::send_flags;
use crate::entry::{Errno, Pointer, entries};
use crate::failure::{Failure, Result, fit, given, supported};
use crate::ffi::*;
use crate::field::field;
use crate::object::Object;
use crate::process::lock;
use crate::records::verbs::Resource;
use crate::state::State;

pub(super) type MwObject = Object<ibv_mw, Window>;

pub(super) struct Window {
    handle: Mw,
    /// A region of no bytes, for a bind that names none. It is used only under the state's lock.
    nothing: Cell<Option<Mr>>,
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
    // SAFETY: the caller vouches for it.
    bind_to(unsafe { MrObject::at(info.mr, "bind_info.mr") }?.handle, window, rkey, info)
}

fn bind_to(region: Mr, window: &MwObject, rkey: u32, info: &ibv_mw_bind_info) -> Result<Operation> {
    supported(info.mw_access_flags & IBV_ACCESS_ZERO_BASED == 0, "zero-based windows")?;
    // Programs pass the flags of the region, and providers ignore those for local access.
    let access = Access::from_bits(info.mw_access_flags).map(|it| it & Access::REMOTE);
    let access = access.ok_or_else(|| Failure::invalid("mw_access_flags has unknown bits"))?;
    let rkey = field!(window, rkey).get() & !0xff | rkey & 0xff;
    let at = RemoteAddr::new(info.addr, Rkey::new(rkey));
    Ok(Operation::Bind(Binding::new(window.handle, region, at, info.length, access)))
}

/// A program unbinds a window by binding it to no region, and the adapter wants one all the same.
fn nothing_for(state: &mut State, window: &MwObject) -> Result<Mr> {
    if let Some(region) = window.nothing.get() {
        return Ok(region);
    }
    let (device, context) = (state.device()?, field!(window, context).get());
    let (pd, empty) = (
        device.query_window(window.handle)?.pd(),
        NonNull::slice_from_raw_parts(NonNull::<u8>::dangling(), 0),
    );
    // SAFETY: it has no bytes.
    let (region, _) =
        unsafe { device.raw().register(pd, empty, Access::BIND_WINDOW | Access::LOCAL_WRITE) }?;
    state.verbs.add(Resource::Region(region), context, ptr::null_mut::<c_void>());
    window.nothing.set(Some(region));
    Ok(region)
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
        let object = MwObject::leak(c, Window { handle, nothing: Cell::new(None), _domain: pd.users.add() });
        Ok(state.verbs.add(Resource::Window(handle), pd.context, object))
    }

    fn ibv_bind_mw(qp: Option<&QpObject>, window: Option<&MwObject>, wr: Option<&ibv_mw_bind>) -> Errno {
        let (qp, window, wr) = (given(qp, "qp")?, given(window, "mw")?, given(wr, "mw_bind")?);
        let (mut state, info) = (lock(), &wr.bind_info);
        let rkey = Rkey::new(field!(window, rkey).get()).next_tag().get();
        let operation = if info.mr.is_null() && info.length == 0 {
            bind_to(nothing_for(&mut state, window)?, window, rkey, info)
        } else {
            // SAFETY: the contract.
            unsafe { bind(window, rkey, info) }
        };
        let request = SendRequest::new(wr.wr_id, operation?, Payload::Segments(&[]));
        let request = request.with_flags(send_flags(wr.send_flags)?);
        // SAFETY: the contract.
        unsafe { state.device()?.raw().post_send(qp.handle, &[request]) }.map_err(|it| it.error())?;
        field!(window, rkey).set(rkey);
        Ok(())
    }

    fn ibv_dealloc_mw(mw: *mut ibv_mw) -> Errno {
        // SAFETY: the contract.
        let window = unsafe { MwObject::at(mw, "mw") }?;
        let nothing = destroy(Resource::Window(window.handle)).map(|_state| window.nothing.take())?;
        nothing.map(|region| destroy(Resource::Region(region))).transpose()?;
        // SAFETY: the program has given it up.
        unsafe { MwObject::free(mw) };
        Ok(())
    }
}
