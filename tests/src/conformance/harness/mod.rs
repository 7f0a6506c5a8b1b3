//! What runs the cases, and what they are written with.

mod case;
mod checks;
mod connect;
mod end;
mod runner;
mod wait;

pub use case::{Case, Outcome, Stop, cases, needs};
pub(super) use case::{define_cases, needs_atomics};
pub(super) use checks::{BLANK, assert_bytes, blank, contents, pattern, refused};
pub(super) use connect::{Terms, connect, connect_with, reset};
pub use end::End;
pub(super) use end::SIZES;
pub use runner::{Backend, Counts, Verdict, run};
pub use wait::{Clock, until};
pub(super) use wait::{Finished, linger};
