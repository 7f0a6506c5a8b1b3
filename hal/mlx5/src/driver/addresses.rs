//! Address handles, groups, and the requests that wait for a neighbour.

use core::time::Duration;

use bareverbs::provider::Notice;
use bareverbs::{AddressVector, Ah, EventKind, Gid, Instant, Qp, Result};

use super::state::Driver;
use crate::queues::Address;

/// Longer than the interface trusts an answer, so that each review asks.
const REVIEW_INTERVAL: Duration = Duration::from_secs(6);

impl Driver<'_> {
    /// Creates an address handle, or changes one.
    pub(super) fn set_address(self, ah: Ah, path: &AddressVector) -> Result<()> {
        let mut vector = self.state.port.vector(path, self.state.random.next_u32())?;
        self.state.port.settle(&mut vector);
        let address =
            Address { vector, is_settled: vector.has_mac(), is_used: false, is_doubted: false };
        self.rings.addresses.put(ah.index(), address);
        Ok(())
    }

    pub(super) fn attach_multicast(self, qp: Qp, group: Gid) -> Result<()> {
        let qp = self.state.qps.get(qp.index())?.context.number;
        self.state.groups.attach(self.card, &mut self.state.port.interface, qp, group)
    }

    pub(super) fn detach_multicast(self, qp: Qp, group: Gid) -> Result<()> {
        let qp = self.state.qps.get(qp.index())?.context.number;
        self.state.groups.detach(self.card, &mut self.state.port.interface, qp, group)
    }

    /// Has the address handles that are in use ask for their neighbours again, since nothing else would
    /// tell them of one that has moved. They go on sending meanwhile. Says whether there were any.
    #[cold]
    pub(super) fn review_addresses(&mut self, now: Instant) -> bool {
        let (port, addresses) = (&mut self.state.port, &mut self.rings.addresses);
        self.state.next_review = now.after(REVIEW_INTERVAL);
        let mut has_asked = false;
        for address in addresses.values_mut() {
            if core::mem::take(&mut address.is_used) && port.is_up {
                (address.is_doubted, has_asked) = (port.ask(&mut address.vector), true);
            }
        }
        has_asked
    }

    /// Whether a neighbour has been found or given up on, or is newly needed.
    #[inline]
    pub(super) fn has_news_of_neighbours(&self) -> bool {
        self.rings.has_held || self.state.epoch != self.state.port.interface.epoch()
    }

    /// Lets go of each send queue that has no more to wait for. If nobody has answered, its packets
    /// are lost, which an RC QP reports as it would any silent peer.
    #[cold]
    pub(super) fn release_held(&mut self, notify: &mut dyn FnMut(Notice)) {
        let Self { card, rings, state } = self;
        let (port, epoch) = (&mut state.port, state.epoch);
        (state.epoch, rings.has_held) = (port.interface.epoch(), false);
        for address in rings.addresses.values_mut().take_while(|_| epoch != state.epoch) {
            if address.is_doubted {
                // Its question may have found no room.
                address.is_doubted = port.ask(&mut address.vector);
            } else {
                port.update(&mut address.vector);
            }
            address.is_settled = address.vector.has_mac();
        }
        for qp in state.qp_numbers.handles() {
            let (Ok(record), Ok(queues)) =
                (state.qps.get_mut(qp.index()), rings.qps.get_mut(qp.index()))
            else {
                continue;
            };
            let is_settled = match &mut record.deferred {
                _ if !queues.send.is_held => continue,
                Some(deferred) => port.settle(&mut deferred.path),
                None => {
                    queues.is_datagram && queues.send.settle_datagrams(|path| port.settle(path))
                }
            };
            if is_settled && record.catch_up(card).is_err() {
                notify(Notice::Object(EventKind::QpFatal(qp)));
            } else if is_settled {
                queues.send.is_held = false;
                queues.send.ring(card.bus.doorbell());
            }
        }
    }
}
