//! Closing and dropping a device.

#![allow(unsafe_code)]

use super::Device;
use crate::Provider;

impl<P: Provider + ?Sized> Device<P> {
    /// Ends all traffic: tells each connected peer once, stops every QP, and cancels the task that
    /// waits for an event.
    ///
    /// Completions can still be taken, memory deregistered and objects destroyed. Verbs that create
    /// or connect give `DeviceRemoved`. Dropping a device closes it, and destroys what is left.
    pub fn close(&mut self) {
        if core::mem::replace(&mut self.closed, true) {
            return;
        }
        let (cm, mut context) = self.cm();
        cm.close(&mut context);
        self.stop_every_qp();
        self.waiter.wake();
    }
}

impl<P: Provider + ?Sized> Drop for Device<P> {
    fn drop(&mut self) {
        self.close();
        // Nobody is left to hear of a failure. What matters is that memory which the device might
        // still reach is never freed.
        let mut emptied = true;
        for (qp, _) in self.queues.qps.iter() {
            // SAFETY: closing completed its requests.
            emptied &= unsafe { self.provider.destroy_qp(qp) }.is_ok();
        }
        for index in 0..self.regions.capacity() {
            if let Some(mr) = self.regions.handle_at(index)
                && self.release_region(mr).is_err()
            {
                core::mem::forget(self.regions.remove(mr));
                emptied = false;
            }
        }
        if emptied {
            for (cq, _) in self.queues.cqs.iter() {
                // SAFETY: no QP is left.
                let _ = unsafe { self.provider.destroy_cq(cq) };
            }
            for (pd, _) in self.pds.iter() {
                // SAFETY: no QP or region is left.
                let _ = unsafe { self.provider.destroy_pd(pd) };
            }
        }
    }
}
