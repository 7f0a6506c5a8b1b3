//! An IP address of this host, with the network that it is on.

use core::fmt;
use core::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use core::str::FromStr;

use bareverbs::{Error, Result, Status};

use crate::beyond_ipv4::Needs;
use crate::ip::{self, is_host, is_link_local};
use crate::{MacAddr, VlanId};

const BAD_PREFIX: Error =
    Error::new(Status::InvalidParameter, "the prefix is longer than the address");

/// An IP address of this host, with its prefix, gateway and VLAN.
///
/// With no prefix, every peer is taken to be on the link. The text form has the address and the
/// prefix only.
///
/// ```
/// use bareverbs_hal::{HostAddress, VlanId};
///
/// let address: HostAddress = "192.0.2.2/24".parse()?;
/// let address = address.with_gateway([192, 0, 2, 1].into()).with_vlan(VlanId::new(7).unwrap());
/// assert_eq!(address.prefix(), Some(24));
/// # Ok::<(), bareverbs::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct HostAddress {
    ip: IpAddr,
    prefix: Option<u8>,
    gateway: Option<IpAddr>,
    vlan: Option<VlanId>,
    pub(crate) needs: Needs,
}

impl HostAddress {
    /// An untagged address, whose peers are all on the link.
    pub const fn new(ip: IpAddr) -> Self {
        Self { ip, prefix: None, gateway: None, vlan: None, needs: Needs::MAYBE_IPV6 }
    }

    /// The same for IPv4. A program whose addresses all come from here, or from an `Ipv4Addr`, needs no
    /// code for IPv6's neighbour discovery and groups.
    pub const fn v4(ip: Ipv4Addr) -> Self {
        Self { ip: IpAddr::V4(ip), prefix: None, gateway: None, vlan: None, needs: Needs::NOTHING }
    }

    /// The address in `fe80::/64` that follows from a MAC address.
    pub const fn link_local(mac: MacAddr) -> Self {
        let bits = 0xfe80 << 112 | u64::from_be_bytes(mac.eui64()) as u128;
        Self::new(IpAddr::V6(Ipv6Addr::from_bits(bits))).with_prefix(64)
    }

    /// Only peers that share its first `len` bits are on the link.
    #[must_use]
    pub const fn with_prefix(self, len: u8) -> Self {
        Self { prefix: Some(len), ..self }
    }

    /// The router for peers beyond the prefix. It must be on the link.
    #[must_use]
    pub const fn with_gateway(self, gateway: IpAddr) -> Self {
        Self { gateway: Some(gateway), ..self }
    }

    /// Its frames carry this VLAN's tag.
    #[must_use]
    pub const fn with_vlan(self, vlan: VlanId) -> Self {
        Self { vlan: Some(vlan), ..self }
    }

    /// The address itself.
    #[inline]
    pub const fn ip(&self) -> IpAddr {
        self.ip
    }

    /// The length of its prefix, in bits.
    pub const fn prefix(&self) -> Option<u8> {
        self.prefix
    }

    /// The router for peers beyond the prefix.
    pub const fn gateway(&self) -> Option<IpAddr> {
        self.gateway
    }

    /// Its VLAN.
    #[inline]
    pub const fn vlan(&self) -> Option<VlanId> {
        self.vlan
    }

    /// Whether `peer`, which is of the same family, is reached without a router.
    pub(crate) fn is_on_link(&self, peer: IpAddr) -> bool {
        is_link_local(peer)
            || self.prefix.is_none_or(|len| ip::common_bits(self.ip, peer) >= len.into())
    }

    /// Whether `other` can be a single host, as seen from this address's network.
    pub(crate) fn sees_as_host(&self, other: IpAddr) -> bool {
        let broadcast = match (self.ip, self.prefix) {
            // Longer prefixes have no broadcast address (RFC 3021).
            (IpAddr::V4(ip), Some(len @ ..=30)) => Some(ip | Ipv4Addr::from_bits(u32::MAX >> len)),
            _ => None,
        };
        is_host(other) && broadcast.is_none_or(|broadcast| other != broadcast)
    }

    pub(crate) fn check(&self) -> Result<()> {
        let invalid = |subject| Err(Error::new(Status::InvalidParameter, subject));
        match self.gateway {
            _ if !self.prefix_fits() => Err(BAD_PREFIX),
            _ if !self.sees_as_host(self.ip) => invalid("the address is no single host's"),
            None => Ok(()),
            Some(gateway) if gateway.is_ipv4() != self.ip.is_ipv4() => {
                invalid("the gateway is of the other IP version")
            }
            Some(gateway) if gateway == self.ip || !self.sees_as_host(gateway) => {
                invalid("the gateway is not another host")
            }
            Some(_) if self.prefix.is_none() => invalid("a gateway needs a prefix"),
            Some(_) => Ok(()),
        }
    }

    fn prefix_fits(&self) -> bool {
        self.prefix.is_none_or(|len| len <= if self.ip.is_ipv4() { 32 } else { 128 })
    }
}

impl From<IpAddr> for HostAddress {
    fn from(ip: IpAddr) -> Self {
        Self::new(ip)
    }
}

impl From<Ipv4Addr> for HostAddress {
    fn from(ip: Ipv4Addr) -> Self {
        Self::v4(ip)
    }
}

impl From<Ipv6Addr> for HostAddress {
    fn from(ip: Ipv6Addr) -> Self {
        Self::new(ip.into())
    }
}

impl FromStr for HostAddress {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        const SYNTAX: Error =
            Error::new(Status::InvalidParameter, "an address such as 192.0.2.2 or 192.0.2.2/24");
        let (ip, len) = text.split_once('/').map_or((text, None), |(ip, len)| (ip, Some(len)));
        let address = Self {
            prefix: len.map(str::parse).transpose().map_err(|_| SYNTAX)?,
            ..Self::new(ip.parse().map_err(|_| SYNTAX)?)
        };
        if address.prefix_fits() { Ok(address) } else { Err(BAD_PREFIX) }
    }
}

impl fmt::Display for HostAddress {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.prefix {
            Some(len) => write!(out, "{}/{len}", self.ip),
            None => self.ip.fmt(out),
        }
    }
}
