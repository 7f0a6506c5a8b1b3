//! Frames to and from the host's own network stack, through a TAP interface.

use std::fmt;
use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use bareverbs_hal::{Link, LinkBusy, MacAddr};
use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;

use super::LinkCounters;
use super::carrier::{Carrier, check_name, find_interface};
use super::channel::{Channel, Inbox, Medium, Outbox};
use super::ethernet::{MAX_MTU, check_mac, frame_lens};
use super::refusal::cannot;
use super::sys::interface::{Interface, attach_tap};

const DEVICE: &str = "/dev/net/tun";

/// A [`Link`] whose cable ends at a TAP interface of this machine.
///
/// The adapter is a station of its own on that cable. Give the interface another address in the
/// same subnet, or put it in a bridge. The carrier is up while the interface is.
pub struct TapLink {
    channel: Channel<Tap>,
    carrier: Carrier,
    name: String,
    mac: MacAddr,
    mtu: usize,
}

impl TapLink {
    /// Attaches to the TAP called `name`. If there is none, this makes one and brings it up, and it
    /// lasts as long as the link. With no name it makes `bareverbs0`, or the next that is free.
    ///
    /// The MTU is the one that the interface has now, up to 9216.
    ///
    /// # Errors
    ///
    /// `PermissionDenied` without `CAP_NET_ADMIN`, unless the TAP exists and is the user's own;
    /// `ResourceBusy` if another program has it; `NotFound` if the machine has no TAP driver; and
    /// `InvalidInput` for a multicast `mac`, or a name that is impossible or not a TAP's.
    pub fn open(name: Option<&str>, mac: MacAddr) -> io::Result<Self> {
        check_mac(mac)?;
        name.map_or(Ok(()), check_name)?;
        let existed = name.is_some_and(|name| Interface::named(name).is_ok());
        let device = open_device()?;
        let name = attach_tap(device.as_fd(), name.unwrap_or("bareverbs%d"))
            .map_err(|error| explain(error, name.unwrap_or("NAME"), existed))?;
        let interface = find_interface(&name)?;
        if !existed {
            interface.bring_up().map_err(|error| cannot(format_args!("bring {name} up"), error))?;
        }
        let mtu = interface.mtu()?.min(MAX_MTU);
        let lens = frame_lens(mtu);
        let channel = Channel::new(Tap(device), Inbox::new(lens.clone(), *lens.end()))?;
        let carrier = Carrier::new(interface, libc::IFF_UP)?;
        channel.watch(carrier.as_fd())?;
        Ok(Self { channel, carrier, name, mac, mtu })
    }

    /// The name that its interface had when it was opened.
    pub fn interface(&self) -> &str {
        &self.name
    }

    /// What it has sent, received and dropped.
    pub fn counters(&self) -> LinkCounters {
        self.channel.counters
    }
}

fn open_device() -> io::Result<OwnedFd> {
    let flags = OFlags::RDWR | OFlags::CLOEXEC | OFlags::NONBLOCK;
    rustix::fs::open(DEVICE, flags, Mode::empty()).map_err(|error| match error {
        Errno::NOENT | Errno::NODEV => io::Error::new(
            ErrorKind::NotFound,
            format!(
                "there is no {DEVICE}: run `modprobe tun`, or pass the device to the container"
            ),
        ),
        Errno::ACCESS | Errno::PERM => io::Error::new(
            ErrorKind::PermissionDenied,
            format!("a TAP needs access to {DEVICE}, and CAP_NET_ADMIN: run as root, or use udp"),
        ),
        _ => cannot(format_args!("open {DEVICE}"), error),
    })
}

fn explain(error: Errno, name: &str, existed: bool) -> io::Error {
    let message = match error {
        Errno::PERM if existed => {
            format!("the TAP {name} is another user's: run as that user, or with CAP_NET_ADMIN")
        }
        Errno::PERM => format!(
            "making a TAP needs CAP_NET_ADMIN: run as root, or have root run \
             `ip tuntap add {name} mode tap user $USER` and use tap:{name}"
        ),
        Errno::BUSY => format!("another program has the TAP {name}: end it, or name another"),
        Errno::INVAL if existed => {
            format!("{name} is not a single-queue TAP: name another, or use packet:{name}")
        }
        _ => return cannot("make a TAP", error),
    };
    io::Error::new(error.kind(), message)
}

struct Tap(OwnedFd);

impl Medium for Tap {
    fn source(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }

    fn read(&self, inbox: &mut Inbox) -> Result<(), Errno> {
        inbox.read_device(self.0.as_fd())
    }

    fn write(&self, outbox: &mut Outbox) -> Result<usize, Errno> {
        match outbox.messages().next().map(|frame| rustix::io::write(&self.0, frame.bytes)) {
            None => Ok(0),
            Some(Ok(_)) => Ok(1),
            // This is how a TAP says that it is down, or deleted.
            Some(Err(Errno::IO | Errno::BADFD)) => Err(Errno::NETDOWN),
            Some(Err(error)) => Err(error),
        }
    }
}

impl Link for TapLink {
    fn mac(&self) -> MacAddr {
        self.mac
    }

    fn mtu(&self) -> usize {
        self.mtu
    }

    fn carrier(&mut self) -> bool {
        self.carrier.is_up()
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
impl AsFd for TapLink {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.channel.as_fd()
    }
}

impl fmt::Debug for TapLink {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "TapLink({} on {}, MTU {})", self.mac, self.name, self.mtu)
    }
}
