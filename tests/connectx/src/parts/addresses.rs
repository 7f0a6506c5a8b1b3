//! The port's filters, RoCE addresses and groups.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use bareverbs::Gid;
use bareverbs_hal::MacAddr;

use super::limits::FIRST_UDP_PORT;
use crate::ifc::*;
use crate::port::{Path, Route, Source};
use crate::wire::Envelope;

#[derive(Default)]
pub(crate) struct Addresses {
    pub(crate) has_roce: bool,
    pub(crate) mtu: u32,
    pub(crate) takes_all_unicast: bool,
    pub(crate) takes_all_multicast: bool,
    pub(crate) unicast: Vec<MacAddr>,
    pub(crate) multicast: Vec<MacAddr>,
    pub(crate) l2_table: BTreeMap<u32, MacAddr>,
    /// Each with the bytes that it was set from.
    pub(crate) roce: BTreeMap<usize, (Source, Vec<u8>)>,
    pub(crate) attachments: BTreeSet<(IpAddr, u32)>,
}

/// The address in two neighbouring fields.
pub(crate) fn mac_at(high: Field, of: &[u8]) -> MacAddr {
    MacAddr::new(array(high.within(of), 0))
}

pub(crate) fn ip_at(bytes: &[u8]) -> IpAddr {
    Gid::new(array(bytes, 0)).ip()
}

impl Addresses {
    pub(crate) fn is_attached(&self, qp: u32) -> bool {
        self.attachments.iter().any(|&(_, member)| member == qp)
    }

    pub(crate) fn members(&self, group: IpAddr) -> Vec<u32> {
        self.attachments.range((group, 0)..=(group, u32::MAX)).map(|&(_, qp)| qp).collect()
    }

    /// Whether a RoCE packet is for the transport.
    pub(crate) fn is_addressed_by(&self, envelope: &Envelope<'_>) -> bool {
        let (ip, mac) = (envelope.ip.destination(), envelope.ethernet.destination);
        let vlan = envelope.tag.and_then(|tag| tag.id());
        let is_own =
            |(own, _): &(Source, _)| (own.ip, own.mac, own.vlan.flatten()) == (ip, mac, vlan);
        self.has_roce
            && if ip.is_multicast() {
                mac == MacAddr::of_group(ip) && !self.members(ip).is_empty()
            } else {
                self.roce.values().any(is_own)
            }
    }

    pub(crate) fn route(&self, path: &Path) -> Result<Route, &'static str> {
        let (source, _) =
            self.roce.get(&path.source_index).ok_or("src_addr_index: no such address")?;
        if path.udp_port < FIRST_UDP_PORT {
            return Err("udp_sport: below r_roce_min_src_udp_port");
        }
        Route::between(source, path).ok_or("rgid_rip: not of its source's IP version")
    }
}
