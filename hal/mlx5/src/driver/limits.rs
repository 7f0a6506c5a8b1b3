//! What the driver says of the card, its port and its objects.

use core::fmt::Write;

use bareverbs::provider::{Object, ProviderData};
use bareverbs::{
    Atomicity, Capabilities, DeviceAttr, Error, LinkLayer, Mtu, PortAttr, PortCapabilities,
    PortState, Qkey, Qpn, Result, Status, Text,
};

use super::state::State;
use crate::card::Card;
use crate::port::Port;
use crate::queues::{Rings, Shape};

/// Mellanox's IEEE identifier.
const VENDOR: u32 = 0x00_02c9;
const LINK_UP: u8 = 5;
const POLLING: u8 = 2;

const CAPABILITIES: [Capabilities; 12] = [
    Capabilities::AH_PORT_CHECK,
    Capabilities::CURRENT_QP_STATE,
    Capabilities::PORT_ACTIVE_EVENT,
    Capabilities::SYSTEM_IMAGE_GUID,
    Capabilities::RNR_NAK,
    Capabilities::CONNECTIONS,
    Capabilities::PROVIDER_DATA,
    Capabilities::UD,
    Capabilities::SRQ,
    Capabilities::MULTICAST,
    Capabilities::SQE_RECOVERY,
    Capabilities::MANAGEMENT,
];

fn version([major, minor, patch]: [u16; 3]) -> Option<Text> {
    let mut text = heapless::String::<20>::new();
    write!(text, "{major}.{minor}.{patch:04}").ok().and_then(|()| Text::new(&text))
}

fn padded<const LEN: usize>(words: [u64; LEN]) -> ProviderData {
    core::array::from_fn(|index| words.get(index).copied().unwrap_or(0))
}

impl State {
    pub(super) fn device_attr(&self, card: &Card) -> DeviceAttr {
        let (capacity, caps) = (&self.capacity, &card.caps);
        let within = |ours: u32, cards: u32| ours.min(cards.saturating_sub(Port::OWN_OBJECTS));
        let mut capabilities: Capabilities = CAPABILITIES.into_iter().collect();
        capabilities.set(Capabilities::UC, caps.has_uc);
        // All cores ring one doorbell, which only a 64-bit CPU writes in one piece.
        capabilities.set(Capabilities::LANES, cfg!(target_pointer_width = "64"));
        let (qps, reads) = (within(capacity.qps(), caps.qps), capacity.reads().min(caps.reads));
        let depth = capacity.queue_depth().min(Shape::max_depth(caps));
        let segments = capacity.segments().min(Shape::max_segments(caps));
        let attachments = capacity.attachments().min(caps.groups);
        DeviceAttr::ZERO
            .with_name(self.name)
            .with_description(self.name)
            .with_firmware_version(version(caps.firmware).unwrap_or_default())
            .with_node_guid(self.port.identity.node_guid)
            .with_system_image_guid(self.port.identity.system_image_guid)
            .with_capabilities(capabilities)
            .with_vendor_id(VENDOR)
            .with_page_sizes((1 << 31) - (1 << 12))
            .with_max_region_size(isize::MAX.unsigned_abs() as u64)
            .with_max_pds(within(capacity.pds(), caps.pds))
            .with_max_regions(within(capacity.regions(), caps.keys))
            .with_max_cqs(within(capacity.cqs(), caps.cqs))
            .with_max_cq_depth(capacity.cq_depth().min(caps.cq_len.saturating_sub(1)))
            .with_max_qps(qps)
            .with_max_queue_depth(depth)
            .with_max_segments(segments)
            .with_max_inline(capacity.inline_bytes().min(Shape::max_inline(caps)))
            .with_max_initiator_depth(reads)
            .with_max_responder_resources(reads)
            .with_max_total_responder_resources(reads.saturating_mul(qps))
            .with_max_multicast_groups(attachments)
            .with_max_qps_per_group(attachments)
            .with_max_multicast_attachments(attachments)
            .with_max_address_handles(capacity.address_handles())
            .with_max_srqs(capacity.srqs().min(caps.srqs))
            .with_max_srq_depth(depth)
            .with_max_srq_segments(segments)
            .with_max_pkeys(1)
            .with_atomicity(if caps.has_atomics { Atomicity::Device } else { Atomicity::None })
            .with_ack_delay(caps.ack_delay)
            .with_port_count(1)
    }

    pub(super) fn port_attr(&self, card: &Card) -> PortAttr {
        let is_up = self.port.is_up && card.ensure_alive().is_ok();
        PortAttr::ZERO
            .with_capabilities(
                PortCapabilities::CONNECTION_MANAGER | PortCapabilities::IP_BASED_GIDS,
            )
            .with_state(if is_up { PortState::Active } else { PortState::Down })
            .with_physical_state(if is_up { LINK_UP } else { POLLING })
            .with_link_layer(LinkLayer::Ethernet)
            .with_max_mtu(Mtu::B4096)
            .with_active_mtu(self.port.mtu)
            .with_gid_table_len(u32::try_from(self.port.interface.slots()).unwrap_or(u32::MAX))
            .with_pkey_table_len(1)
            .with_max_message_size(1u32.wrapping_shl(card.caps.log_message_bytes))
            .with_max_vls(1)
    }

    /// [`ConnectX`](crate::ConnectX) says what the words are.
    pub(super) fn data_of(
        &self,
        card: &Card,
        rings: &Rings,
        object: Object,
    ) -> Result<ProviderData> {
        Ok(match object {
            Object::Device => {
                let [a, b, c, d, e, f] = self.port.identity.mac.octets();
                padded([u64::from_be_bytes([0, 0, a, b, c, d, e, f]), card.uar.send() as u64])
            }
            Object::Pd(pd) => padded([u64::from(*self.pds.get(pd.index())?)]),
            Object::Srq(srq) => padded([rings.srqs.get(srq.index())?.number.into()]),
            Object::Cq(cq) => {
                let cq = self.cqs.get(cq.index())?;
                padded([cq.alarm.number.into(), cq.pages.span().address(), cq.entries.into()])
            }
            Object::Qp(qp) => {
                let qp = self.qps.get(qp.index())?;
                let ([recv, send], [_, record]) =
                    (qp.shape.rings(qp.pages.span())?, qp.shape.parts(qp.pages.span())?);
                let [send_len, recv_len] = [send, recv].map(|ring| ring.len() as u64);
                padded([
                    qp.context.number.into(),
                    send.address(),
                    send_len,
                    recv.address(),
                    recv_len,
                    record.address(),
                ])
            }
            Object::Ah(ah) => {
                let units =
                    rings.addresses.get(ah.index())?.vector.units_for(Qpn::new(0), Qkey::new(0));
                padded::<6>(zerocopy::transmute!(units))
            }
            _ => return Err(Error::new(Status::NotSupported, "object")),
        })
    }
}
