//! What rdma-core reads from sysfs: the adapter and its port.

use std::ffi::{CStr, c_char, c_int};
use std::ptr;

use bareverbs::Port;
use bareverbs_shim::SOFTWARE_ADAPTER;

use crate::entry::{Negated, Out, Pointer, Void, c_text, entries, text};
use crate::failure::{Failure, Result, fit, given, valid};
use crate::ffi::*;
use crate::process::lock;

const NAME: &CStr = c"bareverbs0";
/// One lane of 2.5 Gb/s, in whole Gb/s: what the port's width and speed say.
const RATE: u32 = 2;

/// A null name and port 0 stand for the first.
///
/// # Safety
///
/// `name` is null or a string.
pub(super) unsafe fn select(name: *const c_char, port: c_int) -> Result<()> {
    // SAFETY: the caller vouches for it.
    if unsafe { text(name) }.is_some_and(|name| name != SOFTWARE_ADAPTER) {
        return Err(Failure::new(libc::ENODEV, "ca_name is not bareverbs0"));
    }
    valid(matches!(port, 0 | 1), "portnum is not 1, which is the only port")
}

fn port() -> Result<umad_port> {
    let mut state = lock();
    let device = state.adapter.describe()?;
    let (attr, gid) = (device.query_port(Port::FIRST)?, device.query_gid(Port::FIRST, 0)?);
    Ok(umad_port {
        ca_name: c_text(SOFTWARE_ADAPTER),
        portnum: 1,
        state: attr.state().code().into(),
        phys_state: attr.physical_state().into(),
        rate: RATE,
        capmask: attr.capabilities().bits().to_be(),
        gid_prefix: gid.prefix().to_be(),
        port_guid: gid.guid().get().to_be(),
        pkeys_size: 1,
        pkeys: Box::into_raw(Box::new(device.query_pkey(Port::FIRST, 0)?.get())),
        link_layer: c_text("Ethernet"),
        ..Default::default()
    })
}

/// # Safety
///
/// [`port`] filled it in.
unsafe fn release(port: &mut umad_port) {
    let pkeys = std::mem::take(&mut port.pkeys);
    if !pkeys.is_null() {
        // SAFETY: the caller vouches for it.
        drop(unsafe { Box::from_raw(pkeys) });
    }
}

entries! {
    /// Also `umad_done`: there is nothing to set up.
    fn umad_init() -> Negated {
        Ok(0)
    }

    fn umad_get_cas_names(names: *mut [c_char; UMAD_CA_NAME_LEN], room: c_int) -> Negated {
        if room > 0 {
            valid(!names.is_null(), "cas is NULL")?;
            // SAFETY: the contract, and there is room for one.
            unsafe { names.write(c_text(SOFTWARE_ADAPTER)) };
        }
        Ok(room.clamp(0, 1))
    }

    fn umad_get_ca_device_list() -> Pointer<umad_device_node> {
        Ok(Box::into_raw(Box::new(umad_device_node { next: ptr::null_mut(), ca_name: NAME.as_ptr() })))
    }

    fn umad_free_ca_device_list(list: *mut umad_device_node) -> Void {
        if !list.is_null() {
            // SAFETY: the contract.
            drop(unsafe { Box::from_raw(list) });
        }
        Ok(())
    }

    /// A list of one is in order.
    fn umad_sort_ca_device_list(list: Option<&*mut umad_device_node>, _: usize) -> Negated {
        given(list, "head").map(|_| 0)
    }

    /// Entry 0 is for a switch's own port.
    fn umad_get_ca_portguids(name: *const c_char, guids: *mut [Be64; 2], room: c_int) -> Negated {
        // SAFETY: the contract.
        unsafe { select(name, 0) }?;
        if room < 2 {
            return Err(Failure::new(libc::ENOMEM, "max is below 2"));
        }
        let guid = lock().adapter.describe()?.query_gid(Port::FIRST, 0)?.guid();
        valid(!guids.is_null(), "portguids is NULL")?;
        // SAFETY: the contract, and there is room for two.
        unsafe { guids.write([0, guid.get().to_be()]) };
        Ok(2)
    }

    fn umad_get_ca(name: *const c_char, into: Out<'_, umad_ca>) -> Negated {
        // SAFETY: the contract.
        unsafe { select(name, 0) }?;
        let (into, attr) = (given(into, "ca")?, lock().adapter.describe()?.query_device()?);
        let mut ca = umad_ca {
            ca_name: c_text(SOFTWARE_ADAPTER),
            node_type: fit(IBV_NODE_CA, "node_type")?,
            numports: 1,
            fw_ver: c_text(attr.firmware_version().as_str()),
            ca_type: c_text("bareverbs"),
            hw_ver: c_text(&attr.hardware_version().to_string()),
            node_guid: attr.node_guid().get().to_be(),
            system_guid: attr.system_image_guid().get().to_be(),
            ..Default::default()
        };
        ca.ports[1] = Box::into_raw(Box::new(port()?));
        into.write(ca);
        Ok(0)
    }

    fn umad_release_ca(ca: Option<&mut umad_ca>) -> Negated {
        let port = std::mem::take(&mut given(ca, "ca")?.ports[1]);
        valid(!port.is_null(), "ca has been released")?;
        // SAFETY: the contract, so `umad_get_ca` made it.
        unsafe { release(&mut Box::from_raw(port)) };
        Ok(0)
    }

    fn umad_get_port(name: *const c_char, number: c_int, into: Out<'_, umad_port>) -> Negated {
        // SAFETY: the contract.
        unsafe { select(name, number) }?;
        given(into, "port")?.write(port()?);
        Ok(0)
    }

    fn umad_release_port(port: Option<&mut umad_port>) -> Negated {
        // SAFETY: the contract.
        unsafe { release(given(port, "port")?) };
        Ok(0)
    }

    fn umad_get_issm_path() -> Negated {
        Err(Failure::unsupported("a subnet manager on Ethernet"))
    }
}
