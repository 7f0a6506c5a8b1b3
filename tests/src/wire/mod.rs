//! What the tests of the software adapter share with each other, and with the fuzz targets.

#![allow(missing_docs, reason = "most of these helpers are shorter than a description of them")]

pub mod packet;
pub mod support;
