//! Options of UDP, packet and XDP sockets.

use std::mem;
use std::os::fd::{AsRawFd, BorrowedFd};

use bareverbs_hal::MacAddr;
use libc::{c_int, sock_filter};
use rustix::io::Errno;

use super::check;

/// # Safety
///
/// If the kernel takes part of `value` for a pointer, it must be valid for what the option reads.
unsafe fn set<T>(
    socket: BorrowedFd<'_>,
    level: c_int,
    name: c_int,
    value: &T,
) -> Result<(), Errno> {
    let (value, len) = (std::ptr::from_ref(value).cast(), size_of::<T>() as _);
    // SAFETY: the kernel reads at most `len` bytes of `value`. The caller vouches for the rest.
    check(unsafe { libc::setsockopt(socket.as_raw_fd(), level, name, value, len) }).map(drop)
}

/// Whether the kernel can cut one message into datagrams. One that cannot would ignore the request,
/// and send them as one.
pub(crate) fn has_segmentation(socket: BorrowedFd<'_>) -> bool {
    // SAFETY: the option is an integer.
    unsafe { set::<c_int>(socket, libc::SOL_UDP, libc::UDP_SEGMENT, &0) }.is_ok()
}

/// Lets the kernel join received datagrams, if it can.
pub(crate) fn allow_joining(socket: BorrowedFd<'_>) {
    // SAFETY: the option is an integer.
    _ = unsafe { set::<c_int>(socket, libc::SOL_UDP, libc::UDP_GRO, &1) };
}

/// How many messages found the receive buffer full, or 0 if the kernel does not say.
pub(crate) fn overruns(socket: BorrowedFd<'_>) -> u64 {
    const DROPS: usize = libc::SK_MEMINFO_DROPS as usize;
    let mut info = [0u32; DROPS + 1];
    let (to, mut len) = (info.as_mut_ptr().cast(), size_of_val(&info) as _);
    // SAFETY: the kernel writes at most `len` bytes, and any are valid.
    unsafe {
        libc::getsockopt(socket.as_raw_fd(), libc::SOL_SOCKET, libc::SO_MEMINFO, to, &mut len)
    };
    info[DROPS].into()
}

/// Replaces the program that picks the frames which a socket gets.
pub(crate) fn attach_filter(socket: BorrowedFd<'_>, program: &[sock_filter]) -> Result<(), Errno> {
    let len = program.len().try_into().map_err(|_| Errno::INVAL)?;
    let program = libc::sock_fprog { len, filter: program.as_ptr().cast_mut() };
    // SAFETY: the kernel copies `len` instructions, which are there.
    unsafe { set(socket, libc::SOL_SOCKET, libc::SO_ATTACH_FILTER, &program) }
}

/// Starts a packet socket on frames of every protocol on one interface.
pub(crate) fn bind_packet(socket: BorrowedFd<'_>, interface: u32) -> Result<(), Errno> {
    // SAFETY: it holds only integers.
    let mut address: libc::sockaddr_ll = unsafe { mem::zeroed() };
    address.sll_family = libc::AF_PACKET as _;
    address.sll_protocol = (libc::ETH_P_ALL as u16).to_be();
    address.sll_ifindex = interface as _;
    let len = size_of_val(&address) as _;
    // SAFETY: the kernel reads `len` bytes, which are there.
    check(unsafe { libc::bind(socket.as_raw_fd(), (&raw const address).cast(), len) }).map(drop)
}

/// Has an interface start or stop accepting frames for `mac`, for as long as the socket is open.
pub(crate) fn set_membership(
    socket: BorrowedFd<'_>,
    interface: u32,
    mac: MacAddr,
    accept: bool,
) -> Result<(), Errno> {
    let [a, b, c, d, e, f] = mac.octets();
    let kind = if mac.is_multicast() { libc::PACKET_MR_MULTICAST } else { libc::PACKET_MR_UNICAST };
    let request = libc::packet_mreq {
        mr_ifindex: interface as _,
        mr_type: kind as _,
        mr_alen: 6,
        mr_address: [a, b, c, d, e, f, 0, 0],
    };
    let name = if accept { libc::PACKET_ADD_MEMBERSHIP } else { libc::PACKET_DROP_MEMBERSHIP };
    // SAFETY: the option holds no pointer.
    unsafe { set(socket, libc::SOL_PACKET, name, &request) }
}

/// Lets an XDP socket in copy mode send this many frames in one system call, if the kernel can.
pub(crate) fn set_send_budget(socket: BorrowedFd<'_>, frames: c_int) {
    const XDP_MAX_TX_SKB_BUDGET: c_int = 9;
    // SAFETY: the option is an integer.
    _ = unsafe { set(socket, libc::SOL_XDP, XDP_MAX_TX_SKB_BUDGET, &frames) };
}
