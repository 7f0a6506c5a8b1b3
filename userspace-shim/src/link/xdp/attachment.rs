//! Putting a socket and its program on an interface, and saying why that failed.

use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, OwnedFd};
use std::thread;
use std::time::{Duration, Instant};

use bareverbs_hal::MacAddr;
use rustix::io::Errno;

use super::program::program;
use crate::link::ethernet::frame_lens;
use crate::link::refusal::{cannot, invalid};
use crate::link::sys::bpf::{self, Hook};
use crate::link::sys::xsk::{MEMORY, Receiver, Sender, XdpSocket};

/// Above this, some drivers put a frame in several buffers.
const ONE_BUFFER_MTU: usize = 3000;
/// The kernel frees a queue a moment after its last socket has been closed.
const LINGERING: Duration = Duration::from_secs(1);

/// Where a link is to be.
pub(super) struct Site<'a> {
    pub(super) name: &'a str,
    pub(super) index: u32,
    pub(super) queue: u32,
    pub(super) mtu: usize,
}

pub(super) struct Attachment {
    /// The program stays on the interface for as long as this is open.
    _hold: OwnedFd,
    pub(super) socket: XdpSocket,
}

pub(super) fn unprivileged() -> io::Error {
    io::Error::new(
        ErrorKind::PermissionDenied,
        "an XDP link needs CAP_NET_RAW, CAP_NET_ADMIN and CAP_BPF: run as root, or use udp",
    )
}

impl Site<'_> {
    pub(super) fn attach(&self, mac: MacAddr) -> io::Result<(Attachment, Receiver, Sender)> {
        let refuse = |error| self.refusal(error);
        let map = bpf::socket_map().map_err(refuse)?;
        let program = program(mac, self.queue, map.as_fd());
        let program = bpf::load(&program, self.has_parts()).map_err(refuse)?;
        let (socket, receiver, sender) = XdpSocket::new(frame_lens(self.mtu)).map_err(refuse)?;
        let attach = |hook| bpf::attach(program.as_fd(), self.index, hook).map(|hold| (hold, hook));
        let (hold, hook) = match attach(Hook::Driver) {
            // Many drivers have no XDP, and others none with this MTU or this many queues.
            Err(error) if error != Errno::BUSY => attach(Hook::Generic),
            attached => attached,
        }
        .map_err(refuse)?;
        self.bind(&socket, hook)?;
        bpf::set_socket(map.as_fd(), socket.as_fd()).map_err(refuse)?;
        Ok((Attachment { _hold: hold, socket }, receiver, sender))
    }

    const fn has_parts(&self) -> bool {
        self.mtu > ONE_BUFFER_MTU
    }

    fn bind(&self, socket: &XdpSocket, hook: Hook) -> io::Result<()> {
        let (&Self { name, index, queue, .. }, start) = (self, Instant::now());
        loop {
            return match socket.bind(index, queue, hook == Hook::Generic, self.has_parts()) {
                Err(Errno::BUSY) if start.elapsed() < LINGERING => {
                    thread::sleep(Duration::from_millis(2));
                    continue;
                }
                Err(Errno::BUSY) => Err(io::Error::new(
                    ErrorKind::ResourceBusy,
                    format!("another program has queue {queue} of {name}: end it, or name another"),
                )),
                Err(Errno::INVAL) if queue > 0 => Err(invalid(format!(
                    "{name} has no queue {queue}: they count from 0, and `ethtool -l {name}` says \
                     how many there are"
                ))),
                bound => bound.map_err(|error| self.refusal(error)),
            };
        }
    }

    fn refusal(&self, error: Errno) -> io::Error {
        let name = self.name;
        let (kind, message) = match error {
            Errno::PERM | Errno::ACCESS => return unprivileged(),
            Errno::NOBUFS => (
                ErrorKind::PermissionDenied,
                format!(
                    "an XDP link locks {} MiB: raise `ulimit -l`, or give it CAP_IPC_LOCK",
                    MEMORY >> 20
                ),
            ),
            Errno::BUSY | Errno::EXIST => (
                ErrorKind::ResourceBusy,
                format!("{name} has an XDP program already: end its owner, or use packet:{name}"),
            ),
            Errno::INVAL if self.has_parts() => (
                ErrorKind::Unsupported,
                format!(
                    "XDP with an MTU above {ONE_BUFFER_MTU} needs Linux 6.6: lower that of {name}, \
                     or use packet:{name}"
                ),
            ),
            Errno::INVAL | Errno::NOSYS | Errno::AFNOSUPPORT => (
                ErrorKind::Unsupported,
                format!("an XDP link needs Linux 5.9 with CONFIG_XDP_SOCKETS: use packet:{name}"),
            ),
            _ => return cannot(format_args!("set up XDP on {name}"), error),
        };
        io::Error::new(kind, message)
    }
}
