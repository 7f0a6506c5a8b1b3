//! Address handles.

use bareverbs::raw::Operation;
use bareverbs::{
    AddressVector, Ah, CompletionFlags, Destination, Grh, Port, Qkey, Qpn, Sender, WorkCompletion,
};
use bareverbs_shim::AnyDevice;

use super::destroy::destroy;
use super::domain::{PdObject, Use};
use crate::convert::path::{path_from_c, path_to_c};
use crate::entry::{Errno, Minus, Out, Pointer, entries};
use crate::failure::{Result, fit, given, valid};
use crate::ffi::*;
use crate::object::Object;
use crate::process::lock;
use crate::records::verbs::Resource;
use crate::state::State;

pub(super) type AhObject = Object<ibv_ah, Handle>;

pub(super) struct Handle {
    handle: Ah,
    _domain: Use,
}

pub(super) fn datagram(ah: &AhObject, qpn: u32, qkey: u32) -> Operation {
    Operation::SendTo(Destination::new(ah.handle, Qpn::new(qpn), Qkey::new(qkey)))
}

type Prefix = [u8; Grh::PREFIX_LEN];

fn way_back(
    device: &AnyDevice,
    port: u8,
    wc: Option<&ibv_wc>,
    grh: Option<&Prefix>,
) -> Result<AddressVector> {
    let wc = given(wc, "wc")?;
    let has_grh = wc.wc_flags & u32::from(CompletionFlags::GRH.bits()) != 0;
    valid(has_grh, "wc is not that of a datagram")?;
    let received = WorkCompletion::ZERO.with_flags(CompletionFlags::GRH).with_service_level(wc.sl);
    Ok(device.reply_path(&Sender::new(&received, Port::new(port)), given(grh, "grh")?)?)
}

fn create(state: &mut State, pd: &PdObject, path: &AddressVector) -> Result<*mut ibv_ah> {
    let handle = state.device()?.create_ah(pd.handle, path)?;
    let c = ibv_ah { context: pd.context, pd: pd.as_ptr(), handle: fit(handle.index(), "handle")? };
    let object = AhObject::leak(c, Handle { handle, _domain: pd.users.add() });
    Ok(state.verbs.add(Resource::Ah(handle), pd.context, object))
}

entries! {
    fn ibv_create_ah(pd: Option<&PdObject>, attr: Option<&ibv_ah_attr>) -> Pointer<ibv_ah> {
        let mut state = lock();
        let path = path_from_c(state.device()?, given(attr, "attr")?)?;
        create(&mut state, given(pd, "pd")?, &path)
    }

    fn ibv_init_ah_from_wc(
        _: *mut ibv_context,
        port: u8,
        wc: Option<&ibv_wc>,
        grh: Option<&Prefix>,
        attr: Out<'_, ibv_ah_attr>,
    ) -> Minus {
        let mut state = lock();
        let device = state.device()?;
        given(attr, "ah_attr")?.write(path_to_c(device, &way_back(device, port, wc, grh)?));
        Ok(())
    }

    fn ibv_create_ah_from_wc(
        pd: Option<&PdObject>,
        wc: Option<&ibv_wc>,
        grh: Option<&Prefix>,
        port: u8,
    ) -> Pointer<ibv_ah> {
        let mut state = lock();
        let path = way_back(state.device()?, port, wc, grh)?;
        create(&mut state, given(pd, "pd")?, &path)
    }

    fn ibv_destroy_ah(ah: *mut ibv_ah) -> Errno {
        // SAFETY: the contract.
        destroy(Resource::Ah(unsafe { AhObject::at(ah, "ah") }?.handle))?;
        // SAFETY: the program has given it up.
        unsafe { AhObject::free(ah) };
        Ok(())
    }
}
