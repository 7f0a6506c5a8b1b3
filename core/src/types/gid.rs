//! Global identifiers, written as Linux's sysfs shows them.

use core::fmt;
use core::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use core::str::FromStr;

use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout, Unaligned};

use crate::{Error, Status};

/// The 64-bit identifier of an adapter or port, such as `0002:c903:0001:7bf4`.
///
/// It parses with or without the colons, in either letter case. The alternate form, `{:#}`, has
/// none, as in `ibv_devices`.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[derive(FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
#[repr(transparent)]
pub struct Guid([u8; 8]);

impl Guid {
    /// From its number, in host order.
    pub const fn new(value: u64) -> Self {
        Self(value.to_be_bytes())
    }

    /// The number, in host order.
    pub const fn get(self) -> u64 {
        u64::from_be_bytes(self.0)
    }
}

/// A port's 128-bit address. On RoCEv2 it is an IP address, with IPv4 mapped into IPv6.
///
/// It prints in full, as `0000:0000:0000:0000:0000:ffff:c000:0201`, and parses from that or from
/// any other way to write an IP address.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[derive(FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
#[repr(transparent)]
pub struct Gid([u8; 16]);

impl Gid {
    /// All zeros: what an empty entry of a GID table holds.
    pub const ZERO: Self = Self([0; 16]);

    /// From its bytes, in wire order.
    pub const fn new(octets: [u8; 16]) -> Self {
        Self(octets)
    }

    /// The bytes, in wire order.
    pub const fn octets(self) -> [u8; 16] {
        self.0
    }

    /// The RoCEv2 GID of an IP address.
    pub const fn from_ip(ip: IpAddr) -> Self {
        match ip {
            IpAddr::V4(ip) => Self(ip.to_ipv6_mapped().octets()),
            IpAddr::V6(ip) => Self(ip.octets()),
        }
    }

    /// The IP address that this GID stands for on RoCEv2.
    pub const fn ip(self) -> IpAddr {
        Ipv6Addr::from_bits(u128::from_be_bytes(self.0)).to_canonical()
    }

    /// Whether it names a multicast group.
    pub const fn is_multicast(self) -> bool {
        self.ip().is_multicast()
    }

    /// The high half: on InfiniBand, the subnet's prefix.
    pub const fn prefix(self) -> u64 {
        (u128::from_be_bytes(self.0) >> 64) as u64
    }

    /// The low half: on InfiniBand, one of the port's GUIDs.
    pub const fn guid(self) -> Guid {
        let [_, _, _, _, _, _, _, _, low @ ..] = self.0;
        Guid(low)
    }

    /// The link-local GID of the port with this GUID.
    pub const fn link_local(guid: Guid) -> Self {
        Self((0xfe80 << 112 | guid.get() as u128).to_be_bytes())
    }
}

impl From<IpAddr> for Gid {
    fn from(ip: IpAddr) -> Self {
        Self::from_ip(ip)
    }
}

impl From<Ipv4Addr> for Gid {
    fn from(ip: Ipv4Addr) -> Self {
        Self::from_ip(ip.into())
    }
}

impl From<Ipv6Addr> for Gid {
    fn from(ip: Ipv6Addr) -> Self {
        Self::from_ip(ip.into())
    }
}

fn write_groups(bytes: &[u8], separator: &str, out: &mut fmt::Formatter<'_>) -> fmt::Result {
    for (index, byte) in bytes.iter().enumerate() {
        if index > 0 && index % 2 == 0 {
            out.write_str(separator)?;
        }
        write!(out, "{byte:02x}")?;
    }
    Ok(())
}

impl fmt::Display for Guid {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write_groups(&self.0, if out.alternate() { "" } else { ":" }, out)
    }
}

impl fmt::Display for Gid {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write_groups(&self.0, ":", out)
    }
}

impl fmt::Debug for Guid {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write_groups(&self.0, ":", out)
    }
}

impl fmt::Debug for Gid {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "Gid({})", self.ip())
    }
}

impl FromStr for Guid {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let bad = Error::new(Status::InvalidParameter, "a GUID is 16 hexadecimal digits");
        let plain = text.strip_prefix("0x").unwrap_or(text);
        let grouped = text.len() == 19 && text.split(':').all(|group| group.len() == 4);
        if !grouped && (plain.len() != 16 || plain.contains(':')) {
            return Err(bad);
        }
        let digits = if grouped { text } else { plain };
        digits
            .chars()
            .filter(|&c| c != ':')
            .try_fold(0u64, |value, c| Some(value << 4 | u64::from(c.to_digit(16)?)))
            .map(Self::new)
            .ok_or(bad)
    }
}

impl FromStr for Gid {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        text.parse()
            .map(Self::from_ip)
            .map_err(|_| Error::new(Status::InvalidParameter, "a GID is written as an IP address"))
    }
}

#[cfg(feature = "defmt")]
impl defmt::Format for Guid {
    fn format(&self, out: defmt::Formatter<'_>) {
        defmt::write!(out, "{=u64:016x}", self.get());
    }
}

#[cfg(feature = "defmt")]
impl defmt::Format for Gid {
    fn format(&self, out: defmt::Formatter<'_>) {
        self.ip().format(out);
    }
}

#[cfg(test)]
mod tests {
    use std::format;

    use super::*;

    #[test]
    fn guids_print_and_parse_as_linux_shows_them() {
        let guid = Guid::new(0x0002_c903_0001_7bf4);
        assert_eq!(format!("{guid} {guid:#}"), "0002:c903:0001:7bf4 0002c90300017bf4");
        for text in ["0002:c903:0001:7bf4", "0002:C903:0001:7BF4", "0x0002c90300017BF4"] {
            assert_eq!(text.parse(), Ok(guid));
        }
    }

    #[test]
    fn malformed_guids_are_refused() {
        for text in
            ["", "2:c903:1:7bf4", "0002:c903:0001:7bfg", "+002c90300017bf4", "0002:c903:0001:7"]
        {
            assert!(text.parse::<Guid>().is_err(), "{text}");
        }
    }

    #[test]
    fn gids_print_and_parse_as_linux_shows_them() {
        let gid = Gid::from(Ipv4Addr::new(192, 0, 2, 1));
        assert_eq!(format!("{gid}"), "0000:0000:0000:0000:0000:ffff:c000:0201");
        for text in ["0000:0000:0000:0000:0000:FFFF:C000:0201", "::ffff:192.0.2.1", "192.0.2.1"] {
            assert_eq!(text.parse(), Ok(gid));
        }
        assert_eq!(gid.ip(), Ipv4Addr::new(192, 0, 2, 1));
        assert_eq!("fe80::1:2".parse(), Ok(Gid::link_local(Guid::new(0x1_0002))));
        assert!("fe80".parse::<Gid>().is_err());
    }
}
