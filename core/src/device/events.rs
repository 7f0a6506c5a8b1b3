//! Reading and acknowledging events.

use core::task::{Context, Poll};

use super::Device;
use super::due::register;
use crate::queues::Queues;
use crate::{Event, EventHandler, EventKind, Provider, Result, ports};

impl<P: Provider + ?Sized> Device<P> {
    /// Takes the next event that [`poll`](Self::poll) has found. Port events come first.
    pub fn next_event(&mut self) -> Option<Event> {
        let client = self.clients.current_mut();
        let (event, drained) = client.events.next(|port| ports::is_active(&self.provider, port))?;
        if let Some(port) = drained.filter(|_| !client.is_closed) {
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
        self.ensure_waitable()?;
        let displaced = register(&mut self.clients.current_mut().waiter, context.waker());
        self.displace(displaced);
        Poll::Pending
    }

    /// Acknowledges an event, so that its CQ, QP or SRQ can be destroyed.
    pub fn ack_event(&mut self, event: Event) {
        self.count_unacked(event.kind(), -1);
    }

    /// The handler that is called after a poll which found events for this client.
    pub fn event_handler(&self) -> Option<EventHandler> {
        self.clients.current().on_event
    }

    /// Sets [`event_handler`](Self::event_handler).
    pub fn set_event_handler(&mut self, handler: Option<EventHandler>) {
        self.clients.current_mut().on_event = handler;
    }

    /// An event about another client's object does not hold that object up.
    fn count_unacked(&mut self, kind: EventKind, change: i32) {
        let Queues { qps, cqs, srqs, .. } = &mut self.queues;
        let count = match (kind.qp(), kind.cq(), kind.srq()) {
            _ if kind.owner() != Some(self.id) => return,
            (Some(qp), ..) => qps.get_mut(qp).map(|record| &mut record.unacked_events),
            (_, Some(cq), _) => cqs.get_mut(cq).map(|record| &mut record.unacked_events),
            (.., Some(srq)) => srqs.get_mut(srq).map(|record| &mut record.unacked_events),
            _ => return,
        };
        if let Ok(count) = count {
            *count = count.saturating_add_signed(change);
        }
    }

    /// Forgets the unread events of an object that is gone.
    pub(super) fn purge_events(&mut self, is_gone: impl Fn(EventKind) -> bool) {
        self.clients.iter_mut().for_each(|client| client.events.purge(&is_gone));
    }
}
