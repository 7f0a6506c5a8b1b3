//! The QPs, found by handle or by number.

use bareverbs::provider::Block;
use bareverbs::{Arena, Capacity, Error, Qp, Qpn, Result, Status};
use bareverbs_hal::Random;

use crate::transport::QueuePair;

const STALE: Error = Error::new(Status::InvalidHandle, "qp");
/// A tenant has 16 bits for its numbers, and each slot needs at least two.
const MAX_TENANT_QPS: u32 = 1 << 15;

/// A QP's number is its slot, under a count that starts at random and rises with each use of the
/// slot. So packets for an old QP, even from before a restart, do not reach a new one.
pub(super) struct Qps {
    slots: Block<Slot>,
    /// The step between two numbers of one slot.
    stride: u32,
    /// The bits that the count may change: all, or all but a tenant's byte.
    free_bits: u32,
}

struct Slot {
    /// The QP's number, or the last one if there is no QP.
    qpn: Qpn,
    qp: Option<QueuePair>,
}

impl Qps {
    pub(super) const fn bytes(capacity: &Capacity) -> usize {
        let count = capacity.qps() as usize;
        Arena::bytes_for::<Slot>(count)
            .saturating_add(QueuePair::bytes(capacity).saturating_mul(count))
    }

    pub(super) fn new(
        arena: Arena,
        count: u32,
        tenant: Option<u8>,
        random: &mut Random,
    ) -> Result<Self> {
        if tenant.is_some() && count > MAX_TENANT_QPS {
            return Err(Error::new(Status::InvalidParameter, "a shared link allows 32,768 QPs"));
        }
        let (fixed, free_bits) =
            tenant.map_or((0, Qpn::MAX.get()), |tenant| (u32::from(tenant) << 16, 0xffff));
        let stride = count.next_power_of_two();
        let mut number = random.next_u32() & stride.wrapping_neg();
        let slots = arena.block(count as usize, |_| {
            let qpn = Qpn::new(fixed | number & free_bits);
            number = number.wrapping_add(1);
            Slot { qpn, qp: None }
        })?;
        Ok(Self { slots, stride, free_bits })
    }

    pub(super) fn insert(
        &mut self,
        handle: Qp,
        make: impl FnOnce(Qpn) -> Result<QueuePair>,
    ) -> Result<Qpn> {
        let slot =
            self.slots.get_mut(handle.index()).filter(|slot| slot.qp.is_none()).ok_or(STALE)?;
        loop {
            let last = slot.qpn.get();
            slot.qpn =
                Qpn::new(last & !self.free_bits | last.wrapping_add(self.stride) & self.free_bits);
            // 0 and 1 are the special QPs, and the last number means multicast.
            if Qpn::GSI < slot.qpn && slot.qpn < Qpn::MAX {
                return Ok(slot.qp.insert(make(slot.qpn)?).qpn());
            }
        }
    }

    pub(super) fn remove(&mut self, handle: Qp) -> Result<()> {
        self.slots.get_mut(handle.index()).and_then(|slot| slot.qp.take()).map(drop).ok_or(STALE)
    }

    pub(super) fn get(&self, handle: Qp) -> Result<&QueuePair> {
        self.slots.get(handle.index()).and_then(|slot| slot.qp.as_ref()).ok_or(STALE)
    }

    #[inline]
    pub(super) fn get_mut(&mut self, handle: Qp) -> Result<&mut QueuePair> {
        self.at(handle.index()).ok_or(STALE)
    }

    #[inline]
    pub(super) fn at(&mut self, slot: usize) -> Option<&mut QueuePair> {
        self.slots.get_mut(slot)?.qp.as_mut()
    }

    /// The QP with this number, and its slot.
    #[inline]
    pub(super) fn numbered(&mut self, qpn: Qpn) -> Option<(usize, &mut QueuePair)> {
        let index = (qpn.get() & self.stride.wrapping_sub(1)) as usize;
        Some((index, self.at(index).filter(|qp| qp.qpn() == qpn)?))
    }

    pub(super) fn iter_mut(&mut self) -> impl Iterator<Item = &mut QueuePair> {
        self.slots.iter_mut().filter_map(|slot| slot.qp.as_mut())
    }
}
