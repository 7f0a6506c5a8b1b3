//! Frames on a real interface, through a packet socket.

use std::fmt;
use std::io::{self, ErrorKind};
use std::net::Ipv4Addr;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use bareverbs_hal::{Link, LinkBusy, MacAddr};
use rustix::io::Errno;
use rustix::net::{AddressFamily, SocketFlags, SocketType, socket_with};

use super::carrier::{Carrier, check_name, find_interface};
use super::channel::{Channel, Inbox, Medium, Outbox, size_buffers};
use super::ethernet::{MAX_MTU, check_mac, frame_lens};
use super::refusal::{cannot, invalid};
use super::sys::{batch, interface, socket};
use super::{LinkCounters, filter};

/// A [`Link`] that shares an Ethernet interface with the host, through an `AF_PACKET` socket.
///
/// The adapter is a station of its own on that network, and needs MAC and IP addresses that the
/// host does not have. It reaches other machines, and other `PacketLink`s on the interface, but not
/// the host's own stack. The carrier is the interface's.
///
/// It receives untagged frames for its own address, for everyone, and for the groups given to
/// [`set_multicast`](Link::set_multicast). With more than 64 groups it may receive any group's.
pub struct PacketLink {
    channel: Channel<PacketSocket>,
    carrier: Carrier,
    name: String,
    mac: MacAddr,
    mtu: usize,
    groups: Vec<MacAddr>,
}

impl PacketLink {
    /// Joins the network on `interface` as `mac`. The MTU is the one that the interface has now, up
    /// to 9216.
    ///
    /// # Errors
    ///
    /// `NotFound` if there is no such interface, `PermissionDenied` without `CAP_NET_RAW`, and
    /// `InvalidInput` for a multicast `mac` or an interface that is not Ethernet.
    pub fn open(interface: &str, mac: MacAddr) -> io::Result<Self> {
        check_mac(mac)?;
        check_name(interface)?;
        let (name, interface) = (interface.to_owned(), find_interface(interface)?);
        if !interface.is_ethernet()? {
            return Err(invalid(format!(
                "{name} is not Ethernet: name another interface, or use udp"
            )));
        }
        let socket = bind(interface.index(), mac).map_err(|error| match error {
            Errno::PERM | Errno::ACCESS => io::Error::new(
                ErrorKind::PermissionDenied,
                "a packet socket needs CAP_NET_RAW: run as root, or use udp",
            ),
            _ => cannot(format_args!("open a packet socket on {name}"), error),
        })?;
        let mtu = interface.mtu()?.min(MAX_MTU);
        let lens = frame_lens(mtu);
        let channel = Channel::new(PacketSocket(socket), Inbox::new(lens.clone(), *lens.end()))?;
        let carrier = Carrier::new(interface, libc::IFF_UP | libc::IFF_RUNNING)?;
        channel.watch(carrier.as_fd())?;
        Ok(Self { channel, carrier, name, mac, mtu, groups: Vec::new() })
    }

    /// The name that its interface had when it was opened.
    pub fn interface(&self) -> &str {
        &self.name
    }

    /// What it has sent, received and dropped.
    pub fn counters(&self) -> LinkCounters {
        self.channel.all_counters()
    }

    pub(super) const fn index(&self) -> u32 {
        self.carrier.interface().index()
    }

    /// Makes the descriptor readable whenever `other` is.
    pub(super) fn watch(&self, other: BorrowedFd<'_>) -> io::Result<()> {
        self.channel.watch(other)
    }
}

fn bind(interface: u32, mac: MacAddr) -> Result<OwnedFd, Errno> {
    // With no protocol it gets nothing until it is bound, and by then it has its filter.
    let socket = socket_with(AddressFamily::PACKET, SocketType::RAW, SocketFlags::CLOEXEC, None)?;
    size_buffers(socket.as_fd());
    socket::attach_filter(socket.as_fd(), &filter::program(mac, &[]))?;
    socket::set_membership(socket.as_fd(), interface, mac, true)?;
    socket::bind_packet(socket.as_fd(), interface)?;
    Ok(socket)
}

/// The interface on which a new station can have `ip`: `named`, or the one whose subnet holds it.
/// `link` is the word for the link that asks.
pub(super) fn interface_for(link: &str, ip: Ipv4Addr, named: Option<&str>) -> io::Result<String> {
    let mut all = interface::addresses().map_err(|error| cannot("list the addresses", error))?;
    all.retain(|own| !own.is_loopback && own.subnet_holds(ip));
    all.retain(|own| named.is_none_or(|name| name == own.interface));
    if let Some(own) = all.iter().find(|own| own.ip == ip) {
        let message = format!(
            "{ip} is the host's own address on {}: give a free one in its subnet, or use udp",
            own.interface
        );
        return Err(io::Error::new(ErrorKind::AddrInUse, message));
    }
    all.dedup_by(|a, b| a.interface == b.interface);
    match (named, all.as_slice()) {
        (Some(name), _) => Ok(name.to_owned()),
        (None, [only]) => Ok(only.interface.clone()),
        (None, []) => Err(io::Error::new(
            ErrorKind::NotFound,
            format!("no interface's subnet holds {ip}: name one with {link}:INTERFACE"),
        )),
        (None, [first, second, ..]) => Err(invalid(format!(
            "both {} and {} have a subnet that holds {ip}: name one with {link}:INTERFACE",
            first.interface, second.interface
        ))),
    }
}

/// The kernel never gives a packet socket the frames that it sent itself.
struct PacketSocket(OwnedFd);

impl Medium for PacketSocket {
    fn source(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }

    fn read(&self, inbox: &mut Inbox) -> Result<(), Errno> {
        inbox.read_socket(self.0.as_fd(), AddressFamily::PACKET)
    }

    fn write(&self, outbox: &mut Outbox) -> Result<usize, Errno> {
        batch::send(self.0.as_fd(), outbox.messages())
    }
}

impl Link for PacketLink {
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

    fn set_multicast(&mut self, group: MacAddr, accept: bool) {
        if !group.is_multicast() || self.groups.contains(&group) == accept {
            return;
        }
        self.groups.retain(|&other| other != group);
        self.groups.extend(accept.then_some(group));
        let (socket, index) = (self.channel.medium.source(), self.index());
        let changed = socket::attach_filter(socket, &filter::program(self.mac, &self.groups))
            .and_then(|()| socket::set_membership(socket, index, group, accept));
        if let Err(error) = changed {
            log::warn!("cannot change the filter for {group} on {}: {error}", self.name);
        }
    }
}

/// Readable when the link has work: see [the module](super#sleeping).
impl AsFd for PacketLink {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.channel.as_fd()
    }
}

impl fmt::Debug for PacketLink {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "PacketLink({} on {}, MTU {})", self.mac, self.name, self.mtu)
    }
}
