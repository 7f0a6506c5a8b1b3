//! Tests and benchmarks that span several bareverbs crates.
