//! Closing a client, and removing or dropping a device.

use super::Device;
use super::progress::deliver;
use crate::event::Notice;
use crate::handle::{DeviceId, Handle};
use crate::provider::Part;
use crate::queues::QpRecord;
use crate::{Provider, Qp};

impl<P: Provider + ?Sized> Device<P> {
    /// Ends all of this client's traffic: tells each connected peer at once, stops every QP,
    /// unregisters its agents, and cancels the tasks that wait.
    ///
    /// Completions can still be taken, memory deregistered and objects destroyed. Verbs that create
    /// or connect give `DeviceRemoved`. Dropping a device closes it, and destroys what is left.
    pub fn close(&mut self) {
        self.reclaim_lanes();
        if core::mem::replace(&mut self.clients.current_mut().is_closed, true) {
            return;
        }
        let id = self.id;
        self.clients.cm_role.take_if(|holder| *holder == id);
        let (cm, mut context) = self.cm();
        cm.close(&mut context);
        self.stop_qps(|qp, _| qp.owner() == id);
        self.queues.lanes.recall(|owner| owner == id);
        let mut slot = 0;
        while Part::Agents.is_used()
            && let Some(agent) = self.agents.table.next_from(&mut slot, |owner| owner == id)
        {
            let _ = self.release_agent(agent);
        }
        for (cq, record) in self.queues.cqs.owned_by(id) {
            if record.waiter.is_some() {
                self.calls.cqs.insert(cq.index());
            }
        }
        (self.calls.for_clients, self.cm.has_news) = (true, true);
        self.hasten();
        self.make_calls();
    }

    /// Tells every client that the device is gone, and closes them.
    #[cold]
    pub(crate) fn remove(&mut self) {
        if !core::mem::replace(&mut self.is_removed, true) {
            deliver(Notice::Removed, &mut self.clients, &mut self.calls);
            self.for_each_client(Self::close);
        }
    }

    /// The completions of a QP that will not stop say so.
    #[cold]
    pub(super) fn stop_qps(&mut self, which: impl Fn(Qp, &QpRecord) -> bool) {
        for index in 0..self.queues.qps.capacity() {
            if let Some(qp) = self.queues.qps.handle_at(index)
                && self.queues.qps.get(qp).is_ok_and(|record| which(qp, record))
            {
                let _ = self.queues.stop(&mut self.provider, qp);
            }
        }
    }

    /// Destroys all that closed clients have left. Nobody is there to hear of a failure: an object
    /// that the provider will not give up stays, and so do those that it uses.
    pub(super) fn destroy_objects(&mut self, is_gone: impl Fn(DeviceId) -> bool) {
        let (cm, mut context) = self.cm();
        cm.destroy_objects(&mut context, &is_gone);
        let mut slot = 0;
        while let Some(qp) = self.queues.qps.next_from(&mut slot, &is_gone) {
            let _ = self.detach_all(qp).and_then(|()| self.release_qp(qp));
        }
        slot = 0;
        while let Some(srq) = self.queues.srqs.next_from(&mut slot, &is_gone) {
            let _ = self.release_srq(srq);
        }
        slot = 0;
        while let Some(ah) = self.queues.ahs.next_from(&mut slot, &is_gone) {
            let _ = self.release_ah(ah);
        }
        slot = 0;
        while let Some(window) = self.windows.next_from(&mut slot, &is_gone) {
            let _ = self.release_window(window);
        }
        slot = 0;
        while let Some(mr) = self.regions.next_from(&mut slot, &is_gone) {
            let _ = self.release_region(mr);
        }
        slot = 0;
        while let Some(cq) = self.queues.cqs.next_from(&mut slot, &is_gone) {
            let _ = self.release_cq(cq);
        }
        slot = 0;
        while let Some(pd) = self.pds.next_from(&mut slot, &is_gone) {
            let _ = self.release_pd(pd);
        }
    }
}

impl<P: Provider + ?Sized> Drop for Device<P> {
    fn drop(&mut self) {
        let ending = LeaksRegions(self);
        ending.0.for_each_client(Self::close);
        ending.0.destroy_objects(|_| true);
    }
}

/// Keeps the memory that the device might still reach from being freed, also if a handler or a waker
/// panics before the device has been stopped.
struct LeaksRegions<'a, P: Provider + ?Sized>(&'a mut Device<P>);

impl<P: Provider + ?Sized> Drop for LeaksRegions<'_, P> {
    #[inline]
    fn drop(&mut self) {
        let (regions, mut slot) = (&mut self.0.regions, 0);
        while let Some(mr) = regions.next_from(&mut slot, |_| true) {
            core::mem::forget(regions.remove(mr));
        }
    }
}
