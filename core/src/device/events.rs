//! Reading and acknowledging events.

use core::task::{Context, Poll};

use super::Device;
use crate::{Error, Event, EventKind, Provider, Result, Status, ports};

impl<P: Provider + ?Sized> Device<P> {
    /// Takes the next event that [`poll`](Self::poll) has found. Port events come first.
    pub fn next_event(&mut self) -> Option<Event> {
        let (event, drained) = self.events.next(|port| ports::is_active(&self.provider, port))?;
        if let Some(port) = drained.filter(|_| !self.closed) {
            self.provider.arm_port(port);
        }
        self.count_unacked(event.kind(), 1);
        Some(event)
    }

    /// Takes the next event, or arranges for the task to be woken when there is one. One task
    /// waits at a time: a task that is displaced is woken.
    ///
    /// # Errors
    ///
    /// `Cancelled` once the device is closed and its events have been read.
    pub fn poll_event(&mut self, context: &mut Context<'_>) -> Poll<Result<Event>> {
        if let Some(event) = self.next_event() {
            return Poll::Ready(Ok(event));
        }
        if self.closed {
            return Poll::Ready(Err(Error::new(Status::Cancelled, "the device is closed")));
        }
        self.waiter.register(context.waker());
        Poll::Pending
    }

    /// Acknowledges an event, so that its CQ or QP can be destroyed.
    pub fn ack_event(&mut self, event: Event) {
        self.count_unacked(event.kind(), -1);
    }

    fn count_unacked(&mut self, kind: EventKind, change: i32) {
        let count = match (kind.qp(), kind.cq()) {
            (Some(qp), _) => self.queues.qps.get_mut(qp).map(|record| &mut record.unacked_events),
            (_, Some(cq)) => self.queues.cqs.get_mut(cq).map(|record| &mut record.unacked_events),
            _ => return,
        };
        if let Ok(count) = count {
            *count = count.saturating_add_signed(change);
        }
    }
}
