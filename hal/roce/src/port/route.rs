//! The headers below the transport for one peer or group, ready to be copied into frames.

use core::net::IpAddr;

use bareverbs::{AddressVector, Error, Port, Result, Status};
use bareverbs_hal::wire::{Ethernet, Ipv4, Ipv6, Udp, VlanTag};
use bareverbs_hal::{Hop, Interface, MacAddr, Resolution};

use super::recent::RouteSerial;
use super::{EthernetPort, Ports};
use crate::wire::{Envelope, Ip};

#[derive(Clone, Copy)]
enum Network {
    V4(Ipv4),
    V6(Ipv6),
}

#[derive(Clone, Copy)]
pub(crate) struct Route {
    pub(crate) port: Port,
    ethernet: Ethernet,
    tag: Option<VlanTag>,
    network: Network,
    udp: Udp,
    priority: u8,
    hop: Hop,
    /// The interface's epoch when the hop's MAC address was last looked up, once it is known.
    resolved: Option<u32>,
    /// Packets have taken it since the last review.
    is_used: bool,
    /// A review is waiting for its neighbour's answer.
    is_doubted: bool,
    pub(super) serial: RouteSerial,
}

impl Route {
    /// `flow` tells this from others between the same hosts, unless the path has a flow label.
    pub(crate) fn new(ports: &Ports, path: &AddressVector, flow: u32) -> Result<Self> {
        let (grh, interface) = (path.grh(), &ports.get(path.port())?.interface);
        let (source, destination) = (grh.source().ip(), grh.destination().ip());
        let hop = interface.route(source, destination)?;
        // Programs for InfiniBand leave this 0, which an IP stack may not send.
        let (hop_limit, traffic_class) = (grh.hop_limit().max(1), grh.traffic_class());
        let network = match (source, destination) {
            (IpAddr::V4(from), IpAddr::V4(to)) => {
                Network::V4(Ipv4 { traffic_class, hop_limit, ..Ipv4::new(from, to, Udp::PROTOCOL) })
            }
            (IpAddr::V6(from), IpAddr::V6(to)) => Network::V6(Ipv6 {
                version_class_flow: (6 << 28 | u32::from(traffic_class) << 20 | grh.flow_label())
                    .into(),
                hop_limit,
                ..Ipv6::new(from, to, Udp::PROTOCOL)
            }),
            _ => return Err(Error::new(Status::InvalidParameter, "the path mixes IP versions")),
        };
        // Switches spread flows by the source port, so each connection keeps to one path.
        let flow = if grh.flow_label() == 0 { flow } else { grh.flow_label() };
        let udp = Udp {
            source_port: (0xc000 | ((flow ^ flow >> 14) & 0x3fff) as u16).into(),
            destination_port: Udp::ROCE_PORT.into(),
            len: 0.into(),
            checksum: 0.into(),
        };
        let ethernet = Ethernet {
            destination: MacAddr::BROADCAST,
            source: interface.mac(),
            ether_type: Ethernet::IPV4,
        };
        let (port, priority) = (path.port(), path.service_level() & 7);
        let mut route = Self {
            port,
            ethernet,
            tag: None,
            network,
            udp,
            priority,
            hop,
            resolved: None,
            is_used: false,
            is_doubted: false,
            serial: RouteSerial::default(),
        };
        route.go_by(hop);
        Ok(route)
    }

    /// The same way for packets of another traffic class, whose top bits are their priority. It keeps
    /// the serial, so those packets must have an opcode of their own.
    pub(crate) fn in_class(mut self, class: u8) -> Self {
        match &mut self.network {
            Network::V4(header) => header.traffic_class = class,
            Network::V6(Ipv6 { version_class_flow: word, .. }) => {
                word.set(word.get() & !(0xff << 20) | u32::from(class) << 20);
            }
        }
        self.priority = class >> 5;
        self.tag = self.tag.map(|tag| VlanTag::new(tag.id(), self.priority, tag.ether_type));
        self
    }

    fn go_by(&mut self, hop: Hop) {
        let inner = if let Network::V4(_) = self.network { Ethernet::IPV4 } else { Ethernet::IPV6 };
        self.tag = hop.vlan().map(|vlan| VlanTag::new(Some(vlan), self.priority, inner));
        self.ethernet.ether_type = if self.tag.is_some() { Ethernet::VLAN } else { inner };
        (self.hop, self.resolved) = (hop, None);
    }

    #[inline]
    pub(crate) const fn envelope(&self) -> Envelope<'_> {
        let ip = match &self.network {
            Network::V4(header) => Ip::V4(header),
            Network::V6(header) => Ip::V6(header),
        };
        Envelope { ethernet: &self.ethernet, tag: self.tag.as_ref(), ip, udp: &self.udp }
    }

    #[inline]
    pub(crate) fn peer(&self) -> IpAddr {
        self.envelope().ip.destination()
    }

    pub(crate) const fn hop(&self) -> Hop {
        self.hop
    }

    /// Whether it leads to an address of its own port. This is known once it is resolved.
    #[inline]
    pub(super) fn is_local(&self) -> bool {
        self.ethernet.destination == self.ethernet.source
    }

    /// The MAC address that its frames go to, or 0 while that is unknown, and their UDP source port.
    pub(crate) fn words(&self) -> [u64; 2] {
        let [a, b, c, d, e, f] = self.ethernet.destination.octets();
        let mac = self.resolved.map_or(0, |_| u64::from_be_bytes([0, 0, a, b, c, d, e, f]));
        [mac, self.udp.source_port.get().into()]
    }

    /// Brings the MAC address up to date. One that the interface has forgotten stays in use.
    #[inline]
    pub(super) fn resolve(&mut self, port: &mut EthernetPort) -> Resolution {
        self.is_used = true;
        self.update(port)
    }

    #[inline]
    fn update(&mut self, port: &mut EthernetPort) -> Resolution {
        if self.resolved == Some(port.interface.epoch()) {
            Resolution::Known(self.ethernet.destination)
        } else {
            self.serial = port.sent.new_serial();
            self.resolve_again(&mut port.interface)
        }
    }

    /// Asks for its neighbour again, if it has been used and a review `begins`, and takes in the answer.
    /// Says whether that is still to come.
    pub(crate) fn review(&mut self, ports: &mut Ports, begins: bool) -> bool {
        let was_used = begins && core::mem::take(&mut self.is_used);
        if (core::mem::take(&mut self.is_doubted) || was_used)
            && self.resolved.is_some()
            && let Some(port) = ports.get_mut(self.port).ok().filter(|port| port.carrier)
        {
            self.is_doubted = port.interface.resolve(self.hop) == Resolution::Pending;
            self.update(port);
        }
        self.is_doubted
    }

    #[cold]
    fn resolve_again(&mut self, interface: &mut Interface) -> Resolution {
        match interface.route(self.envelope().ip.source(), self.peer()) {
            Ok(hop) if hop == self.hop => {}
            Ok(hop) => self.go_by(hop),
            Err(_) => return Resolution::Unreachable,
        }
        let resolution = match self.resolved {
            Some(_) => {
                Resolution::Known(interface.lookup(self.hop).unwrap_or(self.ethernet.destination))
            }
            None => interface.resolve(self.hop),
        };
        if let Resolution::Known(mac) = resolution {
            (self.ethernet.destination, self.resolved) = (mac, Some(interface.epoch()));
        }
        resolution
    }
}
