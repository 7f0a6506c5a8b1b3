//! A port: its addresses, its partitions, its carrier, and the QPs that have a claim on it.

use core::net::IpAddr;

use bareverbs::provider::{Block, Notice};
use bareverbs::{
    Arena, Error, Gid, Guid, LinkLayer, Mtu, Pkey, Port, PortAttr, PortCapabilities, PortChange,
    PortEvents, PortMask, PortState, Result, Status,
};
use bareverbs_hal::{HostAddress, Icrc, Interface, Link};

use super::recent::{Received, Sent};
use super::tally::Tally;
use crate::Config;
use crate::counters::Dropped;
use crate::wire::Packet;

/// What Linux allows for headers when it fits an MTU to a link, so both ends pick the same.
const HEADER_ROOM: usize = 96;

/// Physical states.
const POLLING: u8 = 2;
const DISABLED: u8 = 3;
const LINK_UP: u8 = 5;

const NO_SUCH_PORT: Error = Error::new(Status::InvalidParameter, "port");

pub(crate) struct Ports(Block<Option<EthernetPort>>);

impl Ports {
    pub(crate) const fn bytes(config: &Config) -> usize {
        let each = config
            .interface
            .arena_bytes()
            .saturating_add(Arena::bytes_for::<Pkey>(config.pkeys as usize));
        Arena::bytes_for::<Option<EthernetPort>>(config.ports)
            .saturating_add(each.saturating_mul(config.ports))
    }

    pub(crate) fn new<L: Link>(
        arena: Arena,
        config: &Config,
        links: &mut [(L, HostAddress)],
    ) -> Result<Self> {
        let mut ports = arena.block(links.len(), |_| None)?;
        for ((slot, (link, address)), number) in ports.iter_mut().zip(links).zip(1..) {
            *slot = Some(EthernetPort::new(arena, config, Port::new(number), link, *address)?);
        }
        Ok(Self(ports))
    }

    #[inline]
    pub(crate) const fn slot(port: Port) -> usize {
        port.get().wrapping_sub(1) as usize
    }

    #[inline]
    pub(crate) fn get(&self, port: Port) -> Result<&EthernetPort> {
        self.0.get(Self::slot(port)).and_then(Option::as_ref).ok_or(NO_SUCH_PORT)
    }

    #[inline]
    pub(crate) fn get_mut(&mut self, port: Port) -> Result<&mut EthernetPort> {
        self.0.get_mut(Self::slot(port)).and_then(Option::as_mut).ok_or(NO_SUCH_PORT)
    }

    #[inline]
    pub(crate) fn iter(&self) -> impl Iterator<Item = &EthernetPort> {
        self.0.iter().flatten()
    }

    #[inline]
    pub(crate) fn iter_mut(&mut self) -> impl Iterator<Item = &mut EthernetPort> {
        self.0.iter_mut().flatten()
    }

    /// An entry of a port's P_Key table. One that does not exist admits nobody.
    pub(crate) fn pkey(&self, port: Port, index: u16) -> Pkey {
        let entry = self.get(port).ok().and_then(|port| port.pkeys.get(usize::from(index)));
        entry.copied().unwrap_or(Pkey::new(0))
    }

    /// Of the addresses with a route to `peer`, the one most like it, on a port with a carrier if
    /// there is any.
    pub(crate) fn source_for(&self, peer: IpAddr) -> Option<Gid> {
        let bits = |ip| u128::from_be_bytes(Gid::from(ip).octets());
        let is_link_local = |ip| matches!(ip, IpAddr::V6(ip) if ip.is_unicast_link_local());
        let candidates =
            self.iter().filter_map(|port| Some((port, port.interface.source_for(peer)?)));
        let best = candidates.min_by_key(|&(port, own)| {
            let unlike = u128::BITS.wrapping_sub((bits(own) ^ bits(peer)).leading_zeros());
            (!port.carrier, is_link_local(own) != is_link_local(peer), unlike)
        });
        best.map(|(_, own)| own.into())
    }
}

pub(crate) struct EthernetPort {
    pub(crate) number: Port,
    pub(crate) interface: Interface,
    pub(crate) carrier: bool,
    pub(crate) is_shut_down: bool,
    pub(crate) mtu: Mtu,
    pub(crate) pkeys: Block<Pkey>,
    /// What the next poll reports.
    pub(crate) changes: PortEvents,
    /// The slot of the program's QP 1, if it has one here.
    pub(crate) gsi_qp: Option<usize>,
    /// The slot of the raw Ethernet QP that receives here, if any does.
    pub(crate) raw_qp: Option<usize>,
    pub(crate) tally: Tally,
    pub(super) icrc: Icrc,
    pub(super) sent: Sent,
    received: Received,
    capabilities: PortCapabilities,
    bad_pkeys: u32,
    bad_qkeys: u32,
}

impl EthernetPort {
    fn new(
        arena: Arena,
        config: &Config,
        number: Port,
        link: &mut impl Link,
        address: HostAddress,
    ) -> Result<Self> {
        let sizes = config.interface.with_ping_len(config.interface.ping_len().min(link.mtu()));
        let mut interface = Interface::new(link.mac(), &sizes, arena)?;
        interface.add_address(address)?;
        let mtu = Mtu::at_most(link.mtu().saturating_sub(HEADER_ROOM));
        let pkey = |index| if index == 0 { Pkey::DEFAULT } else { Pkey::new(0) };
        Ok(Self {
            number,
            interface,
            carrier: link.carrier(),
            is_shut_down: false,
            mtu: mtu.ok_or(Error::new(Status::InvalidParameter, "the link's MTU is below 352"))?,
            pkeys: arena.block(config.pkeys.into(), pkey)?,
            changes: PortEvents::empty(),
            gsi_qp: None,
            raw_qp: None,
            tally: Tally::default(),
            icrc: link.icrc(),
            sent: Sent::new(),
            received: Received::default(),
            capabilities: PortCapabilities::CONNECTION_MANAGER | PortCapabilities::IP_BASED_GIDS,
            bad_pkeys: 0,
            bad_qkeys: 0,
        })
    }

    pub(crate) fn guid(&self) -> Guid {
        Guid::new(u64::from_be_bytes(self.interface.mac().eui64()))
    }

    pub(crate) fn gid(&self, index: u32) -> Gid {
        self.interface.address(index as usize).map_or(Gid::ZERO, |address| address.ip().into())
    }

    /// The index of the first of its P_Keys that admits `pkey`.
    pub(crate) fn partition_of(&self, pkey: Pkey) -> Option<u16> {
        self.pkeys
            .iter()
            .zip(0..=u16::MAX)
            .find_map(|(own, index)| own.admits(pkey).then_some(index))
    }

    pub(crate) fn attr(&self) -> PortAttr {
        let physical_state = match (self.is_shut_down, self.carrier) {
            (true, _) => DISABLED,
            (false, true) => LINK_UP,
            (false, false) => POLLING,
        };
        PortAttr::ZERO
            .with_capabilities(self.capabilities)
            .with_state(if self.carrier { PortState::Active } else { PortState::Down })
            .with_physical_state(physical_state)
            .with_link_layer(LinkLayer::Ethernet)
            .with_max_mtu(Mtu::B4096)
            .with_active_mtu(self.mtu)
            .with_gid_table_len(u32::try_from(self.interface.slots()).unwrap_or(u32::MAX))
            .with_pkey_table_len(u16::try_from(self.pkeys.len()).unwrap_or(u16::MAX))
            .with_max_message_size(1 << 31)
            .with_bad_pkey_count(self.bad_pkeys)
            .with_bad_qkey_count(self.bad_qkeys)
            .with_max_vls(1)
            .with_active_width(1)
            .with_active_speed(1)
    }

    /// A shutdown shows as a change of carrier, in the next poll.
    pub(crate) fn modify(&mut self, change: &PortChange) {
        self.capabilities = self
            .capabilities
            .union(change.set_capabilities())
            .difference(change.clear_capabilities());
        if change.mask().contains(PortMask::SHUT_DOWN) {
            self.is_shut_down = change.is_shut_down();
        }
        if change.resets_bad_pkey_count() {
            self.bad_pkeys = 0;
        }
        if change.resets_bad_qkey_count() {
            self.bad_qkeys = 0;
        }
    }

    /// Sets whether the QP in `slot` is its QP 1, and whether it is its raw Ethernet QP.
    pub(crate) fn claim(&mut self, slot: usize, is_gsi: bool, is_raw: bool) {
        for (holder, claims) in [(&mut self.gsi_qp, is_gsi), (&mut self.raw_qp, is_raw)] {
            *holder = if claims { Some(slot) } else { holder.filter(|&holder| holder != slot) };
        }
    }

    pub(crate) const fn count_drop(&mut self, reason: Dropped) {
        match reason {
            Dropped::Malformed | Dropped::BadIcrc => {
                self.tally.receive_errors = self.tally.receive_errors.saturating_add(1);
            }
            Dropped::BadPkey => {
                self.bad_pkeys = self.bad_pkeys.saturating_add(1);
                self.tally.wrong_partitions = self.tally.wrong_partitions.saturating_add(1);
            }
            Dropped::BadQkey => self.bad_qkeys = self.bad_qkeys.saturating_add(1),
            _ => {}
        }
    }

    /// Reports what has changed, and says whether any way may have opened or closed.
    #[inline]
    pub(crate) fn watch(&mut self, link: &mut impl Link, notify: &mut dyn FnMut(Notice)) -> bool {
        let carrier = link.carrier() && !self.is_shut_down;
        self.icrc = link.icrc();
        if carrier == self.carrier && self.changes.is_empty() {
            return false;
        }
        match (core::mem::replace(&mut self.carrier, carrier), carrier) {
            (true, false) => {
                self.tally.link_downs = self.tally.link_downs.saturating_add(1);
                notify(Notice::PortDown(self.number));
            }
            (false, true) => {
                self.changes |= PortEvents::STATE;
                self.interface.announce();
            }
            _ => {}
        }
        if !self.changes.is_empty() {
            // It may have lost an address.
            self.received = Received::default();
            notify(Notice::PortChanged(self.number, core::mem::take(&mut self.changes)));
        }
        true
    }

    /// Checks that a frame is a sound RoCE packet for one of its addresses, and takes it apart.
    #[inline]
    pub(crate) fn parse<'a>(&mut self, frame: &'a [u8]) -> Result<Packet<'a>, Dropped> {
        self.received.parse(frame, self.icrc, |envelope| {
            let vlan = envelope.tag.and_then(|tag| tag.id());
            self.interface.accepts(envelope.ethernet.destination, vlan, envelope.ip.destination())
        })
    }
}
