//! The addresses that Linux and the board have on the cable.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

/// The last number of a machine's addresses.
#[derive(Clone, Copy)]
pub(super) enum Host {
    Linux = 1,
    Board = 2,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Network {
    pub(super) is_ipv6: bool,
    pub(super) vlan: Option<u16>,
}

impl Network {
    pub(super) const VLAN_ID: u16 = 7;

    pub(super) const IPV4: Self = Self { is_ipv6: false, vlan: None };
    pub(super) const IPV6: Self = Self { is_ipv6: true, vlan: None };
    pub(super) const TAGGED_IPV4: Self = Self { is_ipv6: false, vlan: Some(Self::VLAN_ID) };
    pub(super) const TAGGED_IPV6: Self = Self { is_ipv6: true, vlan: Some(Self::VLAN_ID) };

    pub(super) fn ip(self, host: Host) -> IpAddr {
        match (self.is_ipv6, self.vlan) {
            (false, None) => Ipv4Addr::new(192, 0, 2, host as u8).into(),
            (false, Some(_)) => Ipv4Addr::new(198, 51, 100, host as u8).into(),
            (true, vlan) => {
                Ipv6Addr::new(0x2001, 0xdb8, vlan.unwrap_or(0), 0, 0, 0, 0, host as u16).into()
            }
        }
    }

    pub(super) fn with_prefix(self, host: Host) -> String {
        format!("{}/{}", self.ip(host), if self.is_ipv6 { 64 } else { 24 })
    }

    /// IPv4 on the same VLAN.
    pub(super) fn ipv4(self) -> Self {
        Self { is_ipv6: false, ..self }
    }

    /// How the firmware's command line starts. Its GID is in this network, and it always has IPv4.
    pub(super) fn firmware_args(self) -> String {
        let vlan = self.vlan.map(|id| format!("--vlan {id} ")).unwrap_or_default();
        let second = self.is_ipv6.then(|| format!(",{}", self.ipv4().with_prefix(Host::Board)));
        format!("{vlan}{}{}", self.with_prefix(Host::Board), second.unwrap_or_default())
    }

    /// The GID of a host's address.
    pub(super) fn gid(self, host: Host) -> Ipv6Addr {
        match self.ip(host) {
            IpAddr::V4(ip) => ip.to_ipv6_mapped(),
            IpAddr::V6(ip) => ip,
        }
    }
}

impl fmt::Display for Network {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(if self.is_ipv6 { "ipv6" } else { "ipv4" })?;
        self.vlan.map_or(Ok(()), |id| write!(out, "-vlan{id}"))
    }
}
