//! Memory windows.
//!
//! Linux cannot be asked what a window is bound to, so `book` follows each bind and invalidation to
//! its completion. `verbs` has the calls into libibverbs.

mod book;
mod verbs;

pub(super) use book::Book;
