//! All that the three libraries keep.

use bareverbs::{Instant, Qp};
use bareverbs_shim::{AnyDevice, now};

use crate::adapter::{Adapter, Starter};
use crate::failure::Result;
use crate::records::cm::{Id, IdPtr};
use crate::records::verbs::Resource;
use crate::records::{cm, umad, verbs};
use crate::watch::Watch;

pub(crate) struct State {
    pub(crate) adapter: Adapter,
    pub(crate) verbs: verbs::Tables,
    pub(crate) cm: cm::Tables,
    pub(crate) umad: umad::Tables,
}

// SAFETY: the pointers in the tables are to objects on the heap, which belong to no thread.
unsafe impl Send for State {}

impl State {
    pub(crate) fn new(start: Starter) -> Self {
        let (verbs, cm, umad) = Default::default();
        Self { adapter: Adapter::new(start), verbs, cm, umad }
    }

    /// The adapter, which this opens if it must.
    #[inline]
    pub(crate) fn device(&mut self) -> Result<&mut AnyDevice> {
        self.adapter.open()
    }

    pub(crate) fn device_and_id(&mut self, id: IdPtr) -> Result<(&mut AnyDevice, &mut Id)> {
        Ok((self.adapter.open()?, self.cm.id(id)?))
    }

    /// Destroys the adapter's object. Its record stays.
    pub(crate) fn destroy(&mut self, what: Resource) -> Result<()> {
        self.verbs.destroy(self.adapter.open()?, what)
    }

    /// Ends what a QP is connected with or has joined, so that it can be destroyed.
    pub(crate) fn release_qp(&mut self, qp: Qp) {
        if let Some(device) = self.adapter.if_open() {
            self.cm.disconnect_where(device, |used| used == Some(qp));
        }
    }

    pub(crate) fn disconnect_all(&mut self) {
        if let Some(device) = self.adapter.if_open() {
            self.cm.disconnect_where(device, |_| true);
        }
        // A poll sends only a few messages, and a process that ends has no later one.
        for _ in 0..self.cm.ids.len() {
            self.poll();
        }
    }

    /// Runs the adapter once, and hands out what happened.
    pub(crate) fn poll(&mut self) {
        if let Some(device) = self.adapter.if_open() {
            device.poll_now();
            self.verbs.deliver(device);
            self.cm.deliver(device);
            self.umad.deliver(device);
        }
    }

    pub(crate) fn frames_received(&mut self) -> u64 {
        let adapter = self.adapter.if_open().and_then(|device| device.adapter());
        adapter.map_or(0, |adapter| adapter.counters().received)
    }

    /// Starts the work that verbs have left, and leaves the rest to the progress thread.
    pub(crate) fn settle(&mut self, watch: &Watch) {
        let deadline = self.adapter.if_open().and_then(|device| device.deadline());
        if deadline.is_some_and(|deadline| deadline == Instant::ZERO || deadline <= now()) {
            self.poll();
        }
        if let Some(device) = self.adapter.if_open().filter(|_| !watch.is_standing_by()) {
            device.arm();
        }
    }
}
