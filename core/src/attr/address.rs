//! How to reach a peer.

use core::net::Ipv4Addr;

use zerocopy::network_endian::{U16, U32};
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout, Unaligned};

use super::layout::{attributes, nested};
use crate::{Gid, Guid, Lid, Pkey, Port, Qkey, Qpn};

/// A global route header: 40 bytes, as on the wire. It has the form of an IPv6 header.
#[derive(Clone, Copy, PartialEq, Eq)]
#[derive(FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
#[repr(C)]
pub struct Grh {
    version_class_flow: U32,
    payload_len: U16,
    next_header: u8,
    hop_limit: u8,
    source: Gid,
    destination: Gid,
}

const _: () = assert!(size_of::<Grh>() == 40);

impl Grh {
    const FLOW_LABEL: u32 = 0xf_ffff;
    const TRAFFIC_CLASS: u32 = 0xff << 20;

    /// The bytes at the start of a datagram's receive, before its payload.
    pub const PREFIX_LEN: usize = 40;

    /// The header in the prefix of a received datagram. Over IPv4 the prefix ends with the IPv4
    /// header, whose fields are given in this form. `None` if it is short or holds neither.
    pub fn from_prefix(received: &[u8]) -> Option<Self> {
        let (grh, _) = Self::read_from_prefix(received).ok()?;
        let ipv4: &[u8; 20] = grh.as_bytes().last_chunk()?;
        // The bytes before an IPv4 header are undefined, so if they pass for IPv6 only its checksum
        // tells it apart. Otherwise it needs none, and over Soft-RoCE's loopback it has none.
        let may_be_ipv6 = grh.version_class_flow.get() >> 28 == 6;
        let words = ipv4.as_chunks::<2>().0.iter().map(|&word| u16::from_be_bytes(word));
        let is_sound = words.map(u32::from).sum::<u32>().is_multiple_of(0xffff);
        match *ipv4 {
            [0x45, class, .., hops, 17, _, _, a, b, c, d, e, f, g, h]
                if is_sound || !may_be_ipv6 =>
            {
                let ends = [[a, b, c, d], [e, f, g, h]].map(|ip| Ipv4Addr::from(ip).into());
                Some(Self::new(ends[0], ends[1]).with_traffic_class(class).with_hop_limit(hops))
            }
            _ => may_be_ipv6.then_some(grh),
        }
    }

    /// A header between two GIDs, with a hop limit of 64.
    pub const fn new(source: Gid, destination: Gid) -> Self {
        let version_class_flow = U32::new(6 << 28);
        let next_header = 0x1b; // InfiniBand transport
        Self {
            version_class_flow,
            payload_len: U16::ZERO,
            next_header,
            hop_limit: 64,
            source,
            destination,
        }
    }

    /// The sender's GID. GIDs are named by value, because their indices move.
    pub const fn source(&self) -> Gid {
        self.source
    }

    /// The receiver's GID.
    pub const fn destination(&self) -> Gid {
        self.destination
    }

    /// The traffic class: on RoCEv2, the DSCP and ECN bits.
    pub const fn traffic_class(&self) -> u8 {
        ((self.version_class_flow.get() >> 20) & 0xff) as u8
    }

    /// Sets [`traffic_class`](Self::traffic_class).
    #[must_use]
    pub const fn with_traffic_class(self, class: u8) -> Self {
        self.with_bits(Self::TRAFFIC_CLASS, (class as u32) << 20)
    }

    /// The 20-bit flow label.
    pub const fn flow_label(&self) -> u32 {
        self.version_class_flow.get() & Self::FLOW_LABEL
    }

    /// Sets [`flow_label`](Self::flow_label) to the low 20 bits of `label`.
    #[must_use]
    pub const fn with_flow_label(self, label: u32) -> Self {
        self.with_bits(Self::FLOW_LABEL, label)
    }

    /// How many routers a packet may cross: on RoCEv2, the TTL.
    pub const fn hop_limit(&self) -> u8 {
        self.hop_limit
    }

    /// Sets [`hop_limit`](Self::hop_limit).
    #[must_use]
    pub const fn with_hop_limit(mut self, hops: u8) -> Self {
        self.hop_limit = hops;
        self
    }

    const fn with_bits(mut self, mask: u32, bits: u32) -> Self {
        self.version_class_flow = U32::new(self.version_class_flow.get() & !mask | bits & mask);
        self
    }
}

impl core::fmt::Debug for Grh {
    fn fmt(&self, out: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        out.debug_struct("Grh")
            .field("source", &self.source)
            .field("destination", &self.destination)
            .field("traffic_class", &self.traffic_class())
            .field("flow_label", &self.flow_label())
            .field("hop_limit", &self.hop_limit)
            .finish()
    }
}

#[cfg(feature = "defmt")]
impl defmt::Format for Grh {
    fn format(&self, out: defmt::Formatter<'_>) {
        defmt::write!(out, "Grh({} to {})", self.source, self.destination);
    }
}

attributes! {
    /// A path from one of this device's ports to a peer.
    pub struct AddressVector[56] {
        /// The global route header. It counts only if [`is_global`](Self::is_global).
        grh, with_grh: Grh;
        /// The peer's LID, on InfiniBand.
        destination_lid, with_destination_lid: Lid;
        /// Whether packets carry the global route header, as they must on RoCE.
        is_global, with_global: bool;
        /// The service level: 0 to 15. On a VLAN, its low three bits are the frames' priority.
        service_level, with_service_level: u8;
        /// The low bits of the source LID.
        source_path_bits, with_source_path_bits: u8;
        /// The code for the highest rate to send at; 0 is the port's.
        static_rate, with_static_rate: u8;
        /// The local port.
        port, with_port: Port;
    }
}

impl AddressVector {
    /// The path from `source`, a GID of `port`, to `destination`.
    pub const fn new(port: Port, source: Gid, destination: Gid) -> Self {
        Self::ZERO.with_port(port).with_global(true).with_grh(Grh::new(source, destination))
    }
}

attributes! {
    /// Where a management datagram goes. For one that was received, where its answer goes.
    pub struct MadAddress[80] {
        /// The path to the peer.
        path, with_path: AddressVector;
        /// The peer's QP.
        qpn, with_qpn: Qpn;
        /// That QP's Q_Key.
        qkey, with_qkey: Qkey;
        /// The index of the P_Key.
        pkey_index, with_pkey_index: u16;
    }
}

impl MadAddress {
    /// QP 1 at the end of `path`.
    pub const fn new(path: AddressVector) -> Self {
        Self::ZERO.with_path(path).with_qpn(Qpn::GSI).with_qkey(Qkey::GSI)
    }

    /// QP 1 of the port that has `lid`, from `port`.
    pub const fn by_lid(port: Port, lid: Lid) -> Self {
        Self::new(AddressVector::ZERO.with_port(port).with_destination_lid(lid))
    }

    /// QP 0 of the port that has `lid`, from `port`: where an SMP goes that is routed by LID.
    pub const fn subnet(port: Port, lid: Lid) -> Self {
        Self::by_lid(port, lid).with_qpn(Qpn::SMI).with_qkey(Qkey::new(0))
    }

    /// Where an SMP goes that has a [route](crate::mad::smp::Route) from `port`.
    pub const fn directed(port: Port) -> Self {
        Self::subnet(port, Lid::PERMISSIVE)
    }
}

/// One line, for people. The wording may change.
impl core::fmt::Display for MadAddress {
    fn fmt(&self, out: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        let (path, grh) = (self.path(), self.path().grh());
        write!(out, "from port {} to QP {} ", path.port(), self.qpn().get())?;
        match path.destination_lid() {
            Lid::PERMISSIVE => out.write_str("by a directed route")?,
            lid if path.is_global() && lid.get() == 0 => out.write_str("by GID")?,
            lid => write!(out, "at LID {lid}")?,
        }
        let (level, index) = (path.service_level(), self.pkey_index());
        write!(out, ", SL {level}, Q_Key {}, P_Key index {index}", self.qkey())?;
        if path.is_global() {
            write!(out, ", {} to {}", grh.source().ip(), grh.destination().ip())?;
            let (class, label, hops) = (grh.traffic_class(), grh.flow_label(), grh.hop_limit());
            write!(out, ", traffic class {class}, flow label {label:#x}, hop limit {hops}")?;
        }
        Ok(())
    }
}

attributes! {
    /// One of a device's own addresses.
    pub struct DeviceAddress[32] {
        /// The address. On RoCE it is an [IP address](Gid::ip).
        gid, with_gid: Gid;
        /// The device's node GUID.
        node_guid, with_node_guid: Guid;
        /// The port's first P_Key.
        pkey, with_pkey: Pkey;
        /// The port that has it.
        port, with_port: Port;
    }
}

nested!(Gid, Grh, AddressVector);
