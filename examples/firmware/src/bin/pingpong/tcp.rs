//! smoltcp, with the one TCP socket that the exchange needs.

use core::net::SocketAddr;

use bareverbs::{Error, Instant, Result, Status};
use bareverbs_examples::pingpong::Stream;
use bareverbs_firmware::Nic;
use bareverbs_hal::{HostAddress, Link, StackLink};
use defmt::unwrap;
use smoltcp::iface::{Config, Interface, SocketHandle, SocketSet, SocketStorage};
use smoltcp::socket::tcp::{Socket, SocketBuffer, State};
use smoltcp::wire::{EthernetAddress, IpCidr};
use static_cell::ConstStaticCell;

const BUFFER_LEN: usize = 4096;

/// The first of the 2¹⁴ ports that are for clients to pick from.
const DYNAMIC_PORTS: u16 = 0xc000;

static BUFFERS: ConstStaticCell<[[u8; BUFFER_LEN]; 2]> = ConstStaticCell::new([[0; BUFFER_LEN]; 2]);
static SOCKETS: ConstStaticCell<[SocketStorage<'static>; 1]> =
    ConstStaticCell::new([SocketStorage::EMPTY]);

const ENDED: Error =
    Error::new(Status::ConnectionAborted, "the TCP connection was refused or has ended");

pub(crate) struct Tcp {
    interface: Interface,
    sockets: SocketSet<'static>,
    socket: SocketHandle,
    client_port: u16,
}

impl Tcp {
    pub(crate) fn new(
        link: &mut StackLink<'_, Nic>,
        addresses: &[HostAddress],
        seed: u64,
        now: Instant,
    ) -> Result<Self> {
        let mut config = Config::new(EthernetAddress(link.mac().octets()).into());
        config.random_seed = seed;
        let mut interface = Interface::new(config, link, timestamp(now));
        for address in addresses {
            let missing = Error::new(Status::InvalidParameter, "smoltcp needs an address's prefix");
            let cidr = IpCidr::new(address.ip().into(), address.prefix().ok_or(missing)?);
            interface.update_ip_addrs(|all| unwrap!(all.push(cidr).ok()));
        }
        let [incoming, outgoing] = BUFFERS.take().each_mut().map(|b| SocketBuffer::new(&mut b[..]));
        let mut sockets = SocketSet::new(&mut SOCKETS.take()[..]);
        let socket = sockets.add(Socket::new(incoming, outgoing));
        Ok(Self { interface, sockets, socket, client_port: DYNAMIC_PORTS | (seed & 0xffff) as u16 })
    }

    pub(crate) fn listen(&mut self, port: u16) -> Result<()> {
        self.socket().listen(port).map_err(|_| Error::new(Status::InvalidParameter, "the TCP port"))
    }

    pub(crate) fn connect(&mut self, server: SocketAddr) -> Result<()> {
        let socket: &mut Socket<'_> = self.sockets.get_mut(self.socket);
        let attempt = socket.connect(self.interface.context(), server, self.client_port);
        attempt.map_err(|_| Error::new(Status::InvalidAddress, "the server's address"))
    }

    pub(crate) fn close(&mut self) {
        self.socket().close();
    }

    pub(crate) fn poll(&mut self, link: &mut StackLink<'_, Nic>, now: Instant) {
        self.interface.poll(timestamp(now), link, &mut self.sockets);
    }

    /// When [`poll`](Self::poll) next has work even if no frame arrives.
    pub(crate) fn deadline(&mut self, now: Instant) -> Option<Instant> {
        let delay = self.interface.poll_delay(timestamp(now), &self.sockets);
        delay.map(|delay| now.after(delay.into()))
    }

    fn socket(&mut self) -> &mut Socket<'static> {
        self.sockets.get_mut(self.socket)
    }

    /// smoltcp fails reads and writes before a connection as it does after one.
    fn is_opening(&mut self) -> bool {
        matches!(self.socket().state(), State::Listen | State::SynSent | State::SynReceived)
    }
}

impl Stream for Tcp {
    fn read(&mut self, into: &mut [u8]) -> Result<usize> {
        if self.is_opening() { Ok(0) } else { self.socket().recv_slice(into).map_err(|_| ENDED) }
    }

    fn write(&mut self, bytes: &[u8]) -> Result<usize> {
        if self.is_opening() { Ok(0) } else { self.socket().send_slice(bytes).map_err(|_| ENDED) }
    }
}

fn timestamp(now: Instant) -> smoltcp::time::Instant {
    smoltcp::time::Instant::from_micros((now.as_nanos() / 1000).cast_signed())
}
