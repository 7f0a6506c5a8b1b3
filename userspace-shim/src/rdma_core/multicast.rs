//! Attaching QPs to multicast groups.
//!
//! Attaching only tells the device. On RoCE, a socket joins the IP group as well: that makes Linux
//! send the IGMP and MLD reports, and pass the group's packets up to Soft-RoCE.

use std::io;
use std::net::{IpAddr, Ipv4Addr};
use std::os::fd::OwnedFd;

use bareverbs::{Gid, Lid, Port, Qp, QpMask, Result};
use rustix::net::{AddressFamily, SocketFlags, SocketType, socket_with, sockopt};

use super::errno::{self, check};
use super::ffi::*;
use super::objects::Membership;
use super::state::RdmaCore;

impl RdmaCore {
    pub(super) fn attach(&mut self, qp: Qp, group: Gid, lid: Lid) -> Result<()> {
        let record = self.paths.qps.get_mut(qp.index())?;
        let has_port = record.attr.mask().contains(QpMask::PORT);
        let port = if has_port { record.attr.port() } else { Port::FIRST };
        // A port has an interface for each VLAN, and on InfiniBand it has none.
        let mut interfaces: Vec<_> =
            self.context.gid_entries(port).map(|entry| entry.ndev_ifindex).collect();
        interfaces.sort_unstable();
        interfaces.dedup();
        let sockets = interfaces
            .into_iter()
            .filter(|&interface| interface != 0)
            .map(|interface| join(group.ip(), interface))
            .collect::<io::Result<_>>()
            .map_err(|error| errno::error(error.raw_os_error().unwrap_or(0), "group"))?;
        let (attach, gid) = (self.context.verbs.ibv_attach_mcast, ibv_gid { raw: group.octets() });
        // SAFETY: the QP is alive.
        match unsafe { attach(record.raw.as_ptr(), &gid, lid.get()) } {
            libc::ENOMEM => check(libc::EAGAIN, "the device's multicast limits"),
            result => check(result, "group"),
        }?;
        record.groups.push(Membership { group: (group, lid), _sockets: sockets });
        Ok(())
    }

    pub(super) fn detach(&mut self, qp: Qp, group: Gid, lid: Lid) -> Result<()> {
        let (detach, gid) = (self.context.verbs.ibv_detach_mcast, ibv_gid { raw: group.octets() });
        let raw = self.paths.qps.get(qp.index())?.raw;
        // SAFETY: the QP is alive.
        let detached = check(unsafe { detach(raw.as_ptr(), &gid, lid.get()) }, "group");
        self.unless_disowned(detached)?;
        self.paths.qps.get_mut(qp.index())?.groups.retain(|joined| joined.group != (group, lid));
        Ok(())
    }
}

/// The socket has no port, so it receives nothing itself.
fn join(group: IpAddr, interface: u32) -> io::Result<OwnedFd> {
    let family = if group.is_ipv4() { AddressFamily::INET } else { AddressFamily::INET6 };
    let socket = socket_with(family, SocketType::DGRAM, SocketFlags::CLOEXEC, None)?;
    match group {
        IpAddr::V4(group) => {
            let any = Ipv4Addr::UNSPECIFIED;
            sockopt::set_ip_add_membership_with_ifindex(&socket, &group, &any, interface)
        }
        IpAddr::V6(group) => sockopt::set_ipv6_add_membership(&socket, &group, interface),
    }?;
    Ok(socket)
}
