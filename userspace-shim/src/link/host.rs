//! One type for all of the links.

use std::os::fd::{AsFd, BorrowedFd};
use std::path::Path;
use std::{fmt, io};

use bareverbs_hal::{Link, LinkBusy, MacAddr};

use super::{Capture, LinkCounters, PacketLink, QemuLink, TapLink, UdpLink};

/// Any of this module's links, with a capture if one is asked for. Get one from
/// [`LinkSpec::open`](super::LinkSpec::open), or from a link with `into`.
pub struct HostLink(Capture<Any>);

enum Any {
    Udp(UdpLink),
    Tap(TapLink),
    Packet(PacketLink),
    Qemu(QemuLink),
}

/// Evaluates `$body` with `$link` as whichever link `$any` holds.
macro_rules! with {
    ($any:expr, $link:ident => $body:expr) => {
        match $any {
            Any::Udp($link) => $body,
            Any::Tap($link) => $body,
            Any::Packet($link) => $body,
            Any::Qemu($link) => $body,
        }
    };
}

macro_rules! from {
    ($($variant:ident($link:ty)),*) => {$(
        impl From<$link> for HostLink {
            fn from(link: $link) -> Self {
                Self(Capture::off(Any::$variant(link)))
            }
        }
    )*};
}

from!(Udp(UdpLink), Tap(TapLink), Packet(PacketLink), Qemu(QemuLink));

impl HostLink {
    /// Writes its frames from now on to a new pcap file at `path`, as [`Capture`] does.
    ///
    /// # Errors
    ///
    /// If the file cannot be made or written.
    pub fn with_capture(self, path: impl AsRef<Path>) -> io::Result<Self> {
        Capture::create(self.0.into_inner(), path).map(Self)
    }

    /// Ends the capture, if there is one. The file is complete without this, unless a write failed.
    ///
    /// # Errors
    ///
    /// The first write that failed.
    pub fn end_capture(&mut self) -> io::Result<()> {
        self.0.end()
    }

    /// The name of its interface, if it is a TAP or packet link.
    pub fn interface(&self) -> Option<&str> {
        match self.0.get_ref() {
            Any::Tap(link) => Some(link.interface()),
            Any::Packet(link) => Some(link.interface()),
            Any::Udp(_) | Any::Qemu(_) => None,
        }
    }

    /// What it has sent, received and dropped.
    pub fn counters(&self) -> LinkCounters {
        with!(self.0.get_ref(), link => link.counters())
    }
}

/// Implements `Link` by passing each call on, with `$by!` finding the link to pass it to.
macro_rules! pass_on {
    ($outer:ty, $by:ident) => {
        impl Link for $outer {
            fn mac(&self) -> MacAddr {
                $by!(self, link => link.mac())
            }

            fn mtu(&self) -> usize {
                $by!(self, link => link.mtu())
            }

            #[inline]
            fn carrier(&mut self) -> bool {
                $by!(self, link => link.carrier())
            }

            #[inline]
            fn receive<R>(&mut self, read: impl FnOnce(&[u8]) -> R) -> Option<R> {
                $by!(self, link => link.receive(read))
            }

            #[inline]
            fn transmit(&mut self, len: usize, fill: impl FnOnce(&mut [u8])) -> Result<(), LinkBusy> {
                $by!(self, link => link.transmit(len, fill))
            }

            #[inline]
            fn flush(&mut self) {
                $by!(self, link => link.flush())
            }

            fn set_multicast(&mut self, group: MacAddr, accept: bool) {
                $by!(self, link => link.set_multicast(group, accept))
            }

            #[inline]
            fn udp_source_port(&self) -> Option<u16> {
                $by!(self, link => link.udp_source_port())
            }
        }
    };
}

macro_rules! inside {
    ($host:expr, $link:ident => $body:expr) => {{
        let HostLink($link) = $host;
        $body
    }};
}

pass_on!(Any, with);
pass_on!(HostLink, inside);

/// Readable when the link has work: see [the module](super#sleeping).
impl AsFd for HostLink {
    fn as_fd(&self) -> BorrowedFd<'_> {
        with!(self.0.get_ref(), link => link.as_fd())
    }
}

impl fmt::Debug for HostLink {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        with!(self.0.get_ref(), link => link.fmt(out))
    }
}
