//! The port-event state machine. Changes gather as flags, so they take no room and none is lost.

use super::{Event, EventKind, PortEvents};
use crate::Port;

/// The most ports on a device.
pub(crate) const MAX_PORTS: usize = 32;

#[derive(Clone, Copy, Default)]
struct Pending {
    changes: PortEvents,
    /// The port has been down since its state was last reported.
    fell: bool,
}

#[derive(Default)]
pub(super) struct PortReports {
    ports: [Pending; MAX_PORTS],
    /// Where the next search starts, so that a busy port does not starve the others.
    turn: usize,
    /// Unless this is set, no port has a change.
    may_have_changes: bool,
}

/// An event, and whether its port has nothing more to report.
pub(super) struct Report {
    pub(super) event: Event,
    pub(super) drained: Option<Port>,
}

impl PortReports {
    pub(super) fn raise(&mut self, port: Port, changes: PortEvents, fell: bool) {
        if let Some(pending) = self.ports.get_mut(usize::from(port.get()).wrapping_sub(1)) {
            pending.changes |= changes & PortEvents::all();
            pending.fell |= fell;
            self.may_have_changes = true;
        }
    }

    pub(super) fn next(&mut self, is_active: impl FnOnce(Port) -> bool) -> Option<Report> {
        core::mem::take(&mut self.may_have_changes).then_some(())?;
        let waits =
            |&index: &usize| self.ports.get(index).is_some_and(|port| !port.changes.is_empty());
        let index = (self.turn..MAX_PORTS).chain(0..self.turn).find(waits)?;
        (self.turn, self.may_have_changes) = (index.wrapping_add(1), true);
        let port = Port::new(u8::try_from(self.turn).ok()?);
        let pending = self.ports.get_mut(index)?;
        let event = pending.take(port, is_active)?;
        Some(Report { event, drained: pending.changes.is_empty().then_some(port) })
    }
}

impl Pending {
    fn take(&mut self, port: Port, is_active: impl FnOnce(Port) -> bool) -> Option<Event> {
        let first = self.changes.iter().next()?;
        let lesser = self.changes.difference(first);
        let fell = core::mem::take(&mut self.fell);
        let none = PortEvents::empty();
        let (kind, absorbed, left) = match first {
            PortEvents::FATAL => (EventKind::DeviceFatal(port), lesser, none),
            PortEvents::STATE => match (is_active(port), fell) {
                (true, true) => (EventKind::PortError(port), none, self.changes),
                (true, false) => (EventKind::PortActive(port), lesser, none),
                (false, _) => (EventKind::PortError(port), lesser, none),
            },
            PortEvents::SM => (EventKind::SmChange(port), lesser, none),
            PortEvents::LID => (EventKind::LidChange(port), none, lesser),
            PortEvents::GID => (EventKind::GidChange(port), none, lesser),
            _ => (EventKind::PkeyChange(port), none, lesser),
        };
        self.changes = left;
        Some(Event::new(kind, absorbed))
    }
}

#[cfg(test)]
mod tests {
    use std::vec::Vec;

    use EventKind::*;
    use PortEvents as C;

    use super::*;

    const ONE: Port = Port::FIRST;
    const NONE: C = C::empty();

    fn read(changes: C, fell: bool, active: bool) -> Vec<(EventKind, C)> {
        let mut events = PortReports::default();
        events.raise(ONE, changes, fell);
        let reports = core::iter::from_fn(|| events.next(|_| active));
        reports.map(|report| (report.event.kind(), report.event.absorbed())).collect()
    }

    #[test]
    fn the_first_three_absorb_what_is_below_them() {
        let low = C::LID | C::GID | C::PKEY;
        assert_eq!(read(C::all(), true, true), [(DeviceFatal(ONE), C::all() - C::FATAL)]);
        assert_eq!(read(C::all() - C::FATAL, false, true), [(PortActive(ONE), C::SM | low)]);
        assert_eq!(read(C::SM | low, false, true), [(SmChange(ONE), low)]);
    }

    #[test]
    fn addresses_and_partitions_come_one_at_a_time() {
        assert_eq!(
            read(C::PKEY | C::GID | C::LID, false, true),
            [(LidChange(ONE), NONE), (GidChange(ONE), NONE), (PkeyChange(ONE), NONE)]
        );
    }

    #[test]
    fn a_port_that_is_not_active_is_in_error() {
        assert_eq!(read(C::STATE, false, false), [(PortError(ONE), NONE)]);
        assert_eq!(read(C::STATE | C::GID, true, false), [(PortError(ONE), C::GID)]);
    }

    #[test]
    fn a_port_that_fell_and_rose_reports_both() {
        assert_eq!(
            read(C::STATE | C::GID, true, true),
            [(PortError(ONE), NONE), (PortActive(ONE), C::GID)]
        );
    }

    #[test]
    fn a_port_is_drained_by_its_last_event() {
        let mut events = PortReports::default();
        events.raise(ONE, C::LID | C::PKEY, false);
        assert_eq!([(); 2].map(|()| events.next(|_| true).unwrap().drained), [None, Some(ONE)]);
    }

    #[test]
    fn a_busy_port_starves_no_other() {
        let (mut events, last) = (PortReports::default(), Port::new(32));
        events.raise(last, C::LID, false);
        let order = [(); 3].map(|()| {
            events.raise(ONE, C::LID, false);
            events.next(|_| true).unwrap().event.kind()
        });
        assert_eq!(order, [LidChange(ONE), LidChange(last), LidChange(ONE)]);
    }

    #[test]
    fn unknown_ports_and_changes_are_ignored() {
        let mut events = PortReports::default();
        events.raise(Port::new(0), C::STATE, true);
        events.raise(Port::new(33), C::STATE, true);
        events.raise(ONE, C::from_bits_retain(0x80), false);
        assert!(events.next(|_| true).is_none());
    }
}
