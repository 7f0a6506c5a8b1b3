//! The checks that `test` and `demo` are made of.

pub(crate) mod allocator;
mod capture;
pub(crate) mod cargo;
pub(crate) mod conformance;
pub(crate) mod interop;
mod rping;
