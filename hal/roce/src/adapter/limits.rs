//! What the adapter says of itself and of its objects.

use bareverbs::provider::{Object, ProviderData};
use bareverbs::{Capabilities, DeviceAttr, Error, Result, Status, Text};

use super::state::{Adapter, Engine};
use crate::memory::ATOMICITY;
use crate::port::Route;

/// An acknowledgement goes out in the poll that brings its request, so this is a guess at how often
/// programs poll: 4.096 µs × 2¹², or 17 ms.
const ACK_DELAY: u8 = 12;

const CAPABILITIES: [Capabilities; 32] = [
    Capabilities::RESIZE_QUEUES,
    Capabilities::BAD_PKEY_COUNTER,
    Capabilities::BAD_QKEY_COUNTER,
    Capabilities::PATH_MIGRATION,
    Capabilities::CHANGE_PORT,
    Capabilities::AH_PORT_CHECK,
    Capabilities::CURRENT_QP_STATE,
    Capabilities::SHUTDOWN_PORT,
    Capabilities::PORT_ACTIVE_EVENT,
    Capabilities::SYSTEM_IMAGE_GUID,
    Capabilities::RNR_NAK,
    Capabilities::RESIZE_SRQ,
    Capabilities::NOTIFY_AFTER_N,
    Capabilities::WINDOWS_1,
    Capabilities::WINDOWS_2,
    Capabilities::CONNECTIONS,
    Capabilities::MODIFY_DEVICE,
    Capabilities::MODIFY_PORT,
    Capabilities::PROVIDER_DATA,
    Capabilities::UC,
    Capabilities::UD,
    Capabilities::RAW_ETHERNET,
    Capabilities::GSI_QP,
    Capabilities::SRQ,
    Capabilities::MULTICAST,
    Capabilities::ATOMIC_WRITE,
    Capabilities::RESIZE_CQ,
    Capabilities::DRAIN,
    Capabilities::SQE_RECOVERY,
    Capabilities::PHYSICAL_MEMORY,
    Capabilities::REQUEST_PKEY,
    Capabilities::MANAGEMENT,
];

impl<L, const PORTS: usize> Adapter<L, PORTS> {
    pub(super) fn attr(&self) -> DeviceAttr {
        let capacity = &self.config.capacity;
        DeviceAttr::ZERO
            .with_name(self.config.name.unwrap_or_default())
            .with_firmware_version(Text::new(env!("CARGO_PKG_VERSION")).unwrap_or_default())
            .with_node_guid(self.guid)
            .with_system_image_guid(self.system_image_guid)
            .with_description(self.description)
            .with_capabilities(CAPABILITIES.into_iter().collect())
            .with_page_sizes(u64::MAX << 12)
            .with_max_region_size(isize::MAX.unsigned_abs() as u64)
            .with_max_pds(capacity.pds())
            .with_max_regions(capacity.regions())
            .with_max_cqs(capacity.cqs())
            .with_max_cq_depth(capacity.cq_depth())
            .with_max_qps(capacity.qps())
            .with_max_queue_depth(capacity.queue_depth())
            .with_max_segments(capacity.segments())
            .with_max_inline(capacity.inline_bytes())
            .with_max_initiator_depth(capacity.reads())
            .with_max_responder_resources(capacity.reads())
            .with_max_total_responder_resources(capacity.reads().saturating_mul(capacity.qps()))
            .with_max_windows(capacity.windows())
            .with_max_multicast_groups(capacity.attachments())
            .with_max_qps_per_group(capacity.attachments())
            .with_max_multicast_attachments(capacity.attachments())
            .with_max_address_handles(capacity.address_handles())
            .with_max_srqs(capacity.srqs())
            .with_max_srq_depth(capacity.queue_depth())
            .with_max_srq_segments(capacity.segments())
            .with_max_pkeys(self.config.pkeys)
            .with_atomicity(ATOMICITY)
            .with_ack_delay(ACK_DELAY)
            .with_port_count(u8::try_from(PORTS).unwrap_or(u8::MAX))
    }
}

fn padded(words: impl IntoIterator<Item = u64>) -> ProviderData {
    let mut words = words.into_iter();
    core::array::from_fn(|_| words.next().unwrap_or(0))
}

impl Engine {
    /// [`Adapter`] says what the words are.
    pub(super) fn data_of(&self, object: Object) -> Result<ProviderData> {
        let of_route = |route: Option<&Route>| padded(route.into_iter().flat_map(Route::words));
        Ok(match object {
            Object::Device => padded(self.ports.iter().map(|port| {
                let [a, b, c, d, e, f] = port.interface.mac().octets();
                u64::from_be_bytes([0, 0, a, b, c, d, e, f])
            })),
            Object::Pd(_) => padded([]),
            Object::Cq(cq) => {
                let ring = self.env.cqs.entries(cq)?;
                let address = ring.slots().as_ptr().expose_provenance();
                padded([address, ring.slots().len(), ring.slot(0)].map(|word| word as u64))
            }
            Object::Qp(qp) => {
                let qp = self.qps.get(qp)?;
                let [mac, port] = qp.route().map(Route::words).unwrap_or_default();
                padded([mac, port, qp.queued_sends() as u64])
            }
            Object::Ah(ah) => {
                of_route(self.env.routes.get(ah.index()).and_then(|slot| Some(&slot.as_ref()?.1)))
            }
            Object::Srq(srq) => padded([self.env.srqs.len(srq)? as u64]),
            _ => return Err(Error::new(Status::NotSupported, "object")),
        })
    }
}
