//! Setting the socket up, and its system calls.

use std::ops::RangeInclusive;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::Arc;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use rustix::net::xdp::{
    SocketAddrXdp, SocketAddrXdpFlags, XdpOptionsFlags, XdpUmemReg, XdpUmemRegFlags,
};
use rustix::net::{self, AddressFamily, SendFlags, SocketFlags, SocketType, sockopt};

use super::mapping::Mapping;
use super::{CHUNK, Receiver, Sender, receiver, sender};
use crate::link::sys::socket::set_send_budget;

/// The bytes that a socket locks.
pub(crate) const MEMORY: usize = (receiver::CHUNKS + sender::CHUNKS) * CHUNK;

pub(crate) struct XdpSocket(OwnedFd);

impl XdpSocket {
    /// For frames with one of `lens`. `ENOBUFS` means that the memory could not be locked.
    pub(crate) fn new(lens: RangeInclusive<usize>) -> Result<(Self, Receiver, Sender), Errno> {
        let fd = net::socket_with(AddressFamily::XDP, SocketType::RAW, SocketFlags::CLOEXEC, None)?;
        let memory = Arc::new(Mapping::anonymous(MEMORY)?);
        let region = XdpUmemReg {
            addr: memory.at(0, MEMORY).as_ptr().expose_provenance() as u64,
            len: MEMORY as u64,
            chunk_size: CHUNK as u32,
            headroom: 0,
            flags: XdpUmemRegFlags::empty(),
            tx_metadata_len: 0,
        };
        sockopt::set_xdp_umem_reg(&fd, region)?;
        // Each ring has a place for every chunk that uses it, so none is ever full.
        sockopt::set_xdp_umem_fill_ring_size(&fd, receiver::CHUNKS as u32)?;
        sockopt::set_xdp_rx_ring_size(&fd, receiver::CHUNKS as u32)?;
        sockopt::set_xdp_tx_ring_size(&fd, sender::CHUNKS as u32)?;
        sockopt::set_xdp_umem_completion_ring_size(&fd, sender::CHUNKS as u32)?;
        set_send_budget(fd.as_fd(), sender::CHUNKS as _);
        let layout = sockopt::xdp_mmap_offsets(&fd)?;
        let sender = Sender::new(fd.as_fd(), &layout, memory.clone(), *lens.end())?;
        let receiver = Receiver::new(fd.as_fd(), &layout, memory, lens)?;
        Ok((Self(fd), receiver, sender))
    }

    /// Unless `must_copy`, the kernel tries zero-copy first. `takes_parts` allows frames that lie in
    /// several chunks.
    pub(crate) fn bind(
        &self,
        interface: u32,
        queue: u32,
        must_copy: bool,
        takes_parts: bool,
    ) -> Result<(), Errno> {
        let mut flags = SocketAddrXdpFlags::XDP_USE_NEED_WAKEUP;
        flags.set(SocketAddrXdpFlags::XDP_COPY, must_copy);
        flags.set(SocketAddrXdpFlags::XDP_USE_SG, takes_parts);
        net::bind(&self.0, &SocketAddrXdp::new(flags, interface, queue))
    }

    pub(crate) fn is_zero_copy(&self) -> bool {
        sockopt::xdp_options(&self.0)
            .is_ok_and(|options| options.contains(XdpOptionsFlags::XDP_OPTIONS_ZEROCOPY))
    }

    /// In copy mode, sends queued frames. `EBUSY` means that the last of them was dropped, and `EAGAIN`
    /// that some are left.
    pub(crate) fn send(&self) -> Result<(), Errno> {
        net::send(&self.0, &[], SendFlags::DONTWAIT).map(drop)
    }

    /// Wakes a zero-copy driver for whichever rings ask for it, which only `poll` does in one call.
    pub(crate) fn wake_driver(&self) {
        _ = poll(&mut [PollFd::new(&self.0, PollFlags::IN)], Some(&Timespec::default()));
    }

    /// How many frames found no chunk, or 0 if the kernel does not say.
    pub(crate) fn overruns(&self) -> u64 {
        sockopt::xdp_statistics(&self.0)
            .map_or(0, |counts| counts.rx_dropped + counts.rx_ring_full.unwrap_or(0))
    }
}

impl AsFd for XdpSocket {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}
