//! Group queries and reports: IGMP (RFC 1112, 2236 and 3376) and MLD (RFC 2710 and 3810).

use core::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use zerocopy::network_endian::U16;
use zerocopy::{Immutable, IntoBytes};

use super::datagram::{Datagram, Message};
use super::frame::{Frame, Path, Purpose, Station};
use crate::VlanId;
use crate::ip::{is_link_local, link_group};

pub(crate) const IGMP_QUERY: u8 = 0x11;
pub(crate) const MLD_QUERY: u8 = 130;

/// A generation of the two protocols.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Version {
    /// IGMPv1, which has no way to leave.
    First,
    /// IGMPv2 and MLDv1.
    Older,
    /// IGMPv3 and MLDv2.
    Current,
}

/// A valid query. Its sources are not kept: a member takes every source, and its answer says so.
pub(crate) struct Query {
    pub(crate) version: Version,
    /// Unspecified in a general query.
    pub(crate) group: IpAddr,
    pub(crate) max_delay_ms: u32,
}

impl Query {
    pub(crate) fn parse_igmp(message: Message<'_>) -> Option<Self> {
        let (&group, rest) = message.body.split_first_chunk::<4>()?;
        let (version, group, tenths) = match (rest, message.code.into()) {
            ([], 0) => (Version::First, [0; 4], 100),
            ([], code) => (Version::Older, group, code),
            (_, code) if holds_sources(rest, 4) => (Version::Current, group, expand(code, 4)),
            _ => return None,
        };
        Self::new(version, group.into(), tenths.saturating_mul(100))
    }

    pub(crate) fn parse_mld(datagram: &Datagram<'_>, message: Message<'_>) -> Option<Self> {
        let is_from_link = is_link_local(datagram.source)
            && datagram.hop_limit == Purpose::Membership.hop_limit()
            && datagram.alerts_routers;
        let (&[high, low, _, _], rest) =
            message.body.split_first_chunk().filter(|_| is_from_link)?;
        let (&group, rest) = rest.split_first_chunk::<16>()?;
        let code = u16::from_be_bytes([high, low]).into();
        match rest {
            [] => Self::new(Version::Older, group.into(), code),
            _ if holds_sources(rest, 16) => {
                Self::new(Version::Current, group.into(), expand(code, 12))
            }
            _ => None,
        }
    }

    fn new(version: Version, group: IpAddr, max_delay_ms: u32) -> Option<Self> {
        (group.is_unspecified() || group.is_multicast()).then_some(Self {
            version,
            group,
            max_delay_ms,
        })
    }
}

/// Whether what follows a query's group has as many sources, of `size` bytes each, as it claims.
fn holds_sources(rest: &[u8], size: usize) -> bool {
    rest.split_first_chunk().is_some_and(|(&[_, _, high, low], sources)| {
        usize::from(u16::from_be_bytes([high, low])).saturating_mul(size) <= sources.len()
    })
}

/// A delay code with its top bit set has 3 bits of exponent and then `bits` of mantissa.
const fn expand(code: u32, bits: u32) -> u32 {
    let (one, exponent) = (1u32 << bits, code >> bits);
    if exponent < 8 { code } else { (one | code & one.wrapping_sub(1)) << 3 << (exponent & 7) }
}

/// What a report says of a group. The values are the record types of the current versions.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum News {
    Member = 2,
    Left = 3,
    Joined = 4,
}

#[derive(Clone, Copy)]
pub(crate) struct Report {
    pub(crate) vlan: Option<VlanId>,
    pub(crate) group: IpAddr,
    pub(crate) version: Version,
    pub(crate) news: News,
}

/// The body of a current report with one record and no sources.
#[derive(IntoBytes, Immutable)]
#[repr(C, packed)]
struct OneRecord<const N: usize> {
    reserved: U16,
    records: U16,
    news: u8,
    no_sources: [u8; 3],
    group: [u8; N],
}

impl Report {
    pub(crate) fn frame(&self, from: Station) -> Frame {
        match self.group {
            IpAddr::V4(group) => self.igmp(from, group),
            IpAddr::V6(group) => self.mld(from, group),
        }
    }

    fn igmp(&self, from: Station, group: Ipv4Addr) -> Frame {
        let (record, routers) = (self.record(group.octets()), |n| IpAddr::from([224, 0, 0, n]));
        match (self.version, self.news) {
            (Version::Current, _) => self.wrap(from, routers(22), 0x22, record.as_bytes()),
            (_, News::Left) => self.wrap(from, routers(2), 0x17, &group.octets()),
            (Version::Older, _) => self.wrap(from, self.group, 0x16, &group.octets()),
            (Version::First, _) => self.wrap(from, self.group, 0x12, &group.octets()),
        }
    }

    fn mld(&self, from: Station, group: Ipv6Addr) -> Frame {
        let mut older = [0; 20];
        older[4..].copy_from_slice(&group.octets());
        match (self.version, self.news) {
            (Version::Current, _) => {
                self.wrap(from, link_group(0x16), 143, self.record(group.octets()).as_bytes())
            }
            (_, News::Left) => self.wrap(from, link_group(2), 132, &older),
            _ => self.wrap(from, self.group, 131, &older),
        }
    }

    const fn record<const N: usize>(&self, group: [u8; N]) -> OneRecord<N> {
        OneRecord {
            reserved: U16::ZERO,
            records: U16::new(1),
            news: self.news as u8,
            no_sources: [0; 3],
            group,
        }
    }

    fn wrap(&self, from: Station, to: IpAddr, kind: u8, body: &[u8]) -> Frame {
        let path = Path { vlan: self.vlan, from, to: Station::group(to) };
        Frame::whole(&path, Purpose::Membership, Message { kind, code: 0, body })
    }
}

#[cfg(test)]
mod tests {
    use super::expand;

    #[test]
    fn long_delays_are_floating_point() {
        assert_eq!([127, 128, 0x91, 255].map(|code| expand(code, 4)), [127, 128, 272, 31_744]);
        assert_eq!(
            [0x7fff, 0x8000, 0xffff].map(|code| expand(code, 12)),
            [32_767, 32_768, 8_387_584]
        );
    }
}
