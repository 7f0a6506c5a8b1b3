//! The handlers and wakers that are due. Each waits where it was registered until it is collected,
//! so there is no queue to overflow.

use core::task::Waker;

use super::Device;
use super::due::register;
use crate::event::Call;
use crate::handle::Handle;
use crate::{Instant, Provider};

impl<P: Provider + ?Sized> Device<P> {
    /// Has the task that polls a [`Shared`](crate::Shared) device woken, once, when another's verb
    /// brings the [`deadline`](Self::deadline) forward from what it is now.
    pub fn wake_when_sooner(&mut self, waker: &Waker) {
        let mut place = self.calls.runner.take().map(|(waker, _)| waker);
        let displaced = register(&mut place, waker);
        self.calls.runner = place.map(|waker| (waker, self.deadline()));
        self.displace(displaced);
    }

    /// Wakes a task that no longer has a place to wait in.
    pub(super) fn displace(&mut self, waker: Option<Waker>) {
        match waker {
            Some(waker) if self.calls.is_deferred => {
                self.calls.displaced.push(waker).unwrap_or_else(Waker::wake);
            }
            Some(waker) => waker.wake(),
            None => {}
        }
    }

    #[inline]
    pub(crate) const fn defer_calls(&mut self, is_deferred: bool) {
        self.calls.is_deferred = is_deferred;
    }

    /// Makes the calls that are due, unless the holder of a lock will.
    #[inline]
    pub(super) fn make_calls(&mut self) {
        if !self.calls.is_deferred {
            while let Some(call) = self.next_call() {
                call.make();
            }
        } else if core::mem::take(&mut self.queues.has_flushed) {
            // Or the deadline would stay in the past for as long as the lock is held.
            self.mark_flushed_cqs();
        }
    }

    #[inline]
    pub(crate) fn next_call(&mut self) -> Option<Call> {
        if core::mem::take(&mut self.queues.has_flushed) {
            self.mark_flushed_cqs();
        }
        while let Some(slot) = self.calls.cqs.pop() {
            if let Some(call) = self.call_for_cq(slot) {
                self.calls.cqs.insert(slot);
                return Some(call);
            }
        }
        if self.calls.for_clients {
            match self.call_for_a_client() {
                None => self.calls.for_clients = false,
                call => return call,
            }
        }
        if let Some(waker) = self.next_waiter().or_else(|| self.agents.next_waiter()) {
            return Some(Call::Wake(waker));
        }
        let deadline = self.deadline();
        let runner =
            self.calls.runner.take_if(|(_, due)| Instant::earliest(deadline, *due) != *due);
        runner.map(|(waker, _)| waker).or_else(|| self.calls.displaced.pop()).map(Call::Wake)
    }

    /// The provider notifies of its own completions, but knows nothing of those that core makes.
    #[cold]
    fn mark_flushed_cqs(&mut self) {
        for (cq, _) in self.queues.cqs.iter().filter(|(_, record)| record.has_ready()) {
            self.calls.cqs.insert(cq.index());
        }
    }

    fn call_for_cq(&mut self, slot: usize) -> Option<Call> {
        let cq = self.queues.cqs.handle_at(slot)?;
        let record = self.queues.cqs.get_mut(cq).ok()?;
        if let Some(waker) = record.waiter.take() {
            return Some(Call::Wake(waker));
        }
        core::mem::take(&mut record.is_armed).then_some(())?;
        let handler = record.handler.or_else(|| self.clients.find(cq.owner())?.on_completion)?;
        Some(Call::Completion(handler, cq))
    }

    #[cold]
    fn call_for_a_client(&mut self) -> Option<Call> {
        self.clients.iter_mut().find_map(|client| {
            match client.waiter.take_if(|_| client.has_news || client.is_closed) {
                Some(waker) => Some(Call::Wake(waker)),
                None => {
                    core::mem::take(&mut client.has_news).then_some(Call::Event(client.on_event?))
                }
            }
        })
    }
}
