//! Kinds of IP address, and the groups that the protocols use.

use core::net::{IpAddr, Ipv4Addr, Ipv6Addr};

pub(crate) const ALL_HOSTS: IpAddr = IpAddr::V4(Ipv4Addr::new(224, 0, 0, 1));
pub(crate) const ALL_NODES: IpAddr = link_group(1);

/// The IPv6 group `ff02::n`.
pub(crate) const fn link_group(n: u16) -> IpAddr {
    IpAddr::V6(Ipv6Addr::new(0xff02, 0, 0, 0, 0, 0, 0, n))
}

/// The group of every station that has `ip`'s version.
pub(crate) const fn everyone(ip: IpAddr) -> IpAddr {
    if ip.is_ipv4() { ALL_HOSTS } else { ALL_NODES }
}

/// The unspecified address of `ip`'s version.
pub(crate) const fn unspecified(ip: IpAddr) -> IpAddr {
    if ip.is_ipv4() { IpAddr::V4(Ipv4Addr::UNSPECIFIED) } else { IpAddr::V6(Ipv6Addr::UNSPECIFIED) }
}

/// The group in which neighbours ask for `ip`.
pub(crate) const fn solicited_node(ip: Ipv6Addr) -> IpAddr {
    const PREFIX: Ipv6Addr = Ipv6Addr::new(0xff02, 0, 0, 0, 0, 1, 0xff00, 0);
    IpAddr::V6(Ipv6Addr::from_bits(PREFIX.to_bits() | ip.to_bits() & 0xff_ffff))
}

/// Whether a single host can have `ip`. A GID in the IPv4-mapped range always means IPv4.
pub(crate) const fn is_host(ip: IpAddr) -> bool {
    let is_special = match ip {
        IpAddr::V4(ip) => ip.is_broadcast(),
        IpAddr::V6(ip) => ip.to_ipv4_mapped().is_some(),
    };
    !(is_special || ip.is_unspecified() || ip.is_multicast())
}

/// Whether `ip` is in `fe80::/10`.
pub(crate) const fn is_link_local(ip: IpAddr) -> bool {
    matches!(ip, IpAddr::V6(ip) if ip.is_unicast_link_local())
}

/// How many leading bits two addresses of one version share.
pub(crate) const fn common_bits(a: IpAddr, b: IpAddr) -> u32 {
    match (a, b) {
        (IpAddr::V4(a), IpAddr::V4(b)) => (a.to_bits() ^ b.to_bits()).leading_zeros(),
        (IpAddr::V6(a), IpAddr::V6(b)) => (a.to_bits() ^ b.to_bits()).leading_zeros(),
        _ => 0,
    }
}
