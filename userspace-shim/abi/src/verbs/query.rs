//! The device's and the port's attributes and tables.

use std::ffi::{c_int, c_uint, c_void};
use std::mem::offset_of;

use bareverbs::{Capabilities, DeviceAttr, Gid, Mtu, Port};
use bareverbs_shim::AnyDevice;

use super::device_memory;
use crate::entry::{Errno, Minus, NegatedSize, Number, Out, c_text, entries, run, write_sized};
use crate::failure::{Failure, Result, fit, given, valid};
use crate::ffi::*;
use crate::process::lock;

/// Programs take 0 for a fault. This has the bit of a locally assigned identifier, and "bv".
const VENDOR: u32 = 0x02_6276;
/// `IBV_GID_TYPE_SYSFS_ROCE_V2`, of the providers' header.
const SYSFS_ROCE_V2: c_uint = 1;

/// What the adapter can do, but libibverbs has no call for.
const OUT_OF_REACH: Capabilities = Capabilities::SHUTDOWN_PORT.union(Capabilities::NOTIFY_AFTER_N);

fn device_attr(attr: &DeviceAttr) -> ibv_device_attr {
    let int = |limit: u32| c_int::try_from(limit).unwrap_or(c_int::MAX);
    let flags = attr.capabilities().difference(OUT_OF_REACH).bits() & u64::from(u32::MAX);
    ibv_device_attr {
        fw_ver: c_text(attr.firmware_version().as_str()),
        node_guid: attr.node_guid().get().to_be(),
        sys_image_guid: attr.system_image_guid().get().to_be(),
        max_mr_size: attr.max_region_size(),
        page_size_cap: attr.page_sizes(),
        vendor_id: VENDOR,
        max_qp: int(attr.max_qps()),
        max_qp_wr: int(attr.max_queue_depth()),
        device_cap_flags: flags.try_into().unwrap_or(0),
        max_sge: int(attr.max_segments()),
        max_sge_rd: int(attr.max_segments()),
        max_cq: int(attr.max_cqs()),
        max_cqe: int(attr.max_cq_depth()),
        max_mr: int(attr.max_regions()),
        max_pd: int(attr.max_pds()),
        max_qp_rd_atom: int(attr.max_responder_resources()),
        max_res_rd_atom: int(attr.max_total_responder_resources()),
        max_qp_init_rd_atom: int(attr.max_initiator_depth()),
        atomic_cap: attr.atomicity().code().into(),
        max_mw: int(attr.max_windows()),
        max_mcast_grp: int(attr.max_multicast_groups()),
        max_mcast_qp_attach: int(attr.max_qps_per_group()),
        max_total_mcast_qp_attach: int(attr.max_multicast_attachments()),
        max_ah: int(attr.max_address_handles()),
        max_srq: int(attr.max_srqs()),
        max_srq_wr: int(attr.max_srq_depth()),
        max_srq_sge: int(attr.max_srq_segments()),
        max_pkeys: attr.max_pkeys(),
        local_ca_ack_delay: attr.ack_delay(),
        phys_port_cnt: attr.port_count(),
        ..Default::default()
    }
}

fn port_attr(port: u8) -> Result<ibv_port_attr> {
    let attr = lock().adapter.describe()?.query_port(Port::new(port))?;
    let mtu = |mtu: Option<Mtu>| mtu.map_or(0, |mtu| mtu.code().into());
    Ok(ibv_port_attr {
        state: attr.state().code().into(),
        max_mtu: mtu(attr.max_mtu()),
        active_mtu: mtu(attr.active_mtu()),
        gid_tbl_len: fit(attr.gid_table_len(), "gid_tbl_len")?,
        port_cap_flags: attr.capabilities().bits(),
        max_msg_sz: attr.max_message_size(),
        bad_pkey_cntr: attr.bad_pkey_count(),
        qkey_viol_cntr: attr.bad_qkey_count(),
        pkey_tbl_len: attr.pkey_table_len(),
        max_vl_num: attr.max_vls(),
        active_width: attr.active_width(),
        // The field ends at NDR.
        active_speed: attr.active_speed().try_into().unwrap_or(1 << 7),
        phys_state: attr.physical_state(),
        link_layer: attr.link_layer().code(),
        // IBV_QPF_GRH_REQUIRED
        flags: 1,
        ..Default::default()
    })
}

/// `None` if the entry is empty.
fn gid_entry(device: &AnyDevice, port: u8, index: u32) -> Result<Option<ibv_gid_entry>> {
    let gid = device.query_gid(Port::new(port), index)?;
    Ok((gid != Gid::ZERO).then_some(ibv_gid_entry {
        gid: ibv_gid { raw: gid.octets() },
        gid_index: index,
        port_num: port.into(),
        gid_type: IBV_GID_TYPE_ROCE_V2,
        ndev_ifindex: 0,
    }))
}

fn check_entries(flags: u32, size: usize) -> Result<()> {
    valid(flags == 0, "flags must be 0")?;
    valid(size >= size_of::<ibv_gid_entry>(), "entry_size is too small")
}

/// What the header's `ibv_query_port` calls.
pub(super) unsafe extern "C" fn query_port(
    _: *mut ibv_context,
    port: u8,
    attr: *mut ibv_port_attr,
    size: usize,
) -> c_int {
    // SAFETY: the contract.
    run::<Errno>("ibv_query_port", || unsafe { write_sized(attr, size, &port_attr(port)?) })
}

entries! {
    fn ibv_query_device(_: *mut ibv_context, attr: Out<'_, ibv_device_attr>) -> Errno {
        given(attr, "device_attr")?.write(device_attr(&lock().adapter.describe()?.query_device()?));
        Ok(())
    }

    fn ibv_query_device_ex(
        _: *mut ibv_context,
        _: *const c_void,
        attr: *mut ibv_device_attr_ex,
        size: usize,
    ) -> Errno {
        let orig_attr = device_attr(&lock().adapter.describe()?.query_device()?);
        let ud = IBV_ODP_SUPPORT_SEND | IBV_ODP_SUPPORT_RECV | IBV_ODP_SUPPORT_SRQ_RECV;
        let uc = ud | IBV_ODP_SUPPORT_WRITE;
        let rc = uc | IBV_ODP_SUPPORT_READ | IBV_ODP_SUPPORT_ATOMIC;
        let extended = ibv_device_attr_ex {
            orig_attr,
            odp_caps: ibv_odp_caps {
                general_caps: IBV_ODP_SUPPORT | IBV_ODP_SUPPORT_IMPLICIT,
                per_transport_caps: [rc, uc, ud],
            },
            device_cap_flags_ex: u64::from(orig_attr.device_cap_flags) | DEVICE_ATOMIC_WRITE,
            max_dm_size: device_memory::MAX_BYTES as u64,
            phys_port_cnt_ex: orig_attr.phys_port_cnt.into(),
            ..Default::default()
        };
        // SAFETY: the contract.
        unsafe { write_sized(attr, size, &extended) }
    }

    /// The exported function is for programs whose struct ends with `flags`.
    fn ibv_query_port(_: *mut ibv_context, port: u8, attr: *mut ibv_port_attr) -> Errno {
        // SAFETY: the contract.
        unsafe { write_sized(attr, offset_of!(ibv_port_attr, port_cap_flags2), &port_attr(port)?) }
    }

    fn ibv_query_gid(_: *mut ibv_context, port: u8, index: c_int, gid: Out<'_, [u8; 16]>) -> Minus {
        let found = lock().adapter.describe()?.query_gid(Port::new(port), fit(index, "index")?)?;
        given(gid, "gid")?.write(found.octets());
        Ok(())
    }

    fn ibv_query_gid_type(_: *mut ibv_context, port: u8, index: u32, kind: Out<'_, c_uint>) -> Minus {
        lock().adapter.describe()?.query_gid(Port::new(port), index)?;
        given(kind, "type")?.write(SYSFS_ROCE_V2);
        Ok(())
    }

    fn _ibv_query_gid_ex(
        _: *mut ibv_context,
        port: u32,
        index: u32,
        entry: *mut ibv_gid_entry,
        flags: u32,
        size: usize,
    ) -> Errno {
        check_entries(flags, size)?;
        let found = gid_entry(lock().adapter.describe()?, fit(port, "port_num")?, index)?;
        let found = found.ok_or_else(|| Failure::new(libc::ENODATA, "that entry is empty"))?;
        // SAFETY: the contract.
        unsafe { write_sized(entry, size, &found) }
    }

    fn _ibv_query_gid_table(
        _: *mut ibv_context,
        entries: *mut ibv_gid_entry,
        room: usize,
        flags: u32,
        size: usize,
    ) -> NegatedSize {
        check_entries(flags, size)?;
        let (mut state, mut count) = (lock(), 0);
        let device = state.adapter.describe()?;
        for index in 0..device.query_port(Port::FIRST)?.gid_table_len() {
            if let Some(entry) = gid_entry(device, Port::FIRST.get(), index)? {
                valid(count < room, "max_entries is below the number of GIDs")?;
                // SAFETY: the contract, and this is one of the `room` entries.
                unsafe { write_sized(entries.wrapping_byte_add(count * size), size, &entry) }?;
                count += 1;
            }
        }
        fit(count, "the number of GIDs")
    }

    fn ibv_query_pkey(_: *mut ibv_context, port: u8, index: c_int, pkey: Out<'_, Be16>) -> Minus {
        let found = lock().adapter.describe()?.query_pkey(Port::new(port), fit(index, "index")?)?;
        given(pkey, "pkey")?.write(found.get().to_be());
        Ok(())
    }

    fn ibv_get_pkey_index(_: *mut ibv_context, port: u8, pkey: Be16) -> Number {
        let (mut state, port) = (lock(), Port::new(port));
        let device = state.adapter.describe()?;
        let is_it = |&index: &u16| device.query_pkey(port, index).is_ok_and(|it| it.get().to_be() == pkey);
        let found = (0..device.query_port(port)?.pkey_table_len()).find(is_it);
        found.map(c_int::from).ok_or_else(|| Failure::new(libc::ENOENT, "the port has no such P_Key"))
    }
}
