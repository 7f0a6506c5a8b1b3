//! What an interface does with the frames that are given to it.

use super::addresses::Hop;
use super::neighbours::Resolution;
use super::state::Interface;
use crate::protocols::arp::Arp;
use crate::protocols::datagram::{Datagram, ICMP, ICMPV6, IGMP};
use crate::protocols::echo;
use crate::protocols::frame::{Path, Station};
use crate::protocols::membership::{IGMP_QUERY, MLD_QUERY, Query};
use crate::protocols::ndp::{self, Discovery};
use crate::wire::{Ethernet, VlanTag};
use crate::{Ignored, MacAddr, VlanId, beyond_ipv4, ip};

impl Interface {
    /// Takes in ARP, neighbour discovery, a group query or a ping. Follow it with
    /// [`transmit`](Self::transmit).
    ///
    /// # Errors
    ///
    /// Why the frame was of no use.
    pub fn receive(&mut self, frame: &[u8]) -> Result<(), Ignored> {
        let (ethernet, tag, packet) = Ethernet::parse(frame).ok_or(Ignored::Malformed)?;
        if ethernet.destination != self.mac && !ethernet.destination.is_multicast() {
            return Err(Ignored::OtherAddress);
        }
        let vlan = tag.and_then(VlanTag::id);
        let datagram = match tag.map_or(ethernet.ether_type, |tag| tag.ether_type) {
            Ethernet::ARP => {
                return self.receive_arp(vlan, Arp::parse(packet).ok_or(Ignored::Malformed)?);
            }
            Ethernet::IPV4 => Datagram::parse_v4(packet),
            Ethernet::IPV6 => Datagram::parse_v6(packet),
            _ => return Err(Ignored::OtherProtocol),
        };
        self.receive_ip(vlan, ethernet.source, &datagram.ok_or(Ignored::Malformed)?)
    }

    fn receive_arp(&mut self, vlan: Option<VlanId>, arp: &Arp) -> Result<(), Ignored> {
        let (sender, is_for_us) = (arp.sender(), self.addresses.has(vlan, arp.target()));
        // A station that probes for a free address has none yet.
        if ip::is_host(sender.ip) {
            self.neighbours.learn(Hop::new(vlan, sender.ip), sender.mac, is_for_us);
        }
        match (is_for_us, arp.is_request()) {
            (false, _) => Err(Ignored::OtherAddress),
            (true, true) => self.answer(Path {
                vlan,
                from: Station { mac: self.mac, ip: arp.target() },
                to: sender,
            }),
            (true, false) => Ok(()),
        }
    }

    fn receive_ip(
        &mut self,
        vlan: Option<VlanId>,
        sender: MacAddr,
        datagram: &Datagram<'_>,
    ) -> Result<(), Ignored> {
        let &Datagram { source, destination, protocol, .. } = datagram;
        // An IPv4 host with no groups still notes the querier's version, for when it joins one.
        let is_for_us = self.addresses.has(vlan, destination)
            || self.groups.listens_to(vlan, destination)
            || (destination, protocol) == (ip::ALL_HOSTS, IGMP)
                && self.addresses.beside(Hop::new(vlan, destination)).next().is_some();
        let message = match (source.is_ipv4(), protocol) {
            _ if !is_for_us => return Err(Ignored::OtherAddress),
            (true, ICMP | IGMP) | (false, ICMPV6) => datagram.message()?,
            _ => return Err(Ignored::OtherProtocol),
        };
        let back = Path {
            vlan,
            from: Station { mac: self.mac, ip: destination },
            to: Station { mac: sender, ip: source },
        };
        let discovery = || Discovery::parse(datagram, message).ok_or(Ignored::Malformed);
        match (protocol, message.kind) {
            (ICMP, echo::REQUEST_V4) | (ICMPV6, echo::REQUEST_V6) if message.code == 0 => {
                if destination.is_multicast() {
                    return Err(Ignored::OtherAddress);
                } else if self.echo_len > 0 {
                    return Err(Ignored::NoRoom);
                }
                self.echo_len = echo::answer(&back, message, &mut self.echo)?;
                Ok(())
            }
            (IGMP, IGMP_QUERY) => self.receive_query(vlan, Query::parse_igmp(message)),
            _ if !beyond_ipv4::is_used() => Err(Ignored::OtherProtocol),
            (ICMPV6, ndp::SOLICITATION) => self.receive_solicitation(back, &discovery()?),
            (ICMPV6, ndp::ADVERTISEMENT) => self.receive_advertisement(vlan, &discovery()?),
            (ICMPV6, MLD_QUERY) => self.receive_query(vlan, Query::parse_mld(datagram, message)),
            _ => Err(Ignored::OtherProtocol),
        }
    }

    fn receive_solicitation(&mut self, mut back: Path, asked: &Discovery) -> Result<(), Ignored> {
        back.from.ip = asked.target.into();
        if !self.addresses.has(back.vlan, back.from.ip) {
            return Err(Ignored::OtherAddress);
        } else if back.to.ip.is_unspecified() {
            // Another station is about to take our address, and has none to be answered at.
            back.to = Station::group(ip::ALL_NODES);
        } else if let Some(mac) = asked.mac {
            back.to.mac = mac;
            self.neighbours.learn(Hop::new(back.vlan, back.to.ip), mac, true);
        } else if back.to.mac.is_multicast() {
            return Err(Ignored::Malformed);
        }
        self.answer(back)
    }

    /// As in RFC 4861, 7.2.5.
    fn receive_advertisement(
        &mut self,
        vlan: Option<VlanId>,
        told: &Discovery,
    ) -> Result<(), Ignored> {
        let hop = Hop::new(vlan, told.target.into());
        match (self.neighbours.peek(hop).ok_or(Ignored::OtherAddress)?, told.mac) {
            (Resolution::Known(old), new) if new.is_none_or(|new| new == old) => {
                if told.is_solicited() {
                    self.neighbours.learn(hop, old, false);
                }
            }
            (Resolution::Known(_), _) if !told.overrides() => self.neighbours.ask(hop),
            (_, Some(new)) => self.neighbours.learn(hop, new, false),
            (_, None) => return Err(Ignored::Malformed),
        }
        Ok(())
    }

    fn receive_query(&mut self, vlan: Option<VlanId>, query: Option<Query>) -> Result<(), Ignored> {
        self.groups.hear(vlan, &query.ok_or(Ignored::Malformed)?);
        Ok(())
    }

    fn answer(&mut self, back: Path) -> Result<(), Ignored> {
        self.askers.push_back(back).map_err(|_| Ignored::NoRoom)
    }
}
