//! Binding to an address of this device. Linux's rdma_cm spans all of the machine's.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, UdpSocket};

use bareverbs::{Error, Port, Result, Status};

use super::id::{Id, Space};
use super::scope::{NOT_OURS, in_scope, is_link_local};
use super::state::Connections;
use crate::rdma_core::context::gid;
use crate::rdma_core::ffi::{RDMA_OPTION_ID, RDMA_OPTION_ID_AFONLY};

impl Connections {
    /// A new identifier at `address`: one of the device's, or unspecified for all of its family.
    pub(super) fn bound_to(&self, space: Space, mut address: SocketAddr) -> Result<Id> {
        if is_link_local(address.ip()) {
            let (_, interface) =
                self.own_ips().find(|(ip, _)| *ip == address.ip()).ok_or(NOT_OURS)?;
            address = in_scope(address, interface);
        }
        let id = self.channel.create_id(space)?;
        id.set_option(RDMA_OPTION_ID, RDMA_OPTION_ID_AFONLY, 1i32)?;
        id.bind(address).map_err(|error| match error.status() {
            Status::AddressInUse | Status::AccessViolation => Error::new(error.status(), "port"),
            // Linux blames the address when either of two claims to a port is for all addresses.
            Status::InvalidAddress
                if address.port() != 0
                    && self.bound_to(space, (address.ip(), 0).into()).is_ok() =>
            {
                Error::new(Status::AddressInUse, "port")
            }
            // No RDMA device at all is behind the address.
            Status::InvalidAddress | Status::DeviceRemoved => NOT_OURS,
            _ => error,
        })?;
        if address.ip().is_unspecified() || self.is_ours(&id) { Ok(id) } else { Err(NOT_OURS) }
    }

    /// A new identifier from which to reach `peer`. Unless `local` names one, its address is the one
    /// that Linux routes from, or else the device's first of that family.
    pub(super) fn bound_towards(
        &self,
        space: Space,
        local: Option<SocketAddr>,
        peer: SocketAddr,
    ) -> Result<Id> {
        let none =
            Error::new(Status::InvalidAddress, "the device has no address to reach the peer from");
        let port = local.map_or(0, |local| local.port());
        if let Some(local) = local.filter(|local| !local.ip().is_unspecified()) {
            return if local.is_ipv4() == peer.is_ipv4() {
                self.bound_to(space, local)
            } else {
                Err(none)
            };
        }
        let suits = |ip: &IpAddr| {
            ip.is_ipv4() == peer.is_ipv4() && is_link_local(*ip) == is_link_local(peer.ip())
        };
        let choices = routed_source(peer).into_iter().chain(self.own_ips().map(|(ip, _)| ip));
        let mut tries =
            choices.filter(suits).map(|ip| self.bound_to(space, SocketAddr::new(ip, port)));
        tries.find(|tried| tried.as_ref().err() != Some(&NOT_OURS)).unwrap_or(Err(none))
    }

    pub(super) fn is_ours(&self, id: &Id) -> bool {
        id.device() == self.context.device()
    }

    /// On RoCE, the device's addresses, each with the index of its network interface.
    fn own_ips(&self) -> impl Iterator<Item = (IpAddr, u32)> {
        let entries =
            (1..=self.port_count).flat_map(|port| self.context.gid_entries(Port::new(port)));
        entries
            .filter(|entry| entry.ndev_ifindex != 0)
            .map(|entry| (gid(entry.gid).ip(), entry.ndev_ifindex))
    }
}

/// Connecting a UDP socket sends nothing, and only asks the routing table.
fn routed_source(peer: SocketAddr) -> Option<IpAddr> {
    let any: IpAddr =
        if peer.is_ipv4() { Ipv4Addr::UNSPECIFIED.into() } else { Ipv6Addr::UNSPECIFIED.into() };
    let socket = UdpSocket::bind((any, 0)).ok()?;
    socket.connect(peer).and_then(|()| socket.local_addr()).ok().map(|local| local.ip())
}
