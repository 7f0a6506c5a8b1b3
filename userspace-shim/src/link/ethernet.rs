//! The sizes and addresses of frames.

use std::io;
use std::net::IpAddr;
use std::ops::RangeInclusive;

use bareverbs::Gid;
use bareverbs_hal::MacAddr;
use bareverbs_hal::wire::Ethernet;

use super::refusal::invalid;

pub(super) const STANDARD_MTU: usize = 1500;
/// The largest MTU that a link has. RDMA uses less than half of it.
pub(super) const MAX_MTU: usize = 9216;
/// The least that IPv4 allows.
pub(super) const MIN_MTU: usize = 68;
/// Shorter frames are padded to this.
pub(super) const MIN_FRAME: usize = 60;
const VLAN_TAG: usize = 4;

/// The lengths that a frame may have.
pub(super) const fn frame_lens(mtu: usize) -> RangeInclusive<usize> {
    size_of::<Ethernet>()..=size_of::<Ethernet>() + VLAN_TAG + mtu
}

/// A locally administered address. It is the same after a restart, so peers' ARP caches stay right.
pub(crate) fn mac_for(ip: impl Into<IpAddr>) -> MacAddr {
    let [.., a, b, c, d] = Gid::from(ip.into()).octets();
    MacAddr::new([2, 0, a, b, c, d])
}

pub(super) fn check_mac(mac: MacAddr) -> io::Result<()> {
    if mac.is_multicast() {
        return Err(invalid(format!("{mac} is a multicast address: give one station's")));
    }
    Ok(())
}
