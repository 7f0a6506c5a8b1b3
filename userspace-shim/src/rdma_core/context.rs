//! An open libibverbs device, and the questions that it answers.

use std::ffi::c_uint;
use std::io;
use std::os::fd::BorrowedFd;
use std::path::PathBuf;
use std::ptr::{self, NonNull};

use bareverbs::{
    Error, Gid, Lid, LinkLayer, Mtu, Pkey, Port, PortAttr, PortCapabilities, PortState, Result,
    Status, Text,
};

use super::errno::{self, check};
use super::ffi::*;
use super::list::{DeviceList, text};

pub(super) struct Context {
    pub(super) verbs: &'static Verbs,
    pub(super) ops: Ops,
    pub(super) name: Text,
    /// The name of its character device, such as `uverbs0`.
    pub(super) node_name: Text,
    /// Whether it speaks InfiniBand's transport, as RoCE does and iWARP does not.
    pub(super) is_infiniband: bool,
    raw: NonNull<ibv_context>,
}

// SAFETY: a context belongs to no thread.
unsafe impl Send for Context {}
// SAFETY: none of its fields changes, and libibverbs takes calls from any number of threads.
unsafe impl Sync for Context {}

/// The driver's data path, which the provider keeps a copy of to save each call a load.
#[derive(Clone, Copy)]
pub(super) struct Ops {
    pub(super) post_send: PostSend,
    pub(super) post_recv: PostRecv,
    /// A driver with no SRQs need not have it.
    pub(super) post_srq_recv: Option<PostSrqRecv>,
    pub(super) poll_cq: PollCq,
    pub(super) req_notify_cq: ReqNotifyCq,
}

impl Ops {
    fn of(table: &ibv_context_ops) -> Option<Self> {
        Some(Self {
            post_send: table.post_send?,
            post_recv: table.post_recv?,
            post_srq_recv: table.post_srq_recv,
            poll_cq: table.poll_cq?,
            req_notify_cq: table.req_notify_cq?,
        })
    }
}

impl Context {
    pub(super) fn open(name: &str) -> io::Result<Self> {
        let list = DeviceList::new()?;
        let verbs = list.verbs;
        let Some((listed, device)) = list.iter().find(|(listed, _)| listed.name() == name) else {
            let text = format!("Linux has no RDMA device named {name}");
            return Err(io::Error::new(io::ErrorKind::NotFound, text));
        };
        // SAFETY: the list keeps the device alive.
        let Some(raw) = NonNull::new(unsafe { (verbs.ibv_open_device)(device.as_ptr()) }) else {
            let error = io::Error::last_os_error();
            return Err(io::Error::new(error.kind(), format!("cannot open {name}: {error}")));
        };
        // SAFETY: both are alive, and these parts of them never change.
        let (table, device) = unsafe { (&(*raw.as_ptr()).ops, device.as_ref()) };
        let Some(ops) = Ops::of(table) else {
            // SAFETY: the context is ours, and empty.
            unsafe { (verbs.ibv_close_device)(raw.as_ptr()) };
            return Err(Error::new(Status::NotSupported, "the driver has no data path").into());
        };
        Ok(Self {
            verbs,
            ops,
            name: listed.name,
            node_name: text(&device.dev_name),
            is_infiniband: device.transport_type == IBV_TRANSPORT_IB,
            raw,
        })
    }

    pub(super) const fn as_ptr(&self) -> *mut ibv_context {
        self.raw.as_ptr()
    }

    /// libibverbs has one of these for each device, whoever opens it.
    pub(super) fn device(&self) -> *mut ibv_device {
        // SAFETY: the context is open.
        unsafe { (*self.as_ptr()).device }
    }

    /// The driver's functions that make and destroy a memory window.
    pub(super) fn window_ops(&self) -> Result<(AllocMw, DeallocMw)> {
        // SAFETY: the context is open, and its table never changes.
        let table = unsafe { &(*self.as_ptr()).ops };
        table
            .alloc_mw
            .zip(table.dealloc_mw)
            .ok_or(Error::new(Status::NotSupported, "memory windows"))
    }

    /// The driver's newer functions, which libibverbs keeps in front of the context.
    pub(super) fn extensions(&self) -> verbs_context {
        let front = std::mem::offset_of!(verbs_context, context);
        let table = self.as_ptr().wrapping_byte_sub(front).cast::<verbs_context>();
        // SAFETY: the context is open. That mark says that `sz` is there, and `sz` says what else is.
        unsafe {
            let is_marked = (*self.as_ptr()).abi_compat.addr() == usize::MAX;
            let is_whole = is_marked && (*table).sz >= size_of::<verbs_context>();
            if is_whole { table.read() } else { verbs_context::default() }
        }
    }

    /// All 64 of the kernel's capability flags, or none if the driver does not give them.
    pub(super) fn extended_flags(&self) -> u64 {
        let (mut attr, size) = (ibv_device_attr_ex::default(), size_of::<ibv_device_attr_ex>());
        // SAFETY: the context is open, and `size` is that of the attributes.
        let ask =
            |query: QueryDeviceEx| unsafe { query(self.as_ptr(), ptr::null(), &mut attr, size) };
        if self.extensions().query_device_ex.map(ask) == Some(0) {
            attr.device_cap_flags_ex
        } else {
            0
        }
    }

    /// The node description, which only sysfs tells and takes.
    pub(super) fn description_file(&self) -> PathBuf {
        ["/sys/class/infiniband", self.name.as_str(), "node_desc"].iter().collect()
    }

    /// The open character device.
    pub(super) fn command_fd(&self) -> BorrowedFd<'_> {
        // SAFETY: the context keeps it open.
        unsafe { BorrowedFd::borrow_raw((*self.as_ptr()).cmd_fd) }
    }

    pub(super) fn async_fd(&self) -> BorrowedFd<'_> {
        // SAFETY: the context keeps it open.
        unsafe { BorrowedFd::borrow_raw((*self.as_ptr()).async_fd) }
    }

    pub(super) fn query_device(&self) -> Result<ibv_device_attr> {
        let mut attr = ibv_device_attr::default();
        // SAFETY: the context is open.
        check(unsafe { (self.verbs.ibv_query_device)(self.as_ptr(), &mut attr) }, "device")?;
        Ok(attr)
    }

    pub(super) fn query_port(&self, port: Port) -> Result<PortAttr> {
        let mut c = ibv_port_attr::default();
        // SAFETY: the context is open.
        check(unsafe { (self.verbs.ibv_query_port)(self.as_ptr(), port.get(), &mut c) }, "port")?;
        let attr = PortAttr::ZERO
            .with_capabilities(PortCapabilities::from_bits_retain(c.port_cap_flags))
            .with_gid_table_len(c.gid_tbl_len.try_into().unwrap_or(0))
            .with_max_message_size(c.max_msg_sz)
            .with_bad_pkey_count(c.bad_pkey_cntr)
            .with_bad_qkey_count(c.qkey_viol_cntr)
            .with_pkey_table_len(c.pkey_tbl_len)
            .with_lid(Lid::new(c.lid))
            .with_sm_lid(Lid::new(c.sm_lid))
            .with_state(PortState::from_code(code(c.state)))
            .with_lmc(c.lmc)
            .with_max_vls(c.max_vl_num)
            .with_sm_service_level(c.sm_sl)
            .with_subnet_timeout(c.subnet_timeout)
            .with_init_type_reply(c.init_type_reply)
            .with_active_width(c.active_width)
            .with_active_speed(c.active_speed.into())
            .with_physical_state(c.phys_state)
            .with_link_layer(LinkLayer::from_code(c.link_layer));
        let attr = mtu(c.max_mtu).map_or(attr, |mtu| attr.with_max_mtu(mtu));
        Ok(mtu(c.active_mtu).map_or(attr, |mtu| attr.with_active_mtu(mtu)))
    }

    /// `None` if the entry is empty.
    fn gid_entry(&self, port: Port, index: u32) -> Result<Option<ibv_gid_entry>> {
        let (mut entry, size) = (ibv_gid_entry::default(), size_of::<ibv_gid_entry>());
        let query = self.verbs._ibv_query_gid_ex;
        // SAFETY: the context is open, and `size` is that of the entry.
        match unsafe { query(self.as_ptr(), port.get().into(), index, &mut entry, 0, size) } {
            libc::ENODATA => Ok(None),
            result => check(result, "index").map(|()| Some(entry)),
        }
    }

    /// The entries that are not empty, as far as they can be read.
    pub(super) fn gid_entries(&self, port: Port) -> impl Iterator<Item = ibv_gid_entry> {
        let len = self.query_port(port).map_or(0, |attr| attr.gid_table_len());
        (0..len).map_while(move |index| self.gid_entry(port, index).ok()).flatten()
    }

    pub(super) fn query_gid(&self, port: Port, index: u32) -> Result<Gid> {
        Ok(self.gid_entry(port, index)?.map_or(Gid::ZERO, |entry| gid(entry.gid)))
    }

    /// Where `wanted` is in a port's table just now. Linux lists an address once for each version
    /// of RoCE, and version 1 is the last resort.
    pub(super) fn gid_index(&self, port: Port, wanted: Gid) -> Result<u8> {
        let mut found = None;
        for entry in self.gid_entries(port).filter(|entry| gid(entry.gid) == wanted) {
            let Ok(index) = u8::try_from(entry.gid_index) else { break };
            if entry.gid_type != IBV_GID_TYPE_ROCE_V1 {
                return Ok(index);
            }
            found = found.or(Some(index));
        }
        let subject = "the path's source is not among the port's first 256 GIDs";
        found.ok_or(Error::new(Status::InvalidAddress, subject))
    }

    pub(super) fn query_pkey(&self, port: Port, index: u16) -> Result<Pkey> {
        let (mut pkey, query) = (0, self.verbs.ibv_query_pkey);
        // SAFETY: the context is open.
        check(unsafe { query(self.as_ptr(), port.get(), index.into(), &mut pkey) }, "index")?;
        Ok(Pkey::new(u16::from_be(pkey)))
    }

    /// Whether Linux has begun to take the device from this process.
    pub(super) fn is_disowned(&self) -> bool {
        self.query_port(Port::FIRST).is_err_and(|error| error.status() == errno::REMOVED.status())
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        // SAFETY: the context is ours, and the kernel destroys whatever is left in it.
        unsafe { (self.verbs.ibv_close_device)(self.as_ptr()) };
    }
}

/// A C enum's value as the byte that bareverbs' enums are made from.
#[inline]
pub(super) fn code(value: c_uint) -> u8 {
    value.try_into().unwrap_or(u8::MAX)
}

pub(super) fn mtu(value: c_uint) -> Option<Mtu> {
    Mtu::from_code(code(value))
}

pub(super) fn gid(c: ibv_gid) -> Gid {
    // SAFETY: both fields are 16 plain bytes.
    Gid::new(unsafe { c.raw })
}
