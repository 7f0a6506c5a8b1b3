//! Futures, for any executor.

use core::future::poll_fn;

use super::{Client, Lock, Shared, SharedRef};
use crate::mad::Received;
use crate::{Agent, Completion, Cq, Device, Endpoint, Event, Listener, Provider, Result};

/// A device that several tasks use: a [`Shared`] one or a [`Client`]. This gives it futures.
///
/// A future has the device only while it is polled, and takes nothing from its queue until it is
/// ready, so dropping one loses nothing. None of them polls the device: one task must
/// [do that](Device::poll), and [be woken](Device::wake_when_sooner) when the others leave it work.
pub trait SharedDevice {
    /// The device's provider.
    type Provider: Provider + ?Sized;

    /// Lends the device to `verbs`.
    fn with<R>(&self, verbs: impl FnOnce(&mut Device<Self::Provider>) -> R) -> R;

    /// The next completion of a CQ, as [`Device::poll_completion`] gives it.
    fn completion(&self, cq: Cq) -> impl Future<Output = Result<Completion>> {
        poll_fn(move |context| self.with(|device| device.poll_completion(cq, context)))
    }

    /// The next event, as [`Device::poll_event`] gives it.
    fn event(&self) -> impl Future<Output = Result<Event>> {
        poll_fn(move |context| self.with(|device| device.poll_event(context)))
    }

    /// An agent's next message, as [`Device::poll_mad`] gives it.
    fn mad(&self, agent: Agent, into: &mut [u8]) -> impl Future<Output = Result<Received>> {
        poll_fn(move |context| self.with(|device| device.poll_mad(agent, into, context)))
    }

    /// A listener's next request, as [`Device::poll_request`] gives it.
    fn request(&self, listener: Listener) -> impl Future<Output = Result<Endpoint>> {
        poll_fn(move |context| self.with(|device| device.poll_request(listener, context)))
    }

    /// Waits for an endpoint to connect, as [`Device::poll_connected`] does.
    fn connected(&self, endpoint: Endpoint) -> impl Future<Output = Result<()>> {
        poll_fn(move |context| self.with(|device| device.poll_connected(endpoint, context)))
    }

    /// Waits for an endpoint's connection to end, as [`Device::poll_disconnected`] does.
    fn disconnected(&self, endpoint: Endpoint) -> impl Future<Output = Result<()>> {
        poll_fn(move |context| self.with(|device| device.poll_disconnected(endpoint, context)))
    }
}

impl<P: Provider + ?Sized, L: Lock> SharedDevice for Shared<P, L> {
    type Provider = P;

    fn with<R>(&self, verbs: impl FnOnce(&mut Device<P>) -> R) -> R {
        Self::with(self, verbs)
    }
}

impl<D: SharedRef> SharedDevice for Client<D> {
    type Provider = D::Provider;

    fn with<R>(&self, verbs: impl FnOnce(&mut Device<D::Provider>) -> R) -> R {
        Self::with(self, verbs)
    }
}
