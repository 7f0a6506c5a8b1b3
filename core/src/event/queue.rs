//! The events that wait to be read.

use super::ports::PortReports;
use super::{Event, EventKind, Notice, PortEvents};
use crate::storage::Ring;
use crate::{Arena, Port, Result};

pub(crate) struct EventQueue {
    ports: PortReports,
    objects: Ring<EventKind>,
    lost: u32,
    is_removed: bool,
}

impl EventQueue {
    pub(crate) const fn bytes(depth: u32) -> usize {
        Ring::<EventKind>::bytes(depth)
    }

    pub(crate) fn new(arena: Arena, depth: u32) -> Result<Self> {
        let objects = Ring::new(arena, depth, EventKind::DeviceRemoved)?;
        Ok(Self { ports: PortReports::default(), objects, lost: 0, is_removed: false })
    }

    pub(crate) fn record(&mut self, notice: Notice) {
        match notice {
            Notice::PortChanged(port, changes) => self.ports.raise(port, changes, false),
            Notice::PortDown(port) => self.ports.raise(port, PortEvents::STATE, true),
            Notice::Removed => self.is_removed = true,
            Notice::Completion(_) | Notice::ConnectionRequest(_) | Notice::Mad(_) => {}
            Notice::Object(kind) => {
                if self.objects.push(kind).is_none() {
                    self.lost = self.lost.saturating_add(1);
                }
            }
        }
    }

    /// The next event, and the port that it leaves with nothing to report. The device and its ports
    /// come first, because their events explain those of the QPs.
    pub(crate) fn next(
        &mut self,
        is_active: impl FnOnce(Port) -> bool,
    ) -> Option<(Event, Option<Port>)> {
        if core::mem::take(&mut self.is_removed) {
            return Some((Event::new(EventKind::DeviceRemoved, PortEvents::empty()), None));
        } else if let Some(report) = self.ports.next(is_active) {
            return Some((report.event, report.drained));
        }
        let kind = self.objects.pop().or_else(|| {
            (self.lost > 0).then(|| EventKind::EventsLost(core::mem::take(&mut self.lost)))
        })?;
        Some((Event::new(kind, PortEvents::empty()), None))
    }

    /// Forgets the unread events of an object that is gone.
    pub(crate) fn purge(&mut self, is_gone: impl Fn(EventKind) -> bool) {
        self.objects.retain(|&kind| !is_gone(kind));
    }
}

#[cfg(test)]
mod tests {
    use std::vec::Vec;

    use super::*;
    use crate::QpConfig;

    #[test]
    fn a_full_queue_says_how_many_it_lost() {
        let kind = EventKind::CqError(QpConfig::ZERO.send_cq());
        const DEPTH: usize = 4;
        let mut queue = EventQueue::new(Arena::for_test(256), 4).unwrap();
        (0..DEPTH + 3).for_each(|_| queue.record(Notice::Object(kind)));
        queue.record(Notice::PortDown(Port::FIRST));
        let read: Vec<_> = core::iter::from_fn(|| Some(queue.next(|_| false)?.0.kind())).collect();
        assert_eq!(read[0], EventKind::PortError(Port::FIRST));
        assert_eq!(read[1..=DEPTH], [kind; DEPTH]);
        assert_eq!(read[DEPTH + 1..], [EventKind::EventsLost(3)]);
    }
}
