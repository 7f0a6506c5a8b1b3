//! Paths and address handles. C names a path's source by its index in the GID table.

use bareverbs::{AddressVector, Ah, CompletionFlags, Gid, Grh, Lid, Port, Sender, WorkCompletion};
use bareverbs_shim::AnyDevice;

use super::domain::{PdObject, Use};
use super::tables::{Resource, destroy};
use crate::entry::{Errno, Minus, Out, Pointer, entries};
use crate::failure::{Result, fit, given, valid};
use crate::ffi::*;
use crate::object::Object;
use crate::state::{State, lock};

pub(super) type AhObject = Object<ibv_ah, Handle>;

pub(super) struct Handle {
    pub(super) handle: Ah,
    _domain: Use,
}

pub(super) fn gid(c: ibv_gid) -> Gid {
    // SAFETY: both members are 16 plain bytes.
    Gid::new(unsafe { c.raw })
}

pub(super) fn path_from_c(device: &AnyDevice, c: &ibv_ah_attr) -> Result<AddressVector> {
    valid(c.is_global != 0, "is_global is 0, but RoCE needs a GID: give a GID index, such as 1")?;
    let port = Port::new(c.port_num);
    let source = device.query_gid(port, c.grh.sgid_index.into())?;
    let grh = Grh::new(source, gid(c.grh.dgid))
        .with_flow_label(c.grh.flow_label)
        .with_hop_limit(c.grh.hop_limit)
        .with_traffic_class(c.grh.traffic_class);
    Ok(AddressVector::new(port, source, grh.destination())
        .with_grh(grh)
        .with_destination_lid(Lid::new(c.dlid))
        .with_service_level(c.sl)
        .with_source_path_bits(c.src_path_bits)
        .with_static_rate(c.static_rate))
}

pub(crate) fn gid_index(device: &AnyDevice, port: Port, gid: Gid) -> u8 {
    let gids =
        (0..=u8::MAX).map_while(|index| Some((index, device.query_gid(port, index.into()).ok()?)));
    gids.filter(|(_, it)| *it == gid).map(|(index, _)| index).next().unwrap_or(0)
}

pub(crate) fn path_to_c(device: &AnyDevice, path: &AddressVector) -> ibv_ah_attr {
    let grh = path.grh();
    ibv_ah_attr {
        grh: ibv_global_route {
            dgid: ibv_gid { raw: grh.destination().octets() },
            flow_label: grh.flow_label(),
            sgid_index: gid_index(device, path.port(), grh.source()),
            hop_limit: grh.hop_limit(),
            traffic_class: grh.traffic_class(),
        },
        dlid: path.destination_lid().get(),
        sl: path.service_level(),
        src_path_bits: path.source_path_bits(),
        static_rate: path.static_rate(),
        is_global: path.is_global().into(),
        port_num: path.port().get(),
    }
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
