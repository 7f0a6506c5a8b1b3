//! The conformance suite, which holds every provider to the same behaviour.
//!
//! Each case is written once, against two [`End`]s that a [`Backend`] opens afresh for it.
//! docs/conformance.md is the manual.

pub mod backends;
mod cases;
mod harness;
mod linux_bugs;

pub(crate) use harness::heap::uncounted;
pub use harness::{
    Backend, Case, Clock, Counts, End, Outcome, Stop, Verdict, cases, needs, run, until,
};
pub use linux_bugs::LinuxBug;
