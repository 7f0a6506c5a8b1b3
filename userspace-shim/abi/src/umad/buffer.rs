//! The header that comes before each MAD in a program's buffer.

use std::ffi::c_int;
use std::sync::atomic::{AtomicI32, Ordering};

use crate::entry::{Negated, Plain, Pointer, Void, array, entries};
use crate::failure::{Result, fit, given};
use crate::ffi::*;

type Header<'a> = Option<&'a mut ib_user_mad>;

fn set_address(umad: Header<'_>, lid: Be16, qpn: Be32, sl: c_int, qkey: Be32) -> Result<c_int> {
    let to = &mut given(umad, "umad")?.addr;
    (to.lid, to.qpn, to.sl, to.qkey) = (lid, qpn, fit(sl, "sl")?, qkey);
    Ok(0)
}

fn describe(address: &ib_mad_addr) -> String {
    let (qpn, qkey, lid) =
        (u32::from_be(address.qpn), u32::from_be(address.qkey), u16::from_be(address.lid));
    let gid = bareverbs::Gid::new(address.gid).ip();
    let route = if address.grh_present == 0 {
        String::new()
    } else {
        format!(", GID {gid} from index {}", address.gid_index)
    };
    format!("QP {qpn}, Q_Key {qkey:#x}, LID {lid}, SL {}{route}", address.sl)
}

entries! {
    fn umad_size() -> Plain<usize> {
        Ok(size_of::<ib_user_mad>())
    }

    fn umad_get_mad(umad: *mut ib_user_mad) -> Pointer<ib_user_mad> {
        Ok(umad.wrapping_add(1))
    }

    fn umad_get_mad_addr(umad: Header<'_>) -> Pointer<ib_mad_addr> {
        Ok(&raw mut given(umad, "umad")?.addr)
    }

    fn umad_status(umad: Option<&ib_user_mad>) -> Negated {
        Ok(given(umad, "umad")?.status.cast_signed())
    }

    fn umad_set_addr(umad: Header<'_>, lid: c_int, qpn: u32, sl: c_int, qkey: u32) -> Negated {
        set_address(umad, fit::<u16, _>(lid & 0xffff, "dlid")?.to_be(), qpn.to_be(), sl, qkey.to_be())
    }

    fn umad_set_addr_net(umad: Header<'_>, lid: Be16, qpn: Be32, sl: c_int, qkey: Be32) -> Negated {
        set_address(umad, lid, qpn, sl, qkey)
    }

    fn umad_set_grh(umad: *mut ib_user_mad, route: *const ib_mad_addr) -> Negated {
        // SAFETY: the contract. `route` may be in the header, so it is copied first.
        let (route, umad) = unsafe { (route.as_ref().copied(), umad.as_mut()) };
        let to = &mut given(umad, "umad")?.addr;
        to.grh_present = route.is_some().into();
        if let Some(route) = route {
            (to.gid, to.gid_index, to.flow_label) = (route.gid, route.gid_index, route.flow_label.to_be());
            (to.hop_limit, to.traffic_class) = (route.hop_limit, route.traffic_class);
        }
        Ok(0)
    }

    fn umad_set_pkey(umad: Header<'_>, index: c_int) -> Negated {
        given(umad, "umad")?.addr.pkey_index = fit(index, "pkey_index")?;
        Ok(0)
    }

    fn umad_get_pkey(umad: Option<&ib_user_mad>) -> Negated {
        Ok(given(umad, "umad")?.addr.pkey_index.into())
    }

    /// A level above 0 turns on what `BAREVERBS_LOG=debug` does.
    fn umad_debug(level: c_int) -> Negated {
        static LEVEL: AtomicI32 = AtomicI32::new(0);
        if level >= 0 {
            LEVEL.store(level, Ordering::Relaxed);
        }
        if level > 0 {
            crate::logging::start();
            log::set_max_level(log::max_level().max(log::LevelFilter::Debug));
        }
        Ok(LEVEL.load(Ordering::Relaxed))
    }

    fn umad_addr_dump(address: Option<&ib_mad_addr>) -> Void {
        eprintln!("{}", describe(given(address, "addr")?));
        Ok(())
    }

    fn umad_dump(umad: *const ib_user_mad) -> Void {
        // SAFETY: the contract.
        let header = given(unsafe { array(umad, 1, "umad") }?.first(), "umad")?;
        let ib_user_mad { agent_id, status, timeout_ms, addr, .. } = header;
        eprintln!("agent {agent_id}, status {status}, timeout {timeout_ms} ms, {}", describe(addr));
        Ok(())
    }
}
