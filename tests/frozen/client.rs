//! What users may have written against the first release. **Nothing in this folder is ever edited**,
//! and `cargo xtask api` checks that. If it no longer builds or passes, undo the change that broke it.

#![allow(warnings, clippy::all, reason = "a new lint or a deprecation breaks nobody")]

mod board;
mod codes;
#[cfg(target_os = "linux")]
mod host;
mod layouts;
mod lifetimes;
mod provider;
mod threads;
mod verbs;
