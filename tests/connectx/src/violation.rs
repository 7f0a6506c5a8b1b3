//! What a driver did that a card would not stand for.

use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

/// A driver that repeats a mistake for every packet must not fill the memory.
const MAX_KEPT: usize = 1000;

/// The kind of a [`Violation`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Rule {
    /// An access to a register that is not there, or not then.
    Register,
    /// A bad command entry, or chain of mailboxes.
    Mailbox,
    /// A command that the model does not have, or one with a bad length or field.
    Command,
    /// A step of bring-up, or a change of a queue's state, out of turn.
    Order,
    /// Firmware pages that are wrong, changed or left behind.
    Pages,
    /// The number of an object that does not exist.
    Reference,
    /// Destroying an object, or taking back memory, that is in use.
    InUse,
    /// A doorbell that does not fit its queue.
    Doorbell,
    /// A malformed WQE.
    Wqe,
    /// A WQE whose key does not allow its access. A program can cause this through a sound driver.
    Key,
    /// A CQ or EQ with no room. A program can overrun a CQ through a sound driver.
    Overrun,
    /// An access to memory that is not mapped for it.
    Dma,
}

/// One mistake of a driver's.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Violation {
    /// Its kind.
    pub rule: Rule,
    /// What happened.
    pub what: String,
}

impl fmt::Display for Violation {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{:?}: {}", self.rule, self.what)
    }
}

/// Where all parts of a card note violations.
#[derive(Clone, Default)]
pub(crate) struct Report(Arc<Mutex<Vec<Violation>>>);

impl Report {
    pub(crate) fn note(&self, rule: Rule, what: impl Into<String>) {
        let mut all = self.all();
        if all.len() < MAX_KEPT {
            all.push(Violation { rule, what: what.into() });
        }
    }

    pub(crate) fn all(&self) -> MutexGuard<'_, Vec<Violation>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
