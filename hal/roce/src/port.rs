//! The adapter's one port: its address, its carrier, the way to each peer, and QP 1.

use core::net::{IpAddr, Ipv4Addr};

use bareverbs::provider::MAD_LEN;
use bareverbs::{
    AddressVector, Error, Gid, Grh, Guid, LinkLayer, MadAddress, Mtu, Port, PortAttr,
    PortCapabilities, PortChange, PortMask, PortState, Psn, Qkey, Qpn, Result, Status,
};
use bareverbs_hal::wire::{Ethernet, Ipv4, Udp};
use bareverbs_hal::{Interface, Link, LinkBusy, MacAddr, Resolution};

use crate::counters::{Counters, Dropped, count};
use crate::wire::{Bth, Deth, Envelope, Headers, Ip, Opcode, Packet};

/// What Linux allows for headers when it fits an MTU to a link, so both ends pick the same.
const HEADER_ROOM: usize = 96;
/// Where Soft-RoCE has its IPv4 GID. The entry before it is for the link-local one.
const IPV4_GID_INDEX: u32 = 1;

/// The headers below the transport for one peer, ready to be copied into frames.
#[derive(Clone, Copy)]
pub(crate) struct Route {
    ethernet: Ethernet,
    ip: Ipv4,
    udp: Udp,
    /// The neighbour table's epoch when the peer's MAC address was last looked up, once it is known.
    resolved: Option<u32>,
}

impl Route {
    pub(crate) fn new(own_mac: MacAddr, grh: &Grh, ours: Qpn, theirs: Qpn) -> Result<Self> {
        let (IpAddr::V4(source), IpAddr::V4(destination)) =
            (grh.source().ip(), grh.destination().ip())
        else {
            return Err(Error::new(Status::NotSupported, "IPv6"));
        };
        if destination.is_unspecified() || destination.is_multicast() || destination.is_broadcast()
        {
            return Err(Error::new(
                Status::InvalidParameter,
                "the path's destination is no single host",
            ));
        }
        // Switches spread flows by the source port, so each connection keeps to one path.
        let flow = if grh.flow_label() == 0 { ours.get() ^ theirs.get() } else { grh.flow_label() };
        let source_port = 0xc000 | ((flow ^ flow >> 14) & 0x3fff) as u16;
        Ok(Self {
            ethernet: Ethernet {
                destination: MacAddr::BROADCAST,
                source: own_mac,
                ether_type: Ethernet::IPV4,
            },
            ip: Ipv4 {
                traffic_class: grh.traffic_class(),
                // Programs for InfiniBand leave this 0, which an IP stack may not send.
                hop_limit: grh.hop_limit().max(1),
                ..Ipv4::new(source, destination, Udp::PROTOCOL)
            },
            udp: Udp {
                source_port: source_port.into(),
                destination_port: Udp::ROCE_PORT.into(),
                len: 0.into(),
                checksum: 0.into(),
            },
            resolved: None,
        })
    }

    #[inline]
    pub(crate) fn peer(&self) -> IpAddr {
        Ipv4Addr::from(self.ip.destination).into()
    }

    /// Brings the peer's MAC address up to date. One that the table has forgotten stays in use.
    #[inline]
    fn resolve(&mut self, interface: &mut Interface) -> Resolution {
        let resolution = match self.resolved {
            Some(epoch) if epoch == interface.epoch() => {
                return Resolution::Known(self.ethernet.destination);
            }
            Some(_) => Resolution::Known(
                interface.lookup(self.peer()).unwrap_or(self.ethernet.destination),
            ),
            None => interface.resolve(self.peer()),
        };
        if let Resolution::Known(mac) = resolution {
            (self.ethernet.destination, self.resolved) = (mac, Some(interface.epoch()));
        }
        resolution
    }
}

/// The link, and a route that can be used on it.
pub(crate) struct Wire<'a, L> {
    link: &'a mut L,
    route: &'a Route,
}

impl<L: Link> Wire<'_, L> {
    /// Sends one packet, with `fill` writing its payload straight into the frame.
    #[inline]
    pub(crate) fn send(
        &mut self,
        counters: &mut Counters,
        headers: &Headers<'_>,
        payload_len: u32,
        fill: impl FnOnce(&mut [u8]),
    ) -> Result<(), LinkBusy> {
        let Route { ethernet, ip, udp, .. } = self.route;
        let source_port = self.link.udp_source_port().map_or(udp.source_port, Into::into);
        let udp = &Udp { source_port, ..*udp };
        let (envelope, payload_len) =
            (Envelope { ethernet, ip: Ip::V4(ip), udp }, payload_len as usize);
        // A link that lends the wrong length sends a frame with no valid CRC, which is a lost one.
        let emit = |frame: &mut [u8]| _ = envelope.emit(frame, headers, payload_len, fill);
        self.link.transmit(envelope.frame_len(headers, payload_len), emit)?;
        count(&mut counters.sent);
        Ok(())
    }
}

pub(crate) struct EthernetPort {
    pub(crate) interface: Interface,
    pub(crate) carrier: bool,
    pub(crate) is_shut_down: bool,
    capabilities: PortCapabilities,
    /// The counts of wrong P_Keys and Q_Keys when the port's own were last reset.
    counted_from: (u64, u64),
    gid: Gid,
    mtu: Mtu,
    /// The management datagram that waits to be taken. No frame is read while one does.
    pub(crate) mad: Option<(MadAddress, [u8; MAD_LEN])>,
    mad_psn: Psn,
}

impl EthernetPort {
    pub(crate) fn new(link: &mut impl Link, address: IpAddr, interface: Interface) -> Result<Self> {
        let mtu = Mtu::at_most(link.mtu().saturating_sub(HEADER_ROOM));
        let mtu = mtu.ok_or(Error::new(Status::InvalidParameter, "the link's MTU is below 352"))?;
        Ok(Self {
            interface,
            carrier: link.carrier(),
            is_shut_down: false,
            capabilities: PortCapabilities::CONNECTION_MANAGER | PortCapabilities::IP_BASED_GIDS,
            counted_from: (0, 0),
            gid: address.into(),
            mtu,
            mad: None,
            mad_psn: Psn::new(0),
        })
    }

    pub(crate) fn guid(&self) -> Guid {
        Guid::new(u64::from_be_bytes(self.interface.mac().eui64()))
    }

    pub(crate) fn gid(&self, index: u32) -> Gid {
        if index == IPV4_GID_INDEX { self.gid } else { Gid::ZERO }
    }

    pub(crate) fn attr(&self, counters: &Counters) -> PortAttr {
        let since =
            |count: u64, start| u32::try_from(count.wrapping_sub(start)).unwrap_or(u32::MAX);
        PortAttr::ZERO
            .with_capabilities(self.capabilities)
            .with_state(if self.carrier { PortState::Active } else { PortState::Down })
            .with_physical_state(if self.carrier { 5 } else { 3 })
            .with_link_layer(LinkLayer::Ethernet)
            .with_max_mtu(Mtu::B4096)
            .with_active_mtu(self.mtu)
            .with_gid_table_len(IPV4_GID_INDEX + 1)
            .with_pkey_table_len(1)
            .with_max_message_size(1 << 31)
            .with_bad_pkey_count(since(counters.dropped.bad_pkey, self.counted_from.0))
            .with_bad_qkey_count(since(counters.dropped.bad_qkey, self.counted_from.1))
            .with_max_vls(1)
            .with_active_width(1)
            .with_active_speed(1)
    }

    /// A shutdown shows as a change of carrier, in the next poll.
    pub(crate) fn modify(&mut self, change: &PortChange, counters: &Counters) {
        self.capabilities = self
            .capabilities
            .union(change.set_capabilities())
            .difference(change.clear_capabilities());
        if change.mask().contains(PortMask::SHUT_DOWN) {
            self.is_shut_down = change.is_shut_down();
        }
        if change.resets_bad_pkey_count() {
            self.counted_from.0 = counters.dropped.bad_pkey;
        }
        if change.resets_bad_qkey_count() {
            self.counted_from.1 = counters.dropped.bad_qkey;
        }
    }

    #[inline]
    pub(crate) fn is_addressed_by(&self, envelope: &Envelope<'_>) -> bool {
        envelope.ethernet.destination == self.interface.mac()
            && self.interface.has_address(envelope.ip.destination())
    }

    /// The way to a peer, if there is a carrier and its MAC address is known.
    #[inline]
    pub(crate) fn wire<'a, L>(
        &mut self,
        link: &'a mut L,
        route: &'a mut Route,
    ) -> Option<Wire<'a, L>> {
        let is_open =
            self.carrier && matches!(route.resolve(&mut self.interface), Resolution::Known(_));
        is_open.then_some(Wire { link, route })
    }

    pub(crate) fn send_mad<L: Link>(
        &mut self,
        link: &mut L,
        counters: &mut Counters,
        to: &MadAddress,
        mad: &[u8; MAD_LEN],
    ) -> Result<()> {
        let mut route = Route::new(self.interface.mac(), &to.path().grh(), Qpn::GSI, to.qpn())?;
        if !self.carrier {
            // Lost, like any frame on a link that is down.
            return Ok(());
        }
        if route.resolve(&mut self.interface) == Resolution::Unreachable {
            return Err(Error::new(Status::HostUnreachable, "the peer does not answer ARP"));
        }
        let deth = Deth::new(to.qkey(), Qpn::GSI);
        let headers = Headers {
            deth: Some(&deth),
            ..Headers::new(Bth::new(Opcode::UD_SEND, to.qpn(), self.mad_psn))
        };
        let send = |mut wire: Wire<'_, L>| {
            wire.send(counters, &headers, 256, |to| to.copy_from_slice(mad)).ok()
        };
        self.wire(link, &mut route)
            .and_then(send)
            .ok_or(Error::new(Status::Pending, "the link"))?;
        self.mad_psn = self.mad_psn.after(1);
        link.flush();
        Ok(())
    }

    #[cold]
    pub(crate) fn receive_mad(&mut self, packet: &Packet<'_>) -> Result<(), Dropped> {
        let deth = packet.headers.deth.ok_or(Dropped::BadOpcode)?;
        if deth.qkey() != Qkey::GSI {
            return Err(Dropped::BadQkey);
        }
        let mad = packet.payload.try_into().map_err(|_| Dropped::Malformed)?;
        let sender = packet.envelope.ip.source();
        // An answer that is sent only once cannot wait for ARP.
        self.interface.observe(sender, packet.envelope.ethernet.source);
        let path = AddressVector::new(Port::FIRST, self.gid, sender.into());
        self.mad = Some((MadAddress::new(path).with_qpn(deth.source_qpn()), mad));
        Ok(())
    }
}
