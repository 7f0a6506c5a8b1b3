//! RoCEv2 packets through an ordinary UDP socket.

use std::collections::VecDeque;
use std::fmt;
use std::io::{self, ErrorKind};
use std::net::{IpAddr, Ipv4Addr, SocketAddr, SocketAddrV4, UdpSocket};
use std::os::fd::{AsFd, BorrowedFd};

use bareverbs_hal::wire::Ethernet;
use bareverbs_hal::{Link, LinkBusy, MacAddr};
use rustix::io::Errno;
use rustix::net::{AddressFamily, sockopt};

use super::carrier::find_interface;
use super::channel::{Channel, HEADROOM, Inbox, Medium, Outbox, size_buffers};
use super::ethernet::{MAX_MTU, MIN_MTU, mac_for};
use super::refusal::{cannot, ipv4_station};
use super::sys::{batch, interface, socket};
use super::{LinkCounters, tunnel};

/// A base transport header and an ICRC.
const MIN_PACKET: usize = 16;
/// With the largest MTU.
const FULL_PACKET: usize = 4200;
/// The most that the kernel joins into one message.
const MAX_MESSAGE: usize = 65_535;
/// The most ARP answers that wait. The adapter asks again for any more.
const ANSWERS: usize = 64;

/// A [`Link`] that needs no privilege: each RoCEv2 packet, from its BTH to its ICRC, is one UDP
/// datagram.
///
/// Its peers are other `UdpLink`s with the same port. It cannot talk to other RoCE adapters,
/// because the ICRC covers the IPv4 ID, which a socket neither sets nor shows.
///
/// The link makes up the headers below the transport, answers ARP itself, and carries nothing
/// else. Its carrier is always up. Bursts use UDP's segmentation and receive offloads where the
/// kernel has them.
pub struct UdpLink {
    channel: Channel<UdpSocket>,
    own: SocketAddrV4,
    mtu: usize,
    answers: VecDeque<[u8; HEADROOM]>,
}

impl UdpLink {
    /// Binds to one of this machine's addresses, which the adapter must have too. RoCEv2's port is
    /// 4791, and 0 picks a free one. The MTU is that of the address's interface, up to 9216.
    ///
    /// # Errors
    ///
    /// `Unsupported` for IPv6, `InvalidInput` for an address that no single host can have,
    /// `AddrNotAvailable` if it is not local, `AddrInUse` if the port is taken, and
    /// `PermissionDenied` if it is reserved.
    pub fn open(address: IpAddr, port: u16) -> io::Result<Self> {
        let ip = ipv4_station(address)?;
        let mtu = local_mtu(ip)?.clamp(MIN_MTU, MAX_MTU);
        let socket = bind(SocketAddrV4::new(ip, port))?;
        let own = SocketAddrV4::new(ip, socket.local_addr()?.port());
        size_buffers(socket.as_fd());
        socket::allow_joining(socket.as_fd());
        // Without this it only misses congestion marks.
        _ = sockopt::set_ip_recvtos(&socket, true);
        let lens = MIN_PACKET..=size_of::<Ethernet>() + mtu - HEADROOM;
        let mut channel = Channel::new(socket, Inbox::new(lens, MAX_MESSAGE))?;
        channel.outbox.sends_runs = socket::has_segmentation(channel.medium.as_fd());
        Ok(Self { channel, own, mtu, answers: VecDeque::with_capacity(ANSWERS) })
    }

    /// The address and port that it is bound to.
    pub fn local_addr(&self) -> SocketAddr {
        self.own.into()
    }

    /// What it has sent, received and dropped.
    pub fn counters(&self) -> LinkCounters {
        self.channel.all_counters()
    }

    /// How many full packets its socket holds, with half left for the kernel's own use.
    pub(super) fn room(&self) -> u32 {
        let bytes = sockopt::socket_recv_buffer_size(&self.channel.medium).unwrap_or(0);
        u32::try_from(bytes / 2 / self.mtu.min(FULL_PACKET)).unwrap_or(u32::MAX)
    }

    #[cold]
    fn transmit_other(&mut self, headers: [u8; HEADROOM]) {
        let drops = &mut self.channel.counters.dropped;
        match tunnel::answer_arp(headers) {
            Some(answer) if self.answers.len() < ANSWERS => self.answers.push_back(answer),
            Some(_) => drops.overrun += 1,
            None => drops.unsupported += 1,
        }
    }
}

/// The MTU of the interface that has `ip`. Loopback has all of its subnet.
fn local_mtu(ip: Ipv4Addr) -> io::Result<usize> {
    let all = interface::addresses().map_err(|error| cannot("list the addresses", error))?;
    let exact = all.iter().find(|own| own.ip == ip);
    let own = exact.or_else(|| all.iter().find(|own| own.is_loopback && own.subnet_holds(ip)));
    Ok(find_interface(&own.ok_or_else(|| not_local(ip))?.interface)?.mtu()?)
}

fn not_local(ip: Ipv4Addr) -> io::Error {
    let message =
        format!("{ip} is not an address of this machine: give one that `ip address` lists");
    io::Error::new(ErrorKind::AddrNotAvailable, message)
}

fn bind(address: SocketAddrV4) -> io::Result<UdpSocket> {
    let (ip, port) = (*address.ip(), address.port());
    UdpSocket::bind(address).map_err(|error| {
        let message = match error.kind() {
            ErrorKind::AddrInUse => format!(
                "UDP port {port} is in use on {ip}: take another address, or another port at both \
                 ends with udp:PORT"
            ),
            ErrorKind::PermissionDenied => {
                format!("UDP port {port} needs CAP_NET_BIND_SERVICE: take a port above 1023")
            }
            ErrorKind::AddrNotAvailable => return not_local(ip),
            _ => return cannot(format_args!("bind to {address}"), error),
        };
        io::Error::new(error.kind(), message)
    })
}

impl Medium for UdpSocket {
    fn source(&self) -> BorrowedFd<'_> {
        self.as_fd()
    }

    fn read(&self, inbox: &mut Inbox) -> Result<(), Errno> {
        inbox.read_socket(self.as_fd(), AddressFamily::INET)
    }

    fn write(&self, outbox: &mut Outbox) -> Result<usize, Errno> {
        let sent = batch::send(self.as_fd(), outbox.messages());
        let is_run = || outbox.messages().next().is_some_and(|run| run.segment < run.bytes.len());
        if !matches!(sent, Err(Errno::IO | Errno::INVAL | Errno::MSGSIZE)) || !is_run() {
            return sent;
        }
        // Some routes and devices cannot segment. If single datagrams fail too, that was not why.
        outbox.sends_runs = false;
        let sent = batch::send(self.as_fd(), outbox.messages());
        outbox.sends_runs = sent.is_err();
        sent.inspect(|_| log::info!("UDP segmentation failed, so datagrams now go one by one"))
    }
}

impl Link for UdpLink {
    fn mac(&self) -> MacAddr {
        mac_for(*self.own.ip())
    }

    fn mtu(&self) -> usize {
        self.mtu
    }

    #[inline]
    fn carrier(&mut self) -> bool {
        true
    }

    #[inline]
    fn receive<R>(&mut self, read: impl FnOnce(&[u8]) -> R) -> Option<R> {
        let answer = self.answers.pop_front();
        let frame: &[u8] = if let Some(answer) = &answer {
            answer
        } else {
            let (frame, from) = self.channel.receive()?;
            let headers = tunnel::headers(from, *self.own.ip(), frame.len() - HEADROOM);
            frame[..HEADROOM].copy_from_slice(&headers);
            frame
        };
        Some(read(frame))
    }

    #[inline]
    fn transmit(&mut self, len: usize, fill: impl FnOnce(&mut [u8])) -> Result<(), LinkBusy> {
        if len < HEADROOM {
            self.channel.counters.dropped.too_short += 1;
        } else if len > size_of::<Ethernet>() + self.mtu {
            self.channel.counters.dropped.too_long += 1;
        } else {
            let packet_len = len - HEADROOM;
            self.channel.reserve(packet_len)?;
            let headers = self.channel.outbox.fill_beneath_headers(len, fill);
            match tunnel::destination(self.own, headers, packet_len) {
                Some(_) if packet_len < MIN_PACKET => self.channel.counters.dropped.too_short += 1,
                to @ Some(_) => self.channel.outbox.push(packet_len, to),
                None => self.transmit_other(headers),
            }
        }
        Ok(())
    }

    #[inline]
    fn flush(&mut self) {
        self.channel.flush(!self.answers.is_empty());
        self.channel.stay_awake();
    }

    #[inline]
    fn prepare_sleep(&mut self) -> bool {
        self.channel.prepare_sleep()
    }

    #[inline]
    fn udp_source_port(&self) -> Option<u16> {
        Some(self.own.port())
    }
}

/// Readable when the link has work: see [the module](super#sleeping).
impl AsFd for UdpLink {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.channel.as_fd()
    }
}

impl fmt::Debug for UdpLink {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "UdpLink({}, MTU {})", self.own, self.mtu)
    }
}
