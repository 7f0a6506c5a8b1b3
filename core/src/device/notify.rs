//! Hearing of completions instead of polling for them.

use core::task::{Context, Poll};

use super::Device;
use super::due::register;
use crate::error::ensure;
use crate::{Arm, Capabilities, Completion, CompletionHandler, Cq, Provider, Result, Status};

/// What [`Device::poll_and_rearm`] found.
#[derive(Debug)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[must_use = "this may hold a completion"]
pub enum Polled<T = Completion> {
    /// A completion, and more wait. The CQ was not armed: poll again.
    More(T),
    /// The last completion. The CQ is armed.
    Last(T),
    /// No completion. The CQ is armed.
    Empty,
    /// A completion. The CQ is armed, but some came meanwhile that may not notify: poll again.
    Again(T),
}

impl<P: Provider + ?Sized> Device<P> {
    /// Takes the oldest completion, and [arms](Self::arm_cq) the CQ if that leaves it empty. Call it
    /// until it gives `Last` or `Empty`, and no completion can then go unnoticed.
    ///
    /// # Errors
    ///
    /// Those of [`poll_cq`](Self::poll_cq) and [`arm_cq`](Self::arm_cq). No completion is taken.
    pub fn poll_and_rearm(&mut self, cq: Cq, arm: Arm) -> Result<Polled> {
        self.take_and_rearm(cq, arm, |device| device.poll_cq(cq))
    }

    pub(super) fn take_and_rearm<T>(
        &mut self,
        cq: Cq,
        arm: Arm,
        take: impl FnOnce(&mut Self) -> Result<Option<T>>,
    ) -> Result<Polled<T>> {
        self.own(cq)?;
        let before = self.queues.peek(&mut self.provider, cq, 2)?;
        if before > 1 {
            return Ok(take(self)?.map_or(Polled::Empty, Polled::More));
        }
        self.arm_cq(cq, arm)?;
        let is_last = before == 1 && self.queues.peek(&mut self.provider, cq, 2)? == 1;
        Ok(take(self)?.map_or(Polled::Empty, if is_last { Polled::Last } else { Polled::Again }))
    }

    /// Has the CQ's handler, or else the client's, called once when the CQ gets what `arm` names.
    /// Poll once more after arming, since completions that are already there do not count. A call
    /// may come with nothing new to take.
    ///
    /// # Errors
    ///
    /// `InvalidParameter` for a count of 0, and `NotSupported` for a count on a device that has none.
    pub fn arm_cq(&mut self, cq: Cq, arm: Arm) -> Result<()> {
        self.cq(cq)?.ensure_attached()?;
        self.ensure_open()?;
        if let Arm::After(count) = arm {
            ensure(count > 0, Status::InvalidParameter, "count")?;
            self.require(Capabilities::NOTIFY_AFTER_N, "arming for a count")?;
        }
        self.provider.arm_cq(cq, arm)?;
        self.cq_mut(cq).map(|record| record.is_armed = true)
    }

    /// Takes the oldest completion, or arranges for the task to be woken when there is one. One
    /// task waits on a CQ at a time: a task that is displaced is woken.
    ///
    /// # Errors
    ///
    /// `Cancelled` once the device is closed and the CQ is empty, and those of
    /// [`poll_cq`](Self::poll_cq).
    pub fn poll_completion(
        &mut self,
        cq: Cq,
        context: &mut Context<'_>,
    ) -> Poll<Result<Completion>> {
        if let Some(completion) = self.poll_cq(cq)? {
            return Poll::Ready(Ok(completion));
        }
        self.ensure_waitable()?;
        self.provider.arm_cq(cq, Arm::Next)?;
        if let Some(completion) = self.poll_cq(cq)? {
            return Poll::Ready(Ok(completion));
        }
        let displaced = register(&mut self.cq_mut(cq)?.waiter, context.waker());
        self.displace(displaced);
        Poll::Pending
    }

    /// The handler for this client's CQs that have none of their own.
    pub fn completion_handler(&self) -> Option<CompletionHandler> {
        self.clients.current().on_completion
    }

    /// Sets [`completion_handler`](Self::completion_handler).
    pub fn set_completion_handler(&mut self, handler: Option<CompletionHandler>) {
        self.clients.current_mut().on_completion = handler;
    }

    /// A CQ's own handler.
    pub fn cq_handler(&self, cq: Cq) -> Result<Option<CompletionHandler>> {
        self.cq(cq).map(|record| record.handler)
    }

    /// Sets [`cq_handler`](Self::cq_handler).
    pub fn set_cq_handler(&mut self, cq: Cq, handler: Option<CompletionHandler>) -> Result<()> {
        self.cq_mut(cq).map(|record| record.handler = handler)
    }

    /// A word of the caller's for a CQ. It is 0 until it is set.
    pub fn cq_context(&self, cq: Cq) -> Result<u64> {
        self.cq(cq).map(|record| record.context)
    }

    /// Sets [`cq_context`](Self::cq_context).
    pub fn set_cq_context(&mut self, cq: Cq, context: u64) -> Result<()> {
        self.cq_mut(cq).map(|record| record.context = context)
    }

    pub(super) fn ensure_waitable(&self) -> Result<()> {
        ensure(!self.clients.current().is_closed, Status::Cancelled, "the device is closed")
    }
}
