//! What an interface holds, and the calls that change or consult it.

use core::cmp::Reverse;
use core::fmt;
use core::net::IpAddr;

use bareverbs::provider::Block;
use bareverbs::{Arena, Error, Result, Status};
use heapless::Deque;

use super::addresses::{Addresses, Hop};
use super::config::InterfaceConfig;
use super::neighbours::{Neighbours, Resolution};
use crate::ip::{common_bits, is_link_local, solicited_node};
use crate::multicast::{Groups, Holder};
use crate::protocols::frame::Path;
use crate::{HostAddress, MacAddr, VlanId, beyond_ipv4};

/// IP addresses on a [`Link`](crate::Link). It finds neighbours and tells them its own addresses,
/// keeps switches informed of its multicast groups, and answers pings.
///
/// ```
/// use bareverbs::Arena;
/// use bareverbs_hal::{HostAddress, Interface, InterfaceConfig, MacAddr, Resolution};
///
/// const CONFIG: InterfaceConfig = InterfaceConfig::new();
/// let arena = Arena::new(vec![0; Arena::OVERHEAD + CONFIG.arena_bytes()].leak())?;
/// let mut interface = Interface::new(MacAddr::new([2, 0, 0, 0, 0, 2]), &CONFIG, arena)?;
/// let own: HostAddress = "192.0.2.2/24".parse()?;
/// interface.add_address(own)?;
///
/// let hop = interface.route(own.ip(), [192, 0, 2, 9].into())?;
/// // `transmit` now asks for it, and `receive` takes in the answer.
/// assert_eq!(interface.resolve(hop), Resolution::Pending);
/// # Ok::<(), bareverbs::Error>(())
/// ```
pub struct Interface {
    pub(super) mac: MacAddr,
    pub(super) addresses: Addresses,
    pub(super) neighbours: Neighbours,
    pub(super) groups: Groups,
    /// The ways back to those who have asked for one of our addresses.
    pub(super) askers: Deque<Path, 4>,
    pub(super) echo: Block<u8>,
    /// The length of the answer in `echo`, or 0 if there is none.
    pub(super) echo_len: usize,
}

impl Interface {
    /// An interface with no address yet.
    ///
    /// # Errors
    ///
    /// `InvalidParameter` for a multicast `mac` or no room for neighbours, and `NoMemory` if the
    /// arena has less than [`InterfaceConfig::arena_bytes`].
    pub fn new(mac: MacAddr, config: &InterfaceConfig, arena: Arena) -> Result<Self> {
        if mac.is_multicast() {
            return Err(Error::new(Status::InvalidParameter, "the link's MAC address"));
        } else if config.neighbours() == 0 {
            return Err(Error::new(Status::InvalidParameter, "neighbours"));
        }
        Ok(Self {
            mac,
            addresses: Addresses::new(arena, config.slots())?,
            neighbours: Neighbours::new(arena, config.neighbours())?,
            groups: Groups::new(arena, mac, config.groups(), config.slots())?,
            askers: Deque::new(),
            echo: arena.block(config.echo_len(), |_| 0)?,
            echo_len: 0,
        })
    }

    /// Its MAC address.
    #[inline]
    pub const fn mac(&self) -> MacAddr {
        self.mac
    }

    /// Puts an address in the first empty slot, and gives the slot's number. As in Soft-RoCE's GID
    /// table, slot 0 is only for an IPv6 link-local address.
    ///
    /// # Errors
    ///
    /// `AddressInUse` if it has the IP address already, on any VLAN. `InsufficientResources` if no
    /// slot is empty. `InvalidParameter` for an address that no single host can have, a prefix that
    /// is too long, or a gateway that has no prefix or is not another host of the same IP version.
    pub fn add_address(&mut self, address: HostAddress) -> Result<usize> {
        let (number, slot) = self.addresses.vacancy(&address)?;
        address.needs.note();
        if let IpAddr::V6(ip) = address.ip()
            && beyond_ipv4::is_used()
        {
            self.groups.join(address.vlan(), solicited_node(ip), Holder::Address)?;
        }
        *slot = Some(address);
        Ok(number)
    }

    /// Empties the slot of an address, and starts an [`epoch`](Self::epoch). No other address moves.
    ///
    /// # Errors
    ///
    /// `InvalidAddress` if it has no such address.
    pub fn remove_address(&mut self, ip: IpAddr) -> Result<()> {
        let address = self.addresses.remove(ip)?;
        self.neighbours.start_epoch();
        match ip {
            IpAddr::V4(_) => Ok(()),
            IpAddr::V6(ip) => {
                self.groups.leave(address.vlan(), solicited_node(ip), Holder::Address)
            }
        }
    }

    /// The number of slots, empty or not: one more than [`InterfaceConfig::addresses`].
    pub fn slots(&self) -> usize {
        self.addresses.slots().len()
    }

    /// The address in a slot.
    pub fn address(&self, slot: usize) -> Option<&HostAddress> {
        self.addresses.slots().get(slot)?.as_ref()
    }

    /// Its own address `ip`, if it has that.
    #[inline]
    pub fn find(&self, ip: IpAddr) -> Option<&HostAddress> {
        self.addresses.find(ip)
    }

    /// Whether a packet for `ip`, in a frame for `to` on `vlan`, is for this interface. A joined
    /// group's packets may come to the group's MAC address or to its own.
    #[inline]
    pub fn accepts(&self, to: MacAddr, vlan: Option<VlanId>, ip: IpAddr) -> bool {
        to == self.mac && self.addresses.has(vlan, ip) || self.accepts_as_member(to, vlan, ip)
    }

    fn accepts_as_member(&self, to: MacAddr, vlan: Option<VlanId>, ip: IpAddr) -> bool {
        ip.is_multicast()
            && (to == MacAddr::of_group(ip) || to == self.mac)
            && self.groups.is_joined(vlan, ip)
    }

    /// The first hop from its address `source` to a host or a group. The hop to one of its own
    /// addresses has that address's VLAN, and resolves to its own MAC address.
    ///
    /// # Errors
    ///
    /// `InvalidAddress` if `source` is not its own. `InvalidParameter` if `destination` is of the
    /// other IP version, unspecified or a broadcast address. `HostUnreachable` if it is beyond the
    /// prefix and there is no gateway.
    pub fn route(&self, source: IpAddr, destination: IpAddr) -> Result<Hop> {
        self.addresses.route(source, destination)
    }

    /// Of its addresses with a route to `peer`, the one most like it.
    pub fn source_for(&self, peer: IpAddr) -> Option<IpAddr> {
        let own = self.addresses.iter().map(HostAddress::ip);
        own.filter(|&own| self.route(own, peer).is_ok()).min_by_key(|&own| {
            (is_link_local(own) != is_link_local(peer), Reverse(common_bits(own, peer)))
        })
    }

    /// The VLAN on which a QP joins `group`: that of the first address of the group's IP version,
    /// passing over a link-local one if there is another.
    ///
    /// # Errors
    ///
    /// `InvalidAddress` if it has no such address.
    pub fn vlan_for(&self, group: IpAddr) -> Result<Option<VlanId>> {
        let mut addresses = (1..self.slots()).chain([0]).filter_map(|slot| self.address(slot));
        let own = addresses.find(|own| own.ip().is_ipv4() == group.is_ipv4());
        let subject = "the port has no address of the group's IP version";
        own.map(HostAddress::vlan).ok_or(Error::new(Status::InvalidAddress, subject))
    }

    /// A hop's MAC address. If it is not known, or is more than five seconds old,
    /// [`transmit`](Self::transmit) starts asking. An old one stays in use meanwhile.
    pub fn resolve(&mut self, hop: Hop) -> Resolution {
        self.fixed_mac(hop).map_or_else(|| self.neighbours.resolve(hop), Resolution::Known)
    }

    /// A hop's MAC address, if it is known. This never asks.
    pub fn lookup(&mut self, hop: Hop) -> Option<MacAddr> {
        self.fixed_mac(hop).or_else(|| match self.neighbours.lookup(hop)? {
            Resolution::Known(mac) => Some(mac),
            _ => None,
        })
    }

    /// The MAC address of a hop that is no neighbour.
    fn fixed_mac(&self, hop: Hop) -> Option<MacAddr> {
        if hop.ip.is_multicast() {
            Some(MacAddr::of_group(hop.ip))
        } else {
            self.addresses.has(hop.vlan(), hop.ip).then_some(self.mac)
        }
    }

    /// A number that changes whenever a neighbour is found, moves or is given up on, when a full
    /// table may have room, and when an address is removed. Until it does, there is no point in routing
    /// or resolving again.
    #[inline]
    pub const fn epoch(&self) -> u32 {
        self.neighbours.epoch()
    }

    /// Asks again for a neighbour that has fallen silent, since it may have moved.
    pub fn doubt(&mut self, hop: Hop) {
        if self.fixed_mac(hop).is_none() {
            self.neighbours.ask(hop);
        }
    }

    /// Takes a hop's MAC address from a frame that came through it, unless one is known.
    pub fn observe(&mut self, hop: Hop, mac: MacAddr) {
        if self.lookup(hop).is_none() && !mac.is_multicast() {
            self.neighbours.learn(hop, mac, true);
        }
    }

    /// Joins a multicast group, until [`leave`](Self::leave) has been called as many times.
    /// [`transmit`](Self::transmit) then opens the link's filter and tells the switches.
    ///
    /// # Errors
    ///
    /// `InvalidParameter` if `group` is not a multicast address, and `InsufficientResources` if
    /// [`InterfaceConfig::groups`] others are joined.
    pub fn join(&mut self, vlan: Option<VlanId>, group: IpAddr) -> Result<()> {
        if !group.is_multicast() {
            return Err(Error::new(Status::InvalidParameter, "the group is no multicast address"));
        }
        beyond_ipv4::note_use();
        self.groups.join(vlan, group, Holder::Caller)
    }

    /// Undoes one [`join`](Self::join).
    ///
    /// # Errors
    ///
    /// `InvalidParameter` if the group is not joined on this VLAN.
    pub fn leave(&mut self, vlan: Option<VlanId>, group: IpAddr) -> Result<()> {
        self.groups.leave(vlan, group, Holder::Caller)
    }

    /// Reports every group again. Call it when the carrier returns, since a switch forgets the
    /// groups of a port that goes down.
    pub fn announce(&mut self) {
        self.groups.announce();
    }
}

impl fmt::Debug for Interface {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = out.debug_struct("Interface");
        fields.field("mac", &self.mac).field("addresses", &self.addresses.slots());
        fields.finish_non_exhaustive()
    }
}
