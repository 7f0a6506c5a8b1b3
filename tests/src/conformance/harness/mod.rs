//! What runs the cases, and what they are written with.

mod case;
mod checks;
mod clock;
mod connect;
mod datagrams;
mod end;
pub(crate) mod heap;
pub(super) mod raw;
mod runner;
mod wait;

pub use case::{Case, Outcome, Stop, cases, needs};
pub(super) use case::{both_need, define_cases, needs_atomics};
pub(super) use checks::{BLANK, assert_bytes, blank, contents, pattern, refused};
pub use clock::Clock;
pub(super) use connect::{Terms, connect, connect_with, new_pair, reset, switch_to_uc};
pub(super) use datagrams::{PREFIX, QKEY, datagram_ends};
pub use end::End;
pub(super) use end::SIZES;
pub(super) use heap::without_allocating;
pub use runner::{Backend, Counts, Verdict, run};
pub use wait::until;
pub(super) use wait::{Finished, in_real_time, linger};
