//! An interface's own addresses, and the first hop from one of them to a peer.

use core::net::IpAddr;

use bareverbs::provider::Block;
use bareverbs::{Arena, Error, Result, Status};

use crate::ip::{self, is_link_local};
use crate::{HostAddress, VlanId};

const NOT_OURS: Error = Error::new(Status::InvalidAddress, "the interface has no such address");

/// Where on the link the frames for a destination go: the peer itself, a gateway or a group.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Hop {
    vlan: Option<VlanId>,
    pub(super) ip: IpAddr,
}

impl Hop {
    pub(super) const fn new(vlan: Option<VlanId>, ip: IpAddr) -> Self {
        Self { vlan, ip }
    }

    /// The VLAN whose tag the frames must carry.
    #[inline]
    pub const fn vlan(&self) -> Option<VlanId> {
        self.vlan
    }
}

/// Slot 0 is only for an IPv6 link-local address.
pub(super) struct Addresses(Block<Option<HostAddress>>);

impl Addresses {
    pub(super) const fn bytes(slots: usize) -> usize {
        Arena::bytes_for::<Option<HostAddress>>(slots)
    }

    pub(super) fn new(arena: Arena, slots: usize) -> Result<Self> {
        arena.block(slots, |_| None).map(Self)
    }

    #[inline]
    pub(super) fn slots(&self) -> &[Option<HostAddress>] {
        &self.0
    }

    #[inline]
    pub(super) fn iter(&self) -> impl Iterator<Item = &HostAddress> {
        self.0.iter().flatten()
    }

    #[inline]
    pub(super) fn find(&self, ip: IpAddr) -> Option<&HostAddress> {
        self.iter().find(|own| own.ip() == ip)
    }

    #[inline]
    pub(super) fn has(&self, vlan: Option<VlanId>, ip: IpAddr) -> bool {
        self.find(ip).is_some_and(|own| own.vlan() == vlan)
    }

    /// The empty slot in which `address` belongs, and its number.
    pub(super) fn vacancy(
        &mut self,
        address: &HostAddress,
    ) -> Result<(usize, &mut Option<HostAddress>)> {
        address.check()?;
        if self.find(address.ip()).is_some() {
            return Err(Error::new(Status::AddressInUse, "the interface has this address already"));
        }
        let mut slots = self.0.iter_mut().enumerate().skip((!is_link_local(address.ip())).into());
        slots
            .find(|(_, slot)| slot.is_none())
            .ok_or(Error::new(Status::InsufficientResources, "addresses"))
    }

    pub(super) fn remove(&mut self, ip: IpAddr) -> Result<HostAddress> {
        self.0.iter_mut().find_map(|slot| slot.take_if(|own| own.ip() == ip)).ok_or(NOT_OURS)
    }

    pub(super) fn route(&self, source: IpAddr, destination: IpAddr) -> Result<Hop> {
        let own = self.find(source).ok_or(NOT_OURS)?;
        let invalid = |subject| Err(Error::new(Status::InvalidParameter, subject));
        let via = |ip| Hop::new(own.vlan(), ip);
        if source.is_ipv4() != destination.is_ipv4() {
            invalid("the source and destination are of different IP versions")
        } else if destination.is_multicast() {
            Ok(via(destination))
        } else if let Some(local) = self.find(destination) {
            Ok(Hop::new(local.vlan(), destination))
        } else if !own.sees_as_host(destination) {
            invalid("the destination is neither a host nor a group")
        } else if own.is_on_link(destination) {
            Ok(via(destination))
        } else {
            let subject = "the destination is beyond the prefix, and there is no gateway";
            own.gateway().map(via).ok_or(Error::new(Status::HostUnreachable, subject))
        }
    }

    /// Our addresses that have the VLAN and the IP version of `hop`.
    pub(super) fn beside(&self, hop: Hop) -> impl Iterator<Item = &HostAddress> {
        self.iter()
            .filter(move |own| own.vlan() == hop.vlan && own.ip().is_ipv4() == hop.ip.is_ipv4())
    }

    /// The address from which to ask for a neighbour: the one that it most likely has a route to.
    pub(super) fn asker(&self, hop: Hop) -> Option<IpAddr> {
        let rank = |own: &&HostAddress| {
            let leads_there = own.is_on_link(hop.ip) || own.gateway() == Some(hop.ip);
            (leads_there, ip::common_bits(own.ip(), hop.ip))
        };
        self.beside(hop).max_by_key(rank).map(HostAddress::ip)
    }

    /// The address from which to report a group. MLD allows only link-local ones, and both
    /// protocols allow none.
    pub(super) fn reporter(&self, group: Hop) -> IpAddr {
        let mut own = self.beside(group).map(HostAddress::ip);
        own.find(|&ip| ip.is_ipv4() || is_link_local(ip)).unwrap_or(ip::unspecified(group.ip))
    }
}
