//! Tests and benchmarks that span several bareverbs crates.

// `inventory` names operating systems that not every compiler knows.
#![allow(unexpected_cfgs)]

pub mod conformance;
