//! libibverbs.

pub(crate) mod address;
mod builder;
pub(crate) mod context;
pub(crate) mod cq;
mod device_memory;
pub(crate) mod domain;
pub(crate) mod events;
mod extended_cq;
mod leftovers;
mod memory;
pub(crate) mod names;
mod post;
pub(crate) mod qp;
pub(crate) mod qp_attr;
mod query;
pub(crate) mod srq;
mod tables;
mod window;

pub(crate) use tables::{Resource, Tables};
