//! Address handles, groups, and the requests that wait for a neighbour.

use bareverbs::provider::Notice;
use bareverbs::{AddressVector, Ah, EventKind, Gid, Qp, Result};

use super::state::Driver;
use crate::queues::Address;

impl Driver<'_> {
    /// Creates an address handle, or changes one.
    pub(super) fn set_address(self, ah: Ah, path: &AddressVector) -> Result<()> {
        let mut vector = self.state.port.vector(path, self.state.random.next_u32())?;
        self.state.port.settle(&mut vector);
        self.rings.addresses.put(ah.index(), Address { vector, is_settled: vector.has_mac() });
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
            port.update(&mut address.vector);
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
