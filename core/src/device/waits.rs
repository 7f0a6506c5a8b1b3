//! Waiting for listeners and endpoints.

use core::task::{Context, Poll, Waker};

use super::Device;
use super::due::{Waiters, register};
use crate::handle::Handle;
use crate::provider::Part;
use crate::{Endpoint, EndpointState, Error, Listener, Provider, Result, Status};

impl<P: Provider + ?Sized> Device<P> {
    /// Takes a listener's oldest request, or arranges for the task to be woken when there may be one.
    /// One task waits on a listener at a time: a task that is displaced is woken.
    ///
    /// # Errors
    ///
    /// `Cancelled` once the device is closed.
    pub fn poll_request(
        &mut self,
        listener: Listener,
        context: &mut Context<'_>,
    ) -> Poll<Result<Endpoint>> {
        if let Some(request) = self.next_request(listener)? {
            return Poll::Ready(Ok(request));
        }
        self.ensure_waitable()?;
        let waiters = &mut self.calls.waiters;
        waiters.is_used = true;
        Part::Waiters.note_use();
        let place = waiters.listeners.get_mut(listener.index());
        let displaced = place.and_then(|place| register(place, context.waker()));
        self.displace(displaced);
        Poll::Pending
    }

    /// Is ready once an endpoint is connected, and otherwise arranges for the task to be woken. One
    /// task waits on an endpoint at a time: a task that is displaced is woken.
    ///
    /// # Errors
    ///
    /// The one that the endpoint failed with, `ConnectionAborted` if its connection has already
    /// ended, and `Cancelled` once the device is closed.
    pub fn poll_connected(
        &mut self,
        endpoint: Endpoint,
        context: &mut Context<'_>,
    ) -> Poll<Result<()>> {
        self.poll_endpoint(endpoint, context, |state| match state {
            EndpointState::Connected => Some(Ok(())),
            EndpointState::Disconnecting | EndpointState::Disconnected => {
                Some(Err(Error::new(Status::ConnectionAborted, "the connection has ended")))
            }
            _ => None,
        })
    }

    /// Is ready once either side has ended an endpoint's connection. It waits as
    /// [`poll_connected`](Self::poll_connected) does.
    ///
    /// # Errors
    ///
    /// The one that the endpoint failed with, and `Cancelled` once the device is closed.
    pub fn poll_disconnected(
        &mut self,
        endpoint: Endpoint,
        context: &mut Context<'_>,
    ) -> Poll<Result<()>> {
        self.poll_endpoint(endpoint, context, |state| {
            (state == EndpointState::Disconnected).then_some(Ok(()))
        })
    }

    fn poll_endpoint(
        &mut self,
        endpoint: Endpoint,
        context: &mut Context<'_>,
        outcome: fn(EndpointState) -> Option<Result<()>>,
    ) -> Poll<Result<()>> {
        let state = self.endpoint(endpoint)?.state();
        self.ensure_waitable()?;
        match (state, outcome(state)) {
            (EndpointState::Failed(error), _) => return Poll::Ready(Err(error)),
            (_, Some(outcome)) => return Poll::Ready(outcome),
            _ => {}
        }
        let waiters = &mut self.calls.waiters;
        waiters.is_used = true;
        Part::Waiters.note_use();
        let displaced =
            waiters.endpoints.get_mut(endpoint.index()).and_then(|(place, of, seen)| {
                (*of, *seen) = (endpoint, state);
                register(place, context.waker())
            });
        self.displace(displaced);
        Poll::Pending
    }

    /// The next task to wake after the connection manager has had news.
    #[inline]
    pub(super) fn next_waiter(&mut self) -> Option<Waker> {
        if core::mem::take(&mut self.cm.has_news) && self.calls.waiters.is_used {
            self.calls.waiters.search = Some(0);
        }
        let from = self.calls.waiters.search.take().filter(|_| Part::Waiters.is_used())?;
        self.search_waiters(from)
    }

    /// Listeners are few, so any news wakes them all.
    #[cold]
    fn search_waiters(&mut self, from: usize) -> Option<Waker> {
        let Waiters { listeners, endpoints, search, .. } = &mut self.calls.waiters;
        let skipped = from.saturating_sub(listeners.len());
        let of_endpoints = endpoints.iter_mut().skip(skipped).map(|(place, endpoint, seen)| {
            place.take_if(|_| {
                let is_open = self.clients.find(endpoint.owner()).is_some_and(|its| !its.is_closed);
                !is_open || self.cm.info(*endpoint).map(|info| info.state()) != Ok(*seen)
            })
        });
        let due = listeners.iter_mut().skip(from).map(Option::take).chain(of_endpoints);
        let (passed, waker) = due.enumerate().find_map(|(passed, due)| Some((passed, due?)))?;
        *search = Some(from.saturating_add(passed));
        Some(waker)
    }
}
