//! Following an interface's carrier.

use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::io::Errno;
use rustix::net::netlink::SocketAddrNetlink;
use rustix::net::{self, AddressFamily, RecvFlags, SocketFlags, SocketType};

use super::refusal::{cannot, invalid};
use super::sys::interface::{Interface, MAX_NAME};

/// The most notices that are read at a time.
const NOTICES: usize = 64;

/// Refuses what Linux would, or would cut short.
pub(super) fn check_name(name: &str) -> io::Result<()> {
    let is_banned = |c: char| c.is_whitespace() || c.is_control() || "/:".contains(c);
    if name.is_empty() || name.len() > MAX_NAME || name.contains(is_banned) {
        return Err(invalid(format!(
            "{name:?} cannot name an interface: use 1 to {MAX_NAME} bytes, with no space, / or :"
        )));
    }
    Ok(())
}

pub(super) fn find_interface(name: &str) -> io::Result<Interface> {
    Interface::named(name).map_err(|error| match error {
        Errno::NODEV => io::Error::new(
            ErrorKind::NotFound,
            format!("there is no interface {name}: `ip link` lists them"),
        ),
        _ => cannot(format_args!("look up {name}"), error),
    })
}

/// Whether an interface has certain flags. Its descriptor is readable when that may have changed.
pub(super) struct Carrier {
    interface: Interface,
    flags: libc::c_int,
    notices: OwnedFd,
    is_up: bool,
}

impl Carrier {
    pub(super) fn new(interface: Interface, flags: libc::c_int) -> io::Result<Self> {
        let subscribe = || {
            let options = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
            let socket = net::socket_with(AddressFamily::NETLINK, SocketType::RAW, options, None)?;
            net::bind(&socket, &SocketAddrNetlink::new(0, libc::RTMGRP_LINK.unsigned_abs()))?;
            Ok::<_, Errno>(socket)
        };
        let notices = subscribe().map_err(|error| cannot("watch the carrier", error))?;
        let mut carrier = Self { interface, flags, notices, is_up: false };
        carrier.ask();
        Ok(carrier)
    }

    pub(super) const fn interface(&self) -> &Interface {
        &self.interface
    }

    /// While no interface changes, this is one system call that finds nothing.
    pub(super) fn is_up(&mut self) -> bool {
        // Notices can be lost, which is reported as an error. So they only say when to ask.
        let has_notice =
            || net::recv(&self.notices, &mut [0], RecvFlags::empty()) != Err(Errno::AGAIN);
        if (0..NOTICES).take_while(|_| has_notice()).count() > 0 {
            self.ask();
        }
        self.is_up
    }

    fn ask(&mut self) {
        self.is_up = self.interface.flags().is_ok_and(|flags| flags & self.flags == self.flags);
    }
}

impl AsFd for Carrier {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.notices.as_fd()
    }
}
