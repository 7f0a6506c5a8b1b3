//! Paths as a card has them: every address comes from the driver, and nothing is resolved.

use std::net::IpAddr;

use bareverbs::{AddressVector, Error, Mtu, Pkey, Port, Result, Status};
use bareverbs_hal::wire::{Ethernet, Ipv4, Ipv6, Udp, VlanTag};
use bareverbs_hal::{Icrc, Link, LinkBusy, MacAddr, VlanId};

use crate::counters::Counters;
use crate::wire::{Envelope, Headers, Ip};

/// An entry of the RoCE address table.
#[derive(Clone, Copy)]
pub(crate) struct Source {
    pub(crate) ip: IpAddr,
    pub(crate) mac: MacAddr,
    /// `Some(None)` is a tag with only a priority.
    pub(crate) vlan: Option<Option<VlanId>>,
}

/// What a QP's context or an address vector says of a path.
pub(crate) struct Path {
    pub(crate) source_index: usize,
    pub(crate) ip: IpAddr,
    pub(crate) mac: MacAddr,
    pub(crate) udp_port: u16,
    pub(crate) hop_limit: u8,
    pub(crate) traffic_class: u8,
    pub(crate) flow_label: u32,
    pub(crate) priority: u8,
}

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
}

impl Route {
    /// Gives `None` if the two ends are of different IP versions.
    pub(crate) fn between(source: &Source, path: &Path) -> Option<Self> {
        let Path { hop_limit, traffic_class, .. } = *path;
        let (network, inner) = match (source.ip, path.ip) {
            (IpAddr::V4(from), IpAddr::V4(to)) => {
                let header =
                    Ipv4 { traffic_class, hop_limit, ..Ipv4::new(from, to, Udp::PROTOCOL) };
                (Network::V4(header), Ethernet::IPV4)
            }
            (IpAddr::V6(from), IpAddr::V6(to)) => {
                let word = 6 << 28 | u32::from(traffic_class) << 20 | path.flow_label;
                let plain = Ipv6::new(from, to, Udp::PROTOCOL);
                let header = Ipv6 { version_class_flow: word.into(), hop_limit, ..plain };
                (Network::V6(header), Ethernet::IPV6)
            }
            _ => return None,
        };
        let tag = source.vlan.map(|vlan| VlanTag::new(vlan, path.priority, inner));
        let ether_type = if tag.is_some() { Ethernet::VLAN } else { inner };
        let udp = Udp {
            source_port: path.udp_port.into(),
            destination_port: Udp::ROCE_PORT.into(),
            len: 0.into(),
            checksum: 0.into(),
        };
        let ethernet = Ethernet { destination: path.mac, source: source.mac, ether_type };
        Some(Self { port: Port::FIRST, ethernet, tag, network, udp })
    }

    /// An `AddressVector` has no room for MAC addresses, so the card stages the route beforehand.
    pub(crate) fn new(ports: &Ports, _: &AddressVector, _: u32) -> Result<Self> {
        ports.staged.ok_or(Error::new(Status::InvalidParameter, "path"))
    }

    pub(crate) fn envelope(&self) -> Envelope<'_> {
        let ip = match &self.network {
            Network::V4(header) => Ip::V4(header),
            Network::V6(header) => Ip::V6(header),
        };
        Envelope { ethernet: &self.ethernet, tag: self.tag.as_ref(), ip, udp: &self.udp }
    }

    pub(crate) fn peer(&self) -> IpAddr {
        self.envelope().ip.destination()
    }

    pub(crate) fn hop(&self) -> MacAddr {
        self.ethernet.destination
    }
}

/// A card has no neighbour table in which to doubt an entry.
pub(crate) struct NoNeighbours;

impl NoNeighbours {
    pub(crate) fn doubt(&mut self, _: MacAddr) {}
}

/// The card's one port.
pub(crate) struct Ports {
    pub(crate) staged: Option<Route>,
    pub(crate) mtu: Mtu,
    pub(crate) carrier: bool,
    pub(crate) interface: NoNeighbours,
}

impl Ports {
    pub(crate) fn get(&self, _: Port) -> Result<&Self> {
        Ok(self)
    }

    pub(crate) fn get_mut(&mut self, _: Port) -> Result<&mut Self> {
        Ok(self)
    }

    pub(crate) fn pkey(&self, _: Port, index: u16) -> Pkey {
        if index == 0 { Pkey::DEFAULT } else { Pkey::new(0) }
    }

    pub(crate) fn partition_of(&self, pkey: Pkey) -> Option<u16> {
        Pkey::DEFAULT.admits(pkey).then_some(0)
    }
}

pub(crate) struct Cables<'a, L>(pub(crate) &'a mut L);

#[expect(dead_code, reason = "the transport names them all, but a card's way is always open")]
pub(crate) enum Way<'a, L> {
    Open(Wire<'a, L>),
    Pending,
    Closed,
}

impl<L> Cables<'_, L> {
    pub(crate) fn link(&mut self, _: Port) -> Option<&mut L> {
        Some(self.0)
    }

    pub(crate) fn way<'a>(&'a mut self, _: &'a mut Ports, route: &'a mut Route) -> Way<'a, L> {
        Way::Open(Wire { route, link: self.0 })
    }
}

pub(crate) struct Wire<'a, L> {
    route: &'a Route,
    link: &'a mut L,
}

impl<L: Link> Wire<'_, L> {
    pub(crate) fn send(
        &mut self,
        _: &mut Counters,
        headers: &Headers<'_>,
        payload_len: u32,
        fill: impl FnOnce(&mut [u8]),
    ) -> Result<(), LinkBusy> {
        let (envelope, payload_len) = (self.route.envelope(), payload_len as usize);
        let source_port = self.link.udp_source_port().map_or(envelope.udp.source_port, Into::into);
        let envelope = Envelope { udp: &Udp { source_port, ..*envelope.udp }, ..envelope };
        let prefix = envelope.prefix(headers.form(payload_len)).ok_or(LinkBusy)?;
        self.link.transmit(prefix.frame_len(), |frame| {
            prefix.emit(frame, (headers, payload_len), Icrc::Checked, fill);
        })
    }
}

/// The frames of a QP's turn, until the card sorts them between its link and its loopback.
#[derive(Default)]
pub(crate) struct Outbox {
    pub(crate) frames: Vec<Vec<u8>>,
    pub(crate) udp_source_port: Option<u16>,
}

impl Link for Outbox {
    fn mac(&self) -> MacAddr {
        MacAddr::new([2, 0, 0, 0, 0, 1])
    }

    fn mtu(&self) -> usize {
        1500
    }

    fn carrier(&mut self) -> bool {
        true
    }

    fn receive<R>(&mut self, _: impl FnOnce(&[u8]) -> R) -> Option<R> {
        None
    }

    fn transmit(&mut self, len: usize, fill: impl FnOnce(&mut [u8])) -> Result<(), LinkBusy> {
        let mut frame = vec![0; len];
        fill(&mut frame);
        self.frames.push(frame);
        Ok(())
    }

    fn udp_source_port(&self) -> Option<u16> {
        self.udp_source_port
    }
}
