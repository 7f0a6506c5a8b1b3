//! Detaching lanes, and attaching them again.

use super::Device;
use crate::handle::Handle;
use crate::provider::Part;
use crate::{Ah, Capabilities, Cq, Lane, Provider, Refused, Result};

impl<P: Provider + ?Sized> Device<P> {
    /// Hands a CQ and all of its QPs, with their requests and completions, to a [`Lane`] that another
    /// core can have. The lane's datagrams can name `ahs`, which other lanes and the device can use too.
    ///
    /// Until it is attached, verbs that would post to, poll, arm, change or destroy any of these give
    /// `Busy`. Queries, events and multicast work as before. So do a disconnection and a move to the
    /// error state, whose flushes go to the lane.
    ///
    /// # Errors
    ///
    /// | Status | Why |
    /// |---|---|
    /// | `NotSupported` | The device lacks [`Capabilities::LANES`]. |
    /// | `InvalidParameterMix` | One of the QPs has another CQ too, has an SRQ, or is a special one. |
    /// | `InvalidParameter` | An address handle is listed twice. |
    /// | `Busy` | The CQ is in a lane, or an endpoint is still connecting one of the QPs. |
    /// | `Pending` | The provider has work left for these objects. Poll, and try again. |
    /// | `InsufficientResources` | The device has as many lanes as it can. |
    /// | `NoMemory` | The arena has no room. |
    pub fn detach_lane(&mut self, cq: Cq, ahs: &[Ah]) -> Result<Lane> {
        self.ensure_open()?;
        self.require(Capabilities::LANES, "lanes")?;
        self.cq(cq)?;
        ahs.iter().try_for_each(|&ah| self.own(ah).map(drop))?;
        self.reclaim_lanes();
        Part::Lanes.note_use();
        let lane = self.queues.detach(&mut self.provider, self.arena, cq, ahs).map(Lane)?;
        self.hasten();
        let waiter = self.cq_mut(cq)?.waiter.take();
        self.displace(waiter);
        Ok(lane)
    }

    /// Takes a lane's CQ and QPs back, with their requests and completions. This works on a device
    /// that is closed or removed, too. Any request of a failed QP that has not completed yet does now.
    ///
    /// # Errors
    ///
    /// `InvalidHandle` if the lane is another device's or another client's.
    pub fn attach_lane(&mut self, lane: Lane) -> Result<(), Refused<Lane>> {
        if let Err(error) = self.cq(lane.cq()) {
            return Err(error.giving_back(lane));
        }
        drop(lane);
        self.reclaim_lanes();
        Ok(())
    }

    /// Attaches every lane that has been dropped.
    #[inline]
    pub(super) fn reclaim_lanes(&mut self) {
        while !self.queues.lanes.is_empty()
            && Part::Lanes.is_used()
            && let Some(cq) = self.queues.reclaim(&mut self.provider)
        {
            self.hasten();
            // What was in the lane could not be destroyed when its client went.
            if self.clients.find(cq.owner()).is_none() {
                self.destroy_objects(|owner| owner == cq.owner());
            }
        }
    }
}
