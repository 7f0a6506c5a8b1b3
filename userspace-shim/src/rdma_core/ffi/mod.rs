//! The C interface of libibverbs, librdmacm and libibumad, under the names that their headers use.
//!
//! Nothing here knows of the provider. A C enum is an integer, since a library may be newer than
//! these declarations. The test in `headers` holds every type and constant against the installed
//! headers.

#![allow(non_camel_case_types)]

mod cm;
mod declare;
mod extended;
#[cfg(test)]
mod headers;
mod library;
mod umad;
mod verbs;

pub(crate) use cm::*;
pub(crate) use extended::*;
pub(crate) use umad::*;
pub(crate) use verbs::*;
