//! One open of a shared device.

use core::fmt;
use core::ops::Deref;

use super::{Lock, Shared};
use crate::device::Ticket;
use crate::{Device, Provider, Result};

/// A pointer to a [`Shared`] device, such as `&'static Shared<P>` or `Arc<Shared<P>>`.
pub trait SharedRef: Deref<Target = Shared<Self::Provider, Self::Lock>> {
    /// The device's provider.
    type Provider: Provider + ?Sized;
    /// The device's lock.
    type Lock: Lock;
}

impl<D: Deref<Target = Shared<P, L>>, P: Provider + ?Sized, L: Lock> SharedRef for D {
    type Provider = P;
    type Lock = L;
}

/// One open of a [`Shared`] device, with its own objects, events, handlers and context word.
///
/// Another client's handles give `InvalidHandle`. Limits, addresses and ports are common to all, and
/// a poll by any client makes progress for all. Dropping a client [closes](Device::close) it and
/// destroys its objects; that takes the lock, so do not drop one inside [`with`](Self::with).
pub struct Client<D: SharedRef> {
    device: D,
    ticket: Ticket,
}

impl<D: SharedRef> Client<D> {
    /// Opens `device`.
    ///
    /// # Errors
    ///
    /// `InsufficientResources` if it has as many [`clients`](crate::Capacity::clients) as it can,
    /// and `DeviceRemoved` if it is gone.
    pub fn open(device: D) -> Result<Self> {
        let ticket = device.with(Device::add_client)?;
        Ok(Self { device, ticket })
    }

    /// Lends the device to `verbs` under its lock, as this client sees it.
    pub fn with<R>(&self, verbs: impl FnOnce(&mut Device<D::Provider>) -> R) -> R {
        self.device.with_client(Some(self.ticket), verbs)
    }
}

impl<D: SharedRef> Drop for Client<D> {
    fn drop(&mut self) {
        self.with(Device::remove_client);
    }
}

impl<D: SharedRef> fmt::Debug for Client<D> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Client").finish_non_exhaustive()
    }
}
