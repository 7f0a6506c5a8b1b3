//! An IP address on a link: the little of an IP stack that RDMA needs.

use core::net::IpAddr;

use bareverbs::provider::Block;
use bareverbs::{Arena, Error, Instant, Result, Status};
use heapless::Deque;
use zerocopy::{FromBytes, IntoBytes};

use crate::arp::{Arp, Station};
use crate::neighbours::Neighbours;
use crate::wire::{Ethernet, Ipv4, is_host};
use crate::{Link, MacAddr, Resolution, echo};

/// Why an [`Interface`] did nothing with a frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum Ignored {
    /// It is cut short, a fragment, or has an impossible field or a wrong checksum.
    Malformed,
    /// It is for another station.
    OtherAddress,
    /// It is neither ARP nor an echo request.
    OtherProtocol,
    /// Its answer is too long, or too many answers already wait for the link.
    NoRoom,
}

/// One IP address on a [`Link`]. It finds neighbours, tells them its own address, and answers pings.
///
/// Every peer is taken to be on the link. Only IPv4 is supported.
pub struct Interface {
    own: Station,
    neighbours: Neighbours,
    askers: Deque<Station, 4>,
    echo: Block<u8>,
    /// The length of the answer in `echo`, or 0 if there is none.
    echo_len: usize,
}

impl Interface {
    /// The arena bytes that [`new`](Self::new) takes.
    pub const fn bytes(neighbours: usize, ping_len: usize) -> usize {
        Neighbours::bytes(neighbours)
            .saturating_add(Arena::bytes_for::<u8>(ping_len.saturating_add(size_of::<Ethernet>())))
    }

    /// An interface that remembers `neighbours` addresses, and answers pings of up to `ping_len`
    /// bytes, counted from the IP header.
    ///
    /// # Errors
    ///
    /// `NotSupported` for IPv6, `InvalidParameter` for an address that no single station can have
    /// or a table with no entries, and `NoMemory` if the arena has no room.
    pub fn new(
        mac: MacAddr,
        address: IpAddr,
        neighbours: usize,
        ping_len: usize,
        arena: Arena,
    ) -> Result<Self> {
        let invalid = |subject| Err(Error::new(Status::InvalidParameter, subject));
        match address {
            IpAddr::V6(_) => Err(Error::new(Status::NotSupported, "IPv6")),
            IpAddr::V4(ip) if !is_host(ip) => invalid("address"),
            _ if mac.is_multicast() => invalid("the link's MAC address"),
            _ if neighbours == 0 => invalid("neighbours"),
            IpAddr::V4(ip) => Ok(Self {
                own: Station::new(mac, ip),
                neighbours: Neighbours::new(arena, neighbours)?,
                askers: Deque::new(),
                echo: arena.block(ping_len.saturating_add(size_of::<Ethernet>()), |_| 0)?,
                echo_len: 0,
            }),
        }
    }

    /// Its MAC address.
    #[inline]
    pub const fn mac(&self) -> MacAddr {
        self.own.mac
    }

    /// Whether `address` is its own.
    #[inline]
    pub fn has_address(&self, address: IpAddr) -> bool {
        address == self.own.ip()
    }

    /// A neighbour's MAC address. If it is not known, or is more than five seconds old,
    /// [`transmit`](Self::transmit) starts asking. An old one stays in use meanwhile.
    pub fn resolve(&mut self, neighbour: IpAddr) -> Resolution {
        let IpAddr::V4(ip) = neighbour else { return Resolution::Unreachable };
        self.neighbours.resolve(ip)
    }

    /// A neighbour's MAC address, if it is known. This never asks.
    pub fn lookup(&mut self, neighbour: IpAddr) -> Option<MacAddr> {
        let IpAddr::V4(ip) = neighbour else { return None };
        match self.neighbours.lookup(ip)? {
            Resolution::Known(mac) => Some(mac),
            _ => None,
        }
    }

    /// A number that changes whenever a neighbour is found, moves or is given up on. Until it does,
    /// there is no point in resolving again.
    #[inline]
    pub const fn epoch(&self) -> u32 {
        self.neighbours.epoch()
    }

    /// Asks again for a neighbour that has fallen silent, since it may have moved.
    pub fn doubt(&mut self, neighbour: IpAddr) {
        if let IpAddr::V4(ip) = neighbour {
            self.neighbours.ask(ip);
        }
    }

    /// Takes a neighbour's MAC address from a frame that it sent, unless one is known.
    pub fn observe(&mut self, neighbour: IpAddr, mac: MacAddr) {
        if let (IpAddr::V4(ip), None, false) =
            (neighbour, self.lookup(neighbour), mac.is_multicast())
        {
            self.neighbours.learn(ip, mac, true);
        }
    }

    /// Takes in an ARP frame or a ping. Follow it with [`transmit`](Self::transmit).
    ///
    /// # Errors
    ///
    /// Why the frame was of no use.
    pub fn receive(&mut self, frame: &[u8]) -> Result<(), Ignored> {
        let (ethernet, packet) =
            Ethernet::ref_from_prefix(frame).map_err(|_| Ignored::Malformed)?;
        if ethernet.destination != self.own.mac && !ethernet.destination.is_multicast() {
            return Err(Ignored::OtherAddress);
        }
        match ethernet.ether_type {
            Ethernet::ARP => self.receive_arp(Arp::parse(frame).ok_or(Ignored::Malformed)?),
            Ethernet::IPV4 => {
                let (ip, message) = Ipv4::parse(packet).ok_or(Ignored::Malformed)?;
                match ip.protocol {
                    _ if !self.has_address(ip.destination.into()) => Err(Ignored::OtherAddress),
                    echo::PROTOCOL if self.echo_len > 0 => Err(Ignored::NoRoom),
                    echo::PROTOCOL => {
                        self.echo_len =
                            echo::answer(self.own.mac, (ethernet, ip), message, &mut self.echo)?;
                        Ok(())
                    }
                    _ => Err(Ignored::OtherProtocol),
                }
            }
            _ => Err(Ignored::OtherProtocol),
        }
    }

    fn receive_arp(&mut self, arp: &Arp) -> Result<(), Ignored> {
        let is_for_us = arp.target.ip() == self.own.ip();
        // A station that probes for a free address has none yet.
        if !arp.sender.ip().is_unspecified() {
            self.neighbours.learn(arp.sender.ip(), arp.sender.mac, is_for_us);
        }
        match (is_for_us, arp.is_request()) {
            (false, _) => Err(Ignored::OtherAddress),
            (true, true) => self.askers.push_back(arp.sender).map_err(|_| Ignored::NoRoom),
            (true, false) => Ok(()),
        }
    }

    /// Queues its answers, and the questions that are due. Gives the time of the next call: `now`
    /// if the link had no room for an answer.
    #[inline]
    pub fn transmit<L: Link>(&mut self, link: &mut L, now: Instant) -> Option<Instant> {
        let mut send =
            |frame: &[u8]| link.transmit(frame.len(), |to| to.copy_from_slice(frame)).is_ok();
        while self.askers.front().is_some_and(|&asker| send(Arp::reply(self.own, asker).as_bytes()))
        {
            self.askers.pop_front();
        }
        if self.echo_len > 0 && self.echo.get(..self.echo_len).is_none_or(&mut send) {
            self.echo_len = 0;
        }
        self.neighbours.run(now, |ip| send(Arp::request(self.own, ip).as_bytes()));
        if self.echo_len > 0 || !self.askers.is_empty() {
            Some(now)
        } else {
            self.neighbours.deadline()
        }
    }
}

impl core::fmt::Debug for Interface {
    fn fmt(&self, out: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        write!(out, "Interface({} at {})", self.own.ip(), self.own.mac)
    }
}
