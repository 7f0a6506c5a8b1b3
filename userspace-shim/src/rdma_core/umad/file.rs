//! An open port of libibumad's.

use std::ffi::{CStr, c_int};
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd};

use bareverbs::mad::{AgentConfig, MAD_LEN, Oui, Patience};
use bareverbs::{Error, Port, Result, Status};
use zerocopy::IntoBytes;

use super::watcher::Watcher;
use crate::rdma_core::errno;
use crate::rdma_core::ffi::{Umad, ib_mad_addr, ib_user_mad, umad_reg_attr};

/// What Linux puts before each message.
const PREFIX_LEN: usize = size_of::<ib_user_mad>();

/// Linux's number for an agent on one open port.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct AgentId(u32);

/// What a read gives.
pub(super) struct Delivery {
    pub(super) agent: AgentId,
    /// If this is one of the agent's own messages, why it has failed.
    pub(super) errno: Option<c_int>,
    /// Whether that message was to have a response.
    pub(super) was_patient: bool,
    pub(super) address: ib_mad_addr,
    pub(super) message: Vec<u8>,
}

pub(super) struct PortFile {
    umad: &'static Umad,
    id: c_int,
    pub(super) port: Port,
    watcher: Option<Watcher>,
}

/// Room for a prefix and a message of `len` bytes, aligned for the prefix.
fn packet(len: usize) -> Vec<u64> {
    vec![0; (PREFIX_LEN + len).div_ceil(size_of::<u64>())]
}

impl PortFile {
    /// Opens it, and has it make the epoll set readable whenever it has something.
    pub(super) fn open(
        umad: &'static Umad,
        adapter: &CStr,
        port: Port,
        set: BorrowedFd<'_>,
    ) -> Result<Self> {
        // SAFETY: the name is a C string.
        let id = unsafe { (umad.umad_open_port)(adapter.as_ptr(), port.get().into()) };
        if id < 0 {
            return Err(match errno::last() {
                libc::EACCES | libc::EPERM => Error::new(
                    Status::AccessViolation,
                    "the port's umad file in /dev/infiniband is closed to this user",
                ),
                errno @ (libc::EMFILE | libc::ENFILE) => errno::error(errno, "files"),
                _ => Error::new(Status::NotSupported, "the port has no umad file: load ib_umad"),
            });
        }
        let mut file = Self { umad, id, port, watcher: None };
        // SAFETY: it takes nothing. The size is settled once a port is open.
        if unsafe { (umad.umad_size)() } != PREFIX_LEN {
            return Err(Error::new(
                Status::NotSupported,
                "the kernel's ib_umad has no P_Key indices",
            ));
        }
        let failed = |error: io::Error| errno::error(error.raw_os_error().unwrap_or(0), "epoll");
        match file.join(set) {
            // ibsim's descriptor exists only in the functions of libc that it replaces.
            Err(error) if error.raw_os_error() == Some(libc::EBADF) => {
                // SAFETY: the watcher ends before the port is closed.
                let wait = move |millis| unsafe { (umad.umad_poll)(id, millis) } == 0;
                file.watcher = Some(Watcher::spawn(set, wait).map_err(failed)?);
            }
            joined => joined.map_err(failed)?,
        }
        Ok(file)
    }

    fn join(&self, set: BorrowedFd<'_>) -> io::Result<()> {
        let mut event = libc::epoll_event { events: libc::EPOLLIN.cast_unsigned(), u64: 0 };
        // SAFETY: the port is open, and the kernel checks the descriptor. Closing it leaves the set.
        let result = unsafe {
            let fd = (self.umad.umad_get_fd)(self.id);
            libc::fcntl(fd, libc::F_SETFD, libc::FD_CLOEXEC);
            libc::epoll_ctl(set.as_raw_fd(), libc::EPOLL_CTL_ADD, fd, &mut event)
        };
        if result == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
    }

    pub(super) fn register(&self, config: &AgentConfig) -> Result<AgentId> {
        let methods = config.methods().bits();
        let mut attr = umad_reg_attr {
            mgmt_class: config.class().get(),
            mgmt_class_version: config.class_version(),
            flags: 0,
            method_mask: [(methods & 0xffff_ffff_ffff_ffff) as u64, (methods >> 64) as u64],
            oui: config.oui().map_or(0, Oui::get),
            rmpp_version: config.has_rmpp().into(),
        };
        // Linux has one error for all that is wrong, so what else it refuses is looked at first.
        let is_known = attr.mgmt_class < 0x50 || config.class().is_subnet();
        if !is_known || attr.mgmt_class_version >= 0x83 {
            return Err(Error::new(Status::NotSupported, "Linux has no such class or version"));
        }
        let mut id = 0;
        // SAFETY: the port is open.
        match unsafe { (self.umad.umad_register2)(self.id, &mut attr, &mut id) } {
            0 => Ok(AgentId(id)),
            libc::EINVAL if methods != 0 => {
                Err(Error::new(Status::AddressInUse, "another agent has one of those methods"))
            }
            libc::EPROTONOSUPPORT => {
                Err(Error::new(Status::NotSupported, "the port has no such class"))
            }
            libc::ENOMEM => {
                Err(Error::new(Status::InsufficientResources, "Linux's agents on the port"))
            }
            errno => Err(errno::error(errno, "agent")),
        }
    }

    pub(super) fn unregister(&self, agent: AgentId) {
        // SAFETY: the port is open. This fails only if the device has gone, and the agent with it.
        unsafe { (self.umad.umad_unregister)(self.id, agent.0.cast_signed()) };
    }

    /// With a timeout, Linux waits for a response.
    pub(super) fn send(
        &self,
        agent: AgentId,
        to: ib_mad_addr,
        message: &[u8],
        patience: Patience,
    ) -> Result<()> {
        let len = c_int::try_from(message.len())
            .map_err(|_| Error::new(Status::BufferOverflow, "the MAD"))?;
        let millis = c_int::try_from(patience.timeout().as_nanos().div_ceil(1_000_000))
            .unwrap_or(c_int::MAX);
        let mut packet = packet(message.len());
        packet.as_mut_bytes()[PREFIX_LEN..][..message.len()].copy_from_slice(message);
        let (start, agent) = (packet.as_mut_ptr(), agent.0.cast_signed());
        // SAFETY: the port is open, and the packet has room for a prefix and then `len` bytes.
        let result = unsafe {
            start.cast::<ib_user_mad>().write(ib_user_mad { addr: to, ..Default::default() });
            (self.umad.umad_send)(
                self.id,
                agent,
                start.cast(),
                len,
                millis,
                patience.retries().into(),
            )
        };
        if result == 0 {
            Ok(())
        } else {
            Err(errno::error(errno::last(), "the MAD or its address"))
        }
    }

    /// The oldest message of any agent.
    pub(super) fn recv(&self) -> Result<Option<Delivery>> {
        let mut room = MAD_LEN;
        loop {
            let (mut packet, mut len) = (packet(room), c_int::try_from(room).unwrap_or(c_int::MAX));
            // SAFETY: the port is open, and the packet has room for a prefix and then `len` bytes.
            let result =
                unsafe { (self.umad.umad_recv)(self.id, packet.as_mut_ptr().cast(), &mut len, 0) };
            let len = usize::try_from(len).unwrap_or(0);
            match result.saturating_neg() {
                ..=0 => return Ok(Some(Delivery::new(&packet, len.min(room)))),
                // Linux keeps the message, and has said how long it is.
                libc::ENOSPC if len > room => room = len,
                libc::EAGAIN | libc::EINTR => return Ok(None),
                errno => return Err(errno::error(errno, "the port's umad file")),
            }
        }
    }

    /// Call it before reading all that there is.
    pub(super) fn acknowledge(&self) {
        self.watcher.iter().for_each(Watcher::acknowledge);
    }
}

impl Delivery {
    fn new(packet: &[u64], len: usize) -> Self {
        let message = packet.as_bytes()[PREFIX_LEN..][..len].to_vec();
        // SAFETY: the packet has room for a prefix, as the line above has checked, and any bytes are one.
        let prefix = unsafe { packet.as_ptr().cast::<ib_user_mad>().read() };
        Self {
            agent: AgentId(prefix.agent_id),
            errno: (prefix.status != 0).then_some(prefix.status.cast_signed()),
            was_patient: prefix.timeout_ms != 0,
            address: prefix.addr,
            message,
        }
    }
}

impl Drop for PortFile {
    fn drop(&mut self) {
        self.watcher = None;
        // SAFETY: it is open, and nothing uses it any more.
        unsafe { (self.umad.umad_close_port)(self.id) };
    }
}
