//! One type for all of the links.

use std::os::fd::{AsFd, BorrowedFd};
use std::path::Path;
use std::{fmt, io};

use bareverbs::provider::Tenancy;
use bareverbs_hal::{Icrc, Link, LinkBusy, MacAddr};

use super::loss::Loss;
use super::{Capture, LinkCounters, PacketLink, QemuLink, ShmLink, TapLink, UdpLink, XdpLink};

/// The adapter takes in 64 frames before it acknowledges any, so one burst is not enough to keep both
/// ends busy.
const SHORTEST_WINDOW: u32 = 64;
const LONGEST_WINDOW: u32 = 256;

/// Any of this module's links, with a capture if one is asked for. Get one from
/// [`LinkSpec::open`](super::LinkSpec::open), or from a link with `into`.
pub struct HostLink(Capture<Lossy>);

struct Lossy {
    any: Any,
    loss: Loss,
}

enum Any {
    Shm(ShmLink),
    Udp(UdpLink),
    Tap(TapLink),
    Packet(PacketLink),
    Xdp(XdpLink),
    Qemu(QemuLink),
}

/// Evaluates `$body` with `$link` as whichever link `$any` holds.
macro_rules! with {
    ($any:expr, $link:ident => $body:expr) => {
        match $any {
            Any::Shm($link) => $body,
            Any::Udp($link) => $body,
            Any::Tap($link) => $body,
            Any::Packet($link) => $body,
            Any::Xdp($link) => $body,
            Any::Qemu($link) => $body,
        }
    };
}

macro_rules! from {
    ($($variant:ident($link:ty)),*) => {$(
        impl From<$link> for HostLink {
            fn from(link: $link) -> Self {
                Self(Capture::off(Lossy { any: Any::$variant(link), loss: Loss::NONE }))
            }
        }
    )*};
}

from!(Shm(ShmLink), Udp(UdpLink), Tap(TapLink), Packet(PacketLink), Xdp(XdpLink), Qemu(QemuLink));

impl HostLink {
    /// Writes its frames from now on to a new pcap file at `path`, as [`Capture`] does.
    ///
    /// # Errors
    ///
    /// If the file cannot be made or written.
    pub fn with_capture(self, path: impl AsRef<Path>) -> io::Result<Self> {
        Capture::create(self.0.into_inner(), path).map(Self)
    }

    pub(crate) fn with_joint_capture(self, path: &Path) -> io::Result<Self> {
        Capture::join(self.0.into_inner(), path).map(Self)
    }

    /// Loses each frame that arrives with this probability, before any capture sees it. The same seed
    /// loses the same frames, counted in their order of arrival.
    ///
    /// # Errors
    ///
    /// `InvalidInput` unless it is from 0 to 1.
    pub fn with_loss(mut self, probability: f64, seed: u64) -> io::Result<Self> {
        self.0.inner_mut().loss = Loss::new(probability, seed)?;
        Ok(self)
    }

    /// Ends the capture, if there is one. The file is complete without this, unless a write failed.
    ///
    /// # Errors
    ///
    /// The first write that failed.
    pub fn end_capture(&mut self) -> io::Result<()> {
        self.0.end()
    }

    /// The name of its interface, if it is a TAP, packet or XDP link.
    pub fn interface(&self) -> Option<&str> {
        match &self.0.inner().any {
            Any::Tap(link) => Some(link.interface()),
            Any::Packet(link) => Some(link.interface()),
            Any::Xdp(link) => Some(link.interface()),
            Any::Shm(_) | Any::Udp(_) | Any::Qemu(_) => None,
        }
    }

    /// How many packets a QP can have in flight without overrunning a peer like itself, if it knows.
    pub(crate) fn window(&self) -> Option<u32> {
        match &self.0.inner().any {
            // A full ring holds the sender back.
            Any::Shm(_) => Some(LONGEST_WINDOW),
            Any::Udp(link) => Some(link.room().clamp(SHORTEST_WINDOW, LONGEST_WINDOW)),
            _ => None,
        }
    }

    /// What it has sent, received and dropped.
    pub fn counters(&self) -> LinkCounters {
        let Lossy { any, loss } = self.0.inner();
        let mut counters = with!(any, link => link.counters());
        counters.dropped.lost = loss.lost;
        counters
    }
}

/// Implements `Link` by passing each call on, with `$by!` finding the link to pass it to, and
/// `$receive` in place of the call that takes a frame.
macro_rules! pass_on {
    ($outer:ty, $by:ident, $receive:path) => {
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
                $receive(self, read)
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

            #[inline]
            fn icrc(&self) -> Icrc {
                $by!(self, link => link.icrc())
            }

            #[inline]
            fn prepare_sleep(&mut self) -> bool {
                $by!(self, link => link.prepare_sleep())
            }

            #[inline]
            fn tenancy(&mut self) -> Option<&mut dyn Tenancy> {
                $by!(self, link => link.tenancy())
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

macro_rules! beneath_loss {
    ($lossy:expr, $link:ident => $body:expr) => {{
        let Lossy { any, .. } = $lossy;
        with!(any, $link => $body)
    }};
}

impl Lossy {
    #[inline]
    fn sift<R>(&mut self, read: impl FnOnce(&[u8]) -> R) -> Option<R> {
        with!(&mut self.any, link => link.receive(|frame| read(self.loss.sift(frame))))
    }
}

impl HostLink {
    #[inline]
    fn take<R>(&mut self, read: impl FnOnce(&[u8]) -> R) -> Option<R> {
        self.0.receive(read)
    }
}

pass_on!(Lossy, beneath_loss, Lossy::sift);
pass_on!(HostLink, inside, HostLink::take);

/// Readable when the link has work: see [the module](super#sleeping).
impl AsFd for HostLink {
    fn as_fd(&self) -> BorrowedFd<'_> {
        with!(&self.0.inner().any, link => link.as_fd())
    }
}

impl fmt::Debug for HostLink {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        with!(&self.0.inner().any, link => link.fmt(out))
    }
}
