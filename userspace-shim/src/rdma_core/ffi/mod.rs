//! The C interface of libibverbs, librdmacm and libibumad, under the names that their headers use.
//!
//! Nothing here knows of the provider. A C enum is an integer, since a library may be newer than
//! these declarations. The test in `headers` holds every type and constant against the installed
//! headers.
//!
//! This is public only for `bareverbs-abi`, which implements the same interface. It may change in any
//! release.

#![allow(non_camel_case_types)]

mod cm;
mod declare;
mod extended;
#[cfg(test)]
mod headers;
mod library;
mod served;
mod umad;
mod verbs;

pub use cm::*;
pub use extended::*;
pub use served::*;
pub use umad::*;
pub use verbs::*;
