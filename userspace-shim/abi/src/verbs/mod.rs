//! libibverbs.

mod address;
mod batch;
mod builder;
pub(crate) mod channel;
pub(crate) mod context;
pub(crate) mod cq;
mod destroy;
mod device_memory;
pub(crate) mod domain;
mod events;
mod extended_cq;
mod memory;
pub(crate) mod names;
pub(crate) mod pair;
mod post;
pub(crate) mod qp;
mod query;
pub(crate) mod srq;
mod sysfs;
mod window;
