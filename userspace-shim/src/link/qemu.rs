//! Frames in unix datagrams, as QEMU's `-netdev dgram` sends them.

use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::os::unix::net::{SocketAddr, UnixDatagram};
use std::path::{self, Path, PathBuf};
use std::{fmt, fs};

use bareverbs_hal::{Link, LinkBusy, MacAddr};
use rustix::io::Errno;
use rustix::net::AddressFamily;

use super::LinkCounters;
use super::channel::{Channel, Inbox, Medium, Outbox, size_buffers};
use super::ethernet::{MAX_MTU, MIN_MTU, check_mac, frame_lens};
use super::refusal::{cannot, invalid};
use super::sys::batch;

/// The most bytes in a socket's path.
const MAX_PATH: usize = 107;

/// A [`Link`] to a QEMU guest, or to another `QemuLink`: one frame in each unix datagram.
///
/// QEMU's end has the two paths the other way round:
/// `-netdev dgram,id=n,local.type=unix,local.path=REMOTE,remote.type=unix,remote.path=LOCAL`.
///
/// Either end may start first, or restart. The carrier is always up, and frames sent while there is
/// no peer are counted drops. A peer that is slow holds the link back.
pub struct QemuLink {
    channel: Channel<Cable>,
    mac: MacAddr,
    mtu: usize,
}

impl QemuLink {
    /// Receives at `local` and sends to `remote`. `mtu` should be the guest's, from 68 to 9216.
    ///
    /// A socket file that a dead process left at `local` is replaced. The link removes its own
    /// when it is dropped.
    ///
    /// # Errors
    ///
    /// `AddrInUse` if a live socket is at `local`, `AlreadyExists` if another kind of file is, and
    /// `NotFound` if its directory is missing. `InvalidInput` for a path of more than 107 bytes,
    /// one path for both ends, a multicast `mac`, or an MTU out of range.
    pub fn open(
        local: impl AsRef<Path>,
        remote: impl AsRef<Path>,
        mac: MacAddr,
        mtu: usize,
    ) -> io::Result<Self> {
        let (local, remote) = (local.as_ref(), remote.as_ref());
        check_mac(mac)?;
        check_mtu(mtu)?;
        let (own, peer) = (address(local)?, address(remote)?);
        let path = path::absolute(local)?;
        if path == path::absolute(remote)? {
            return Err(invalid(format!("{local:?} is both ends of the link: give two paths")));
        }
        let (receiver, sender) = (bind(local, &own)?, UnixDatagram::unbound()?);
        size_buffers(sender.as_fd());
        let cable = Cable {
            file: SocketFile { id: file_id(&path), path, opener: std::process::id() },
            receiver,
            sender,
            peer,
        };
        let lens = frame_lens(mtu);
        Ok(Self { channel: Channel::new(cable, Inbox::new(lens.clone(), *lens.end()))?, mac, mtu })
    }

    /// What it has sent, received and dropped.
    pub fn counters(&self) -> LinkCounters {
        self.channel.counters
    }
}

pub(super) fn check_mtu(mtu: usize) -> io::Result<()> {
    if !(MIN_MTU..=MAX_MTU).contains(&mtu) {
        return Err(invalid(format!("{mtu} cannot be the MTU: give {MIN_MTU} to {MAX_MTU}")));
    }
    Ok(())
}

fn address(path: &Path) -> io::Result<SocketAddr> {
    let bytes = path.as_os_str().as_bytes();
    match bytes.len() {
        len if len > MAX_PATH => Err(invalid(format!(
            "{path:?} has {len} bytes, and a socket's path at most {MAX_PATH}: give a shorter one"
        ))),
        len if len == 0 || bytes.contains(&0) => {
            Err(invalid(format!("{path:?} cannot name a socket: give a file's path")))
        }
        _ => SocketAddr::from_pathname(path),
    }
}

fn bind(path: &Path, address: &SocketAddr) -> io::Result<UnixDatagram> {
    if let Ok(file) = fs::symlink_metadata(path) {
        if !file.file_type().is_socket() {
            let message = format!("{path:?} exists and is not a socket: give another path");
            return Err(io::Error::new(ErrorKind::AlreadyExists, message));
        }
        let probe = UnixDatagram::unbound()?.connect_addr(address);
        if probe.is_err_and(|error| error.kind() == ErrorKind::ConnectionRefused) {
            fs::remove_file(path)
                .map_err(|error| cannot(format_args!("replace {path:?}"), error))?;
        }
    }
    UnixDatagram::bind_addr(address).map_err(|error| {
        let message = match error.kind() {
            ErrorKind::AddrInUse => format!(
                "{path:?} is in use by another program: give this end's path first, then the peer's"
            ),
            ErrorKind::NotFound => {
                format!("the directory of {path:?} does not exist: make it first")
            }
            _ => return cannot(format_args!("make a socket at {path:?}"), error),
        };
        io::Error::new(error.kind(), message)
    })
}

fn file_id(path: &Path) -> Option<(u64, u64)> {
    fs::symlink_metadata(path).ok().map(|file| (file.dev(), file.ino()))
}

/// Removes a socket's file, unless another has taken its place.
struct SocketFile {
    path: PathBuf,
    id: Option<(u64, u64)>,
    /// A child that drops its copy must leave the file to its parent.
    opener: u32,
}

impl Drop for SocketFile {
    fn drop(&mut self) {
        if std::process::id() == self.opener && file_id(&self.path) == self.id {
            _ = fs::remove_file(&self.path);
        }
    }
}

/// Only a connected socket can wait for room at its peer, but it would refuse a peer that has
/// restarted. So each direction has its own.
struct Cable {
    /// First, so that it goes while the socket still keeps its inode number from being reused.
    file: SocketFile,
    receiver: UnixDatagram,
    sender: UnixDatagram,
    peer: SocketAddr,
}

impl Medium for Cable {
    fn source(&self) -> BorrowedFd<'_> {
        self.receiver.as_fd()
    }

    fn sink(&self) -> BorrowedFd<'_> {
        self.sender.as_fd()
    }

    fn read(&self, inbox: &mut Inbox) -> Result<(), Errno> {
        inbox.read_socket(self.source(), AddressFamily::UNIX)
    }

    fn write(&self, outbox: &mut Outbox) -> Result<usize, Errno> {
        match batch::send(self.sink(), outbox.messages()) {
            Err(Errno::NOTCONN | Errno::CONNREFUSED | Errno::CONNRESET) => {
                let connected = self.sender.connect_addr(&self.peer);
                connected.map_err(|error| Errno::from_io_error(&error).unwrap_or(Errno::IO))?;
                batch::send(self.sink(), outbox.messages())
            }
            sent => sent,
        }
    }
}

impl Link for QemuLink {
    fn mac(&self) -> MacAddr {
        self.mac
    }

    fn mtu(&self) -> usize {
        self.mtu
    }

    fn carrier(&mut self) -> bool {
        true
    }

    #[inline]
    fn receive<R>(&mut self, read: impl FnOnce(&[u8]) -> R) -> Option<R> {
        self.channel.receive_frame(read)
    }

    #[inline]
    fn transmit(&mut self, len: usize, fill: impl FnOnce(&mut [u8])) -> Result<(), LinkBusy> {
        self.channel.transmit_frame(len, fill)
    }

    fn flush(&mut self) {
        self.channel.flush(false);
    }
}

/// Readable when the link has work: see [the module](super#sleeping).
impl AsFd for QemuLink {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.channel.as_fd()
    }
}

impl fmt::Debug for QemuLink {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            out,
            "QemuLink({} on {}, MTU {})",
            self.mac,
            self.channel.medium.file.path.display(),
            self.mtu
        )
    }
}
