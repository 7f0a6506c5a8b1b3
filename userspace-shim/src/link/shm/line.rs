//! The socket beside each ring. It hands the ring over, wakes either side, and tells of a side's end.

use std::io::{IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::path::Path;

use rustix::event::epoll::{self, EventData, EventFlags};
use rustix::io::Errno;
use rustix::net::{
    self, AddressFamily, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, Shutdown, SocketAddrUnix, SocketFlags, SocketType,
};
use rustix::process::geteuid;

use super::directory::Seat;
use super::ring::{Reader, Writer};

/// Stands for the layout of the rings, and for what is in their frames.
const VERSION: u8 = 2;
/// One caller from every seat.
const BACKLOG: i32 = 256;
const FLAGS: SocketFlags = SocketFlags::CLOEXEC.union(SocketFlags::NONBLOCK);
const QUIETLY: SendFlags = SendFlags::NOSIGNAL;

fn socket() -> Result<OwnedFd, Errno> {
    net::socket_with(AddressFamily::UNIX, SocketType::STREAM, FLAGS, None)
}

/// What an epoll set says when `socket` is ready.
pub(super) fn token(socket: impl AsFd) -> u64 {
    socket.as_fd().as_raw_fd().cast_unsigned().into()
}

pub(super) fn listen(path: &Path, set: BorrowedFd<'_>) -> Result<OwnedFd, Errno> {
    let listener = socket()?;
    net::bind(&listener, &SocketAddrUnix::new(path)?)?;
    net::listen(&listener, BACKLOG)?;
    // By edge, or a caller for whom there is no descriptor would keep this process from sleeping.
    let flags = EventFlags::IN | EventFlags::ET;
    epoll::add(set, &listener, EventData::new_u64(token(&listener)), flags).map(|()| listener)
}

pub(super) struct Line(OwnedFd);

impl Line {
    fn new(socket: OwnedFd, set: BorrowedFd<'_>) -> Result<Self, Errno> {
        if net::sockopt::socket_peercred(&socket)?.uid != geteuid() {
            return Err(Errno::ACCESS);
        }
        epoll::add(set, &socket, EventData::new_u64(token(&socket)), EventFlags::IN)?;
        Ok(Self(socket))
    }

    /// Calls the process at `path`, and gives it a new ring.
    pub(super) fn dial(
        path: &Path,
        own: Seat,
        set: BorrowedFd<'_>,
    ) -> Result<(Self, Writer), Errno> {
        let socket = socket()?;
        net::connect(&socket, &SocketAddrUnix::new(path)?)?;
        let (writer, memory) = Writer::new()?;
        let line = Self::new(socket, set)?;
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let (files, mut control) = ([memory.as_fd()], SendAncillaryBuffer::new(&mut space));
        control.push(SendAncillaryMessage::ScmRights(&files));
        net::sendmsg(&line.0, &[IoSlice::new(&[VERSION, own.0])], &mut control, QUIETLY)?;
        Ok((line, writer))
    }

    pub(super) fn answer(listener: BorrowedFd<'_>, set: BorrowedFd<'_>) -> Result<Self, Errno> {
        Self::new(net::accept_with(listener, FLAGS)?, set)
    }

    /// The caller's seat and ring, or `AGAIN` if it has yet to send them.
    pub(super) fn greeting(&self) -> Result<(Seat, Reader), Errno> {
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let (mut bytes, mut control) = ([0; 2], RecvAncillaryBuffer::new(&mut space));
        let into = &mut [IoSliceMut::new(&mut bytes)];
        let len = net::recvmsg(&self.0, into, &mut control, RecvFlags::CMSG_CLOEXEC)?.bytes;
        let memory = control.drain().find_map(|message| match message {
            RecvAncillaryMessage::ScmRights(mut files) => files.next(),
            _ => None,
        });
        match (len, bytes, memory) {
            (2, [VERSION, seat], Some(memory)) => Ok((Seat(seat), Reader::new(memory.as_fd())?)),
            _ => Err(Errno::PROTO),
        }
    }

    pub(super) fn token(&self) -> u64 {
        token(&self.0)
    }

    pub(super) fn wake(&self) {
        // If it is full, the other side is being woken anyway. If that has gone, `drain` will say so.
        let _ = net::send(&self.0, &[0], QUIETLY);
    }

    /// Takes the signals that have come, and says whether the other side is still there.
    pub(super) fn drain(&self) -> bool {
        matches!(rustix::io::read(&self.0, &mut [0; 64]), Ok(1..) | Err(Errno::AGAIN | Errno::INTR))
    }

    /// Closing does none of this while a child has the socket too.
    pub(super) fn hang_up(&self, set: BorrowedFd<'_>) {
        // These fail only if they have been done.
        let _ = epoll::delete(set, &self.0);
        let _ = net::shutdown(&self.0, Shutdown::Both);
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::net::UnixStream;
    use std::time::Duration;

    use rustix::fs::{MemfdFlags, SealFlags, fcntl_add_seals, fstat, ftruncate, memfd_create};

    use super::*;

    /// The seat that a caller gets by sending this.
    fn greet(bytes: &[u8], files: &[BorrowedFd<'_>]) -> Result<Seat, Errno> {
        let (caller, own) =
            net::socketpair(AddressFamily::UNIX, SocketType::STREAM, FLAGS, None).unwrap();
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(8))];
        let mut control = SendAncillaryBuffer::new(&mut space);
        assert!(files.is_empty() || control.push(SendAncillaryMessage::ScmRights(files)));
        net::sendmsg(&caller, &[IoSlice::new(bytes)], &mut control, QUIETLY).unwrap();
        Line(own).greeting().map(|(seat, _)| seat)
    }

    #[test]
    fn a_greeting_has_this_version_a_seat_and_a_ring() {
        let (_writer, ring) = Writer::new().unwrap();
        for first in 0..=u8::MAX {
            for (len, has_ring) in (0..=3).flat_map(|len| [(len, false), (len, true)]) {
                let files = Vec::from_iter(has_ring.then(|| ring.as_fd()));
                let expected = match (len, first, has_ring) {
                    (0, ..) => Err(Errno::AGAIN),
                    // Any further byte is a signal.
                    (2.., VERSION, true) => Ok(Seat(7)),
                    _ => Err(Errno::PROTO),
                };
                assert_eq!(greet(&[first, 7, 0][..len], &files), expected, "{len} from {first}");
            }
        }
    }

    #[test]
    fn a_ring_is_writable_memory_of_its_size_that_cannot_shrink() {
        let len = fstat(Writer::new().unwrap().1).unwrap().st_size.cast_unsigned();
        let seals = [SealFlags::empty(), SealFlags::SHRINK, SealFlags::SHRINK | SealFlags::WRITE];
        for size in [0, len - 1, len, len + 1] {
            for seal in seals {
                let file =
                    memfd_create("ring", MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING).unwrap();
                ftruncate(&file, size).and_then(|()| fcntl_add_seals(&file, seal)).unwrap();
                let is_sound = (size, seal) == (len, SealFlags::SHRINK);
                assert_eq!(
                    greet(&[VERSION, 7], &[file.as_fd()]).is_ok(),
                    is_sound,
                    "{size}, {seal:?}"
                );
            }
        }
    }

    #[test]
    fn no_descriptor_of_a_greeting_is_kept() {
        let (_writer, ring) = Writer::new().unwrap();
        for (count, has_ring) in (1..8).flat_map(|count| [(count, false), (count, true)]) {
            let (watcher, passed) = UnixStream::pair().unwrap();
            let mut files = Vec::from_iter(has_ring.then(|| ring.as_fd()));
            files.extend(vec![passed.as_fd(); count]);
            assert_eq!(greet(&[VERSION, 7], &files).is_ok(), has_ring);
            drop(passed);
            watcher.set_read_timeout(Some(Duration::from_secs(30))).unwrap();
            assert_eq!(rustix::io::read(&watcher, &mut [0]), Ok(0), "one of {count} is still open");
        }
    }
}
