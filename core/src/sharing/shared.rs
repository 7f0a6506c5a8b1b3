//! A device behind a lock.

#![allow(unsafe_code)]

use core::cell::UnsafeCell;
use core::fmt;
use core::sync::atomic::{AtomicBool, Ordering};

use crate::device::Ticket;
use crate::event::Call;
use crate::{Device, Provider};

/// A lock for [`Shared`].
///
/// # Safety
///
/// While one closure runs under a lock, no other may: not on another core, not in an interrupt
/// handler, and not nested in the first. Each must see all that the ones before it did.
pub unsafe trait Lock {
    /// Runs `locked` while holding the lock.
    fn with<R>(&self, locked: impl FnOnce() -> R) -> R;
}

/// The default [`Lock`], which spins. Never take it in an interrupt handler.
#[derive(Debug, Default)]
pub struct SpinLock(spin::Mutex<()>);

// SAFETY: the mutex is held throughout, and a nested call spins rather than runs.
unsafe impl Lock for SpinLock {
    fn with<R>(&self, locked: impl FnOnce() -> R) -> R {
        let _held = self.0.lock();
        locked()
    }
}

#[cfg(feature = "std")]
// SAFETY: the mutex is held throughout, and a nested call blocks or panics rather than runs.
unsafe impl Lock for std::sync::Mutex<()> {
    fn with<R>(&self, locked: impl FnOnce() -> R) -> R {
        // Verbs do not panic, so a poisoned lock guards a device that is in order.
        let _held = self.lock().unwrap_or_else(std::sync::PoisonError::into_inner);
        locked()
    }
}

/// A [`Device`] behind a lock.
pub struct Shared<P: Provider + ?Sized, L = SpinLock> {
    lock: L,
    /// Someone is making the calls that are due, and will look for more. Used only under the lock.
    has_caller: AtomicBool,
    device: UnsafeCell<Device<P>>,
}

// SAFETY: the lock lets one thread at a time use the device, so it only has to be `Send`.
unsafe impl<P: Provider + Send + ?Sized, L: Lock + Sync> Sync for Shared<P, L> {}

impl<P: Provider> Shared<P> {
    /// Puts `device` behind a [`SpinLock`].
    pub const fn new(device: Device<P>) -> Self {
        Self::with_lock(device, SpinLock(spin::Mutex::new(())))
    }
}

impl<P: Provider, L: Lock> Shared<P, L> {
    /// Puts `device` behind `lock`.
    pub const fn with_lock(device: Device<P>, lock: L) -> Self {
        Self { lock, has_caller: AtomicBool::new(false), device: UnsafeCell::new(device) }
    }

    /// The device again.
    pub fn into_inner(self) -> Device<P> {
        let mut device = self.device.into_inner();
        // A closure that panicked has left these as they were under the lock.
        device.defer_calls(false);
        device.enter(None);
        device
    }
}

impl<P: Provider + ?Sized, L: Lock> Shared<P, L> {
    /// Lends the device to `verbs` under the lock. Handlers are called and tasks are woken after it
    /// has been released.
    ///
    /// One caller at a time does that, so handlers never nest or overlap: while one runs, `with`
    /// leaves its own calls to that handler's caller. If a handler panics, the rest are called as
    /// the panic unwinds, and so a second panic aborts.
    pub fn with<R>(&self, verbs: impl FnOnce(&mut Device<P>) -> R) -> R {
        self.with_client(None, verbs)
    }

    pub(crate) fn with_client<R>(
        &self,
        client: Option<Ticket>,
        verbs: impl FnOnce(&mut Device<P>) -> R,
    ) -> R {
        let (result, call) = self.locked(|device| {
            device.enter(client);
            device.defer_calls(true);
            let result = verbs(device);
            device.defer_calls(false);
            device.enter(None);
            let has_caller = self.has_caller.load(Ordering::Relaxed);
            (result, if has_caller { None } else { self.claim_call(device) })
        });
        if let Some(first) = call {
            let _rest = RemainingCalls(self);
            first.make();
        }
        result
    }

    /// Takes the next call. Whoever gets one is the caller until it asks again and gets none.
    fn claim_call(&self, device: &mut Device<P>) -> Option<Call> {
        let call = device.next_call();
        self.has_caller.store(call.is_some(), Ordering::Relaxed);
        call
    }

    fn locked<R>(&self, work: impl FnOnce(&mut Device<P>) -> R) -> R {
        // SAFETY: the lock makes this the only reference.
        self.lock.with(|| work(unsafe { &mut *self.device.get() }))
    }
}

/// Makes calls until none is due when it is dropped. Others have left theirs to it, and may be
/// asleep, so a handler's panic must not end that.
struct RemainingCalls<'a, P: Provider + ?Sized, L: Lock>(&'a Shared<P, L>);

impl<P: Provider + ?Sized, L: Lock> Drop for RemainingCalls<'_, P, L> {
    fn drop(&mut self) {
        let shared = self.0;
        while let Some(call) = shared.locked(|device| shared.claim_call(device)) {
            let on_panic = Self(shared);
            call.make();
            core::mem::forget(on_panic);
        }
    }
}

impl<P: Provider + ?Sized, L> fmt::Debug for Shared<P, L> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Shared").finish_non_exhaustive()
    }
}
