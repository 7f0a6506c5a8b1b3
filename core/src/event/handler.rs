//! Telling a program that something waits for it: by a handler, or by waking its task.

use core::task::Waker;

use crate::Cq;

/// When an armed CQ notifies. Completions that are already there do not count.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum Arm {
    /// At the next completion.
    Next,
    /// At the next receive of a solicited message, or the next failure.
    Solicited,
    /// After this many completions, or at the next failure. A [`Batch`](crate::Batch) may count as
    /// one. It needs [`NOTIFY_AFTER_N`](crate::Capabilities::NOTIFY_AFTER_N).
    After(u32),
}

/// A function that hears when an armed CQ notifies, and the word that it is called with.
///
/// It is given no device, and runs outside the lock of a [`Shared`](crate::Shared) one.
#[derive(Clone, Copy, Debug)]
pub struct CompletionHandler {
    function: fn(u64, Cq),
    context: u64,
}

/// A function that hears when there are events to read, and the word that it is called with.
///
/// It is given no device, and runs outside the lock of a [`Shared`](crate::Shared) one.
#[derive(Clone, Copy, Debug)]
pub struct EventHandler {
    function: fn(u64),
    context: u64,
}

macro_rules! handler {
    ($name:ident, $function:ty) => {
        impl $name {
            /// A handler that calls `function` with `context`.
            pub const fn new(function: $function, context: u64) -> Self {
                Self { function, context }
            }

            /// The function.
            pub const fn function(&self) -> $function {
                self.function
            }

            /// The word that it is called with.
            pub const fn context(&self) -> u64 {
                self.context
            }
        }

        #[cfg(feature = "defmt")]
        impl defmt::Format for $name {
            fn format(&self, out: defmt::Formatter<'_>) {
                defmt::write!(out, "{=str}({:#x})", stringify!($name), self.context);
            }
        }
    };
}

handler!(CompletionHandler, fn(u64, Cq));
handler!(EventHandler, fn(u64));

/// A call into the program, held back until the device is no longer borrowed.
pub(crate) enum Call {
    Wake(Waker),
    Completion(CompletionHandler, Cq),
    Event(EventHandler),
}

impl Call {
    pub(crate) fn make(self) {
        match self {
            Self::Wake(waker) => waker.wake(),
            Self::Completion(handler, cq) => (handler.function)(handler.context, cq),
            Self::Event(handler) => (handler.function)(handler.context),
        }
    }
}
