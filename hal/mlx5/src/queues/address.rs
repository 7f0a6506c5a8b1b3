//! A path as the card has it. A datagram carries one, and a connected QP's context is made from one.

use bareverbs::{AddressVector, Gid, Qkey, Qpn};
use bareverbs_hal::MacAddr;
use zerocopy::byteorder::big_endian::{U16, U32};
use zerocopy::{FromBytes, FromZeros, Immutable, IntoBytes, transmute};

use super::wqe::Unit;
use crate::ifc::{Fields, ads};

const FLOW_LABEL: u32 = 0xf_ffff;
/// Says that all 48 bytes are there.
const EXTENDED: u32 = 1 << 31;

#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(crate) struct Vector {
    qkey: U32,
    reserved_1: U32,
    qpn: U32,
    /// The VLAN priority is in bits 1 to 3.
    rate_and_priority: u8,
    reserved_2: u8,
    udp_source_port: U16,
    reserved_3: U32,
    /// Zeros until it is known. No station has that address, so what is sent there is lost.
    mac: [u8; 6],
    traffic_class: u8,
    hop_limit: u8,
    source_index_and_flow_label: U32,
    destination: Gid,
}

impl Vector {
    /// `source_index` is that of the path's source in the port's table. `flow` tells this from other
    /// traffic between the same hosts, unless the path has a flow label.
    pub(crate) fn new(path: &AddressVector, source_index: u8, flow: u32) -> Self {
        let grh = path.grh();
        // Switches spread flows by the source port, so each connection keeps to one way.
        let flow = if grh.flow_label() == 0 { flow & FLOW_LABEL } else { grh.flow_label() };
        Self {
            rate_and_priority: (path.service_level() & 7) << 1,
            udp_source_port: (0xc000 | ((flow ^ flow >> 14) & 0x3fff) as u16).into(),
            traffic_class: grh.traffic_class(),
            // Programs for InfiniBand leave this 0, which an IP stack may not send.
            hop_limit: grh.hop_limit().max(1),
            source_index_and_flow_label: (u32::from(source_index) << 20 | grh.flow_label()).into(),
            destination: grh.destination(),
            ..Self::new_zeroed()
        }
    }

    pub(crate) const fn source_index(&self) -> usize {
        (self.source_index_and_flow_label.get() >> 20 & 0xff) as usize
    }

    pub(crate) const fn destination(&self) -> Gid {
        self.destination
    }

    #[inline]
    pub(crate) fn has_mac(&self) -> bool {
        self.mac != [0; 6]
    }

    pub(crate) const fn set_mac(&mut self, mac: MacAddr) {
        self.mac = mac.octets();
    }

    /// The start of a datagram for that QP.
    #[inline]
    pub(crate) fn units_for(self, qpn: Qpn, qkey: Qkey) -> [Unit; 3] {
        transmute!(Self { qkey: qkey.get().into(), qpn: (qpn.get() | EXTENDED).into(), ..self })
    }

    /// Fills in a QP's primary path.
    pub(super) fn describe(&self, path: &mut [u8]) {
        let [a, b, low @ ..] = self.mac;
        path.set(ads::SRC_ADDR_INDEX, self.source_index() as u64)
            .set(ads::HOP_LIMIT, self.hop_limit)
            .set(ads::TCLASS, self.traffic_class)
            .set(ads::DSCP, self.traffic_class >> 2)
            .set(ads::FLOW_LABEL, self.source_index_and_flow_label.get() & FLOW_LABEL)
            .set(ads::UDP_SPORT, self.udp_source_port.get())
            .set(ads::ETH_PRIO, self.rate_and_priority >> 1)
            .set_bytes(ads::RGID_RIP, &self.destination.octets())
            .set_bytes(ads::RMAC_47_32, &[a, b])
            .set_bytes(ads::RMAC_31_0, &low);
    }
}
