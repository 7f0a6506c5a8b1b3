//! Moving rings out into a lane, and back.

use bareverbs::provider::LaneBox;
use bareverbs::{Ah, Cq, Error, Qp, Result, Status};
use bareverbs_hal::Hca;

use super::state::Driver;
use crate::queues::{Address, Path, Rings};

const UNSETTLED: Error = Error::new(Status::Pending, "a neighbour's MAC address");

/// How long a table must be for these slots.
fn reach(slots: impl Iterator<Item = usize>) -> usize {
    slots.max().map_or(0, |last| last.saturating_add(1))
}

impl Driver<'_> {
    pub(super) fn detach_lane(
        self,
        hca: impl Hca,
        cq: Cq,
        qps: &[Qp],
        ahs: &[Ah],
    ) -> Result<LaneBox> {
        let Self { rings, state, card } = self;
        card.ensure_alive()?;
        let [qp_slots, ah_slots] =
            [reach(qps.iter().map(|qp| qp.index())), reach(ahs.iter().map(|ah| ah.index()))];
        let mut lane =
            Rings::new(state.arena, [reach([cq.index()].into_iter()), qp_slots, 0, ah_slots])?;
        // A lane cannot look for a neighbour, so it has each address as it is now.
        for ah in ahs {
            let address = rings.addresses.get_mut(ah.index())?;
            state.port.settle(&mut address.vector).then_some(()).ok_or(UNSETTLED)?;
            lane.addresses.put(ah.index(), Address { is_settled: true, ..*address });
        }
        if qps.iter().any(|qp| rings.qps.get(qp.index()).is_ok_and(|qp| qp.send.is_held)) {
            return Err(UNSETTLED);
        }
        LaneBox::new(state.arena, || {
            rings.cqs.move_to(&mut lane.cqs, cq.index());
            qps.iter().for_each(|qp| rings.qps.move_to(&mut lane.qps, qp.index()));
            state.lanes = state.lanes.wrapping_add(1);
            Path { hca, rings: lane }
        })
    }

    pub(super) fn attach_lane<H: Hca>(self, cq: Cq, lane: LaneBox) {
        let Some(Path { rings: mut lane, .. }) = lane.into_inner::<Path<H>>() else { return };
        if let (Ok(ring), Ok(record)) =
            (lane.cqs.get_mut(cq.index()), self.state.cqs.get(cq.index()))
        {
            ring.has_overflowed = record.has_overflowed;
        }
        lane.cqs.drain_into(&mut self.rings.cqs);
        lane.qps.drain_into(&mut self.rings.qps);
        self.rings.strays = self.rings.strays.wrapping_add(lane.strays);
        self.state.lanes = self.state.lanes.wrapping_sub(1);
    }
}
