//! Programs that run on any [bareverbs] provider, with no `unsafe` and no heap.

#![no_std]
#![forbid(unsafe_code)]

pub mod echo;
pub mod kv;
pub mod lanes;
pub mod loopback;
pub mod pingpong;
pub mod rping;
