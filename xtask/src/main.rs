//! Set-up, QEMU runs, tests and benchmarks for bareverbs.

fn main() {}
