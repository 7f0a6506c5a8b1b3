//! Many datagrams in one system call, with UDP's segmentation and receive offloads.
//!
//! A round trip has one message at a time, so that case sets up one header and makes the cheaper call.

use std::mem::{self, offset_of};
use std::net::{Ipv4Addr, SocketAddrV4};
use std::os::fd::{AsRawFd, BorrowedFd};
use std::ptr;

use libc::{c_int, cmsghdr, iovec, mmsghdr, sockaddr_in};
use rustix::io::Errno;
use rustix::net::AddressFamily;

use super::check;

/// The most messages in one call.
pub(crate) const BATCH: usize = 16;

/// Where a UDP datagram goes or came from, and in which class.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Remote {
    pub(crate) address: SocketAddrV4,
    pub(crate) traffic_class: u8,
}

/// One datagram, or several that lie end to end.
pub(crate) struct Departure<'a> {
    pub(crate) bytes: &'a [u8],
    /// The length of each datagram but the last, which may be shorter.
    pub(crate) segment: usize,
    pub(crate) to: Option<Remote>,
}

/// What was read into one buffer.
#[derive(Clone, Copy)]
pub(crate) struct Arrival {
    /// Longer than the buffer if some was cut off.
    pub(crate) len: usize,
    /// The length of each datagram but the last, which may be shorter.
    pub(crate) segment: usize,
    /// This means something only on a UDP socket.
    pub(crate) from: Remote,
}

impl Arrival {
    pub(crate) const fn single(len: usize) -> Self {
        let address = SocketAddrV4::new(Ipv4Addr::UNSPECIFIED, 0);
        Self { len, segment: len, from: Remote { address, traffic_class: 0 } }
    }
}

/// A control message, padded as `CMSG_SPACE` pads it.
#[repr(C)]
struct Control<T> {
    alignment: [usize; 0],
    header: cmsghdr,
    value: T,
}

impl<T> Control<T> {
    fn set(&mut self, level: c_int, kind: c_int, value: T) {
        self.header.cmsg_len = (offset_of!(Self, value) + size_of::<T>()) as _;
        (self.header.cmsg_level, self.header.cmsg_type, self.value) = (level, kind, value);
    }
}

/// All that a message's header points to, besides its bytes.
#[repr(C)]
struct Parts<C> {
    data: iovec,
    address: sockaddr_in,
    control: C,
}

/// A message uses neither, either or both.
#[repr(C)]
struct SendControls {
    segment: Control<u16>,
    traffic_class: Control<c_int>,
}

/// Room for the segment's length and for the class. That is one byte, but is padded to the same size.
type ReceiveControls = [Control<c_int>; 2];

impl Parts<SendControls> {
    fn describe(&mut self, message: &Departure<'_>, header: &mut libc::msghdr) {
        let Departure { bytes, segment, to } = *message;
        self.data = iovec { iov_base: bytes.as_ptr().cast_mut().cast(), iov_len: bytes.len() };
        (header.msg_iov, header.msg_iovlen) = (&raw mut self.data, 1);
        let Some(Remote { address, traffic_class }) = to else { return };
        self.address.sin_family = libc::AF_INET as _;
        self.address.sin_port = address.port().to_be();
        self.address.sin_addr.s_addr = address.ip().to_bits().to_be();
        header.msg_name = (&raw mut self.address).cast();
        header.msg_namelen = size_of::<sockaddr_in>() as _;

        self.control.segment.set(libc::SOL_UDP, libc::UDP_SEGMENT, segment as u16);
        self.control.traffic_class.set(libc::SOL_IP, libc::IP_TOS, traffic_class.into());
        let between = offset_of!(SendControls, traffic_class);
        let start = if segment < bytes.len() { 0 } else { between };
        let end = if traffic_class == 0 { between } else { size_of::<SendControls>() };
        header.msg_control = (&raw mut self.control).wrapping_byte_add(start).cast();
        header.msg_controllen = (end - start) as _;
    }
}

/// Sends up to [`BATCH`] of `messages`, and gives how many. An error is that of the first.
pub(crate) fn send<'a>(
    socket: BorrowedFd<'_>,
    mut messages: impl Iterator<Item = Departure<'a>>,
) -> Result<usize, Errno> {
    match [messages.next(), messages.next()] {
        [Some(only), None] => send_up_to::<1>(socket, [only].into_iter()),
        first => send_up_to::<BATCH>(socket, first.into_iter().flatten().chain(messages)),
    }
}

fn send_up_to<'a, const N: usize>(
    socket: BorrowedFd<'_>,
    messages: impl Iterator<Item = Departure<'a>>,
) -> Result<usize, Errno> {
    // SAFETY: these hold only integers and raw pointers, for which zero is valid.
    let (mut headers, mut parts): ([mmsghdr; N], [Parts<SendControls>; N]) =
        unsafe { mem::zeroed() };
    let mut count = 0;
    for ((header, parts), message) in headers.iter_mut().zip(&mut parts).zip(messages) {
        parts.describe(&message, &mut header.msg_hdr);
        count += 1;
    }
    let (socket, flags) = (socket.as_raw_fd(), libc::MSG_DONTWAIT | libc::MSG_NOSIGNAL);
    // SAFETY: the first `count` headers point into `parts` and at bytes borrowed for `'a`, with
    // their true lengths. The kernel writes only to the headers.
    unsafe {
        match &mut headers[..count] {
            [only] => check(libc::sendmsg(socket, &raw const only.msg_hdr, flags) as _).map(|_| 1),
            all => check(libc::sendmmsg(socket, all.as_mut_ptr(), count as _, flags as _)),
        }
    }
}

/// Reads a message into each of the first `N` of `buffers` while there are any, and gives how many.
pub(crate) fn receive<'a, const N: usize>(
    socket: BorrowedFd<'_>,
    family: AddressFamily,
    buffers: impl Iterator<Item = &'a mut [u8]>,
    arrivals: &mut [Arrival; BATCH],
) -> Result<usize, Errno> {
    // SAFETY: these hold only integers and raw pointers, for which zero is valid.
    let (mut headers, mut parts): ([mmsghdr; N], [Parts<ReceiveControls>; N]) =
        unsafe { mem::zeroed() };
    let mut count = 0;
    for ((header, parts), buffer) in headers.iter_mut().zip(&mut parts).zip(buffers) {
        let header = &mut header.msg_hdr;
        parts.data = iovec { iov_len: buffer.len(), iov_base: buffer.as_mut_ptr().cast() };
        (header.msg_iov, header.msg_iovlen) = (&raw mut parts.data, 1);
        // On a unix socket, room for a control message would let a peer pass descriptors in.
        if family == AddressFamily::INET {
            header.msg_name = (&raw mut parts.address).cast();
            header.msg_namelen = size_of::<sockaddr_in>() as _;
            header.msg_control = (&raw mut parts.control).cast();
            header.msg_controllen = size_of::<ReceiveControls>() as _;
        }
        count += 1;
    }
    let (socket, flags) = (socket.as_raw_fd(), libc::MSG_DONTWAIT | libc::MSG_TRUNC);
    // SAFETY: the first `count` headers point into `parts` and at buffers borrowed mutably for
    // `'a`, with their true lengths. Any bytes are valid in all of them.
    let filled = unsafe {
        match &mut headers[..count] {
            [only] => {
                only.msg_len =
                    check(libc::recvmsg(socket, &raw mut only.msg_hdr, flags) as _)? as _;
                1
            }
            all => {
                let (all, no_timeout) = (all.as_mut_ptr(), ptr::null_mut());
                check(libc::recvmmsg(socket, all, count as _, flags as _, no_timeout))?
            }
        }
    };
    for ((arrival, header), parts) in arrivals.iter_mut().zip(&headers).zip(&parts).take(filled) {
        let (len, Parts { address, control, .. }) = (header.msg_len as usize, parts);
        let value = |kind| {
            let found =
                control.iter().find(|it| (it.header.cmsg_level, it.header.cmsg_type) == kind);
            found.map_or(0, |it| it.value)
        };
        let segment = value((libc::SOL_UDP, libc::UDP_GRO));
        let [traffic_class, ..] = value((libc::SOL_IP, libc::IP_TOS)).to_ne_bytes();
        let ip = Ipv4Addr::from_bits(u32::from_be(address.sin_addr.s_addr));
        *arrival = Arrival {
            len,
            segment: if segment > 0 { segment as usize } else { len },
            from: Remote {
                address: SocketAddrV4::new(ip, u16::from_be(address.sin_port)),
                traffic_class,
            },
        };
    }
    Ok(filled)
}
