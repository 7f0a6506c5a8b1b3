//! What the software adapter's transport runs on here. Each module has the names that the transport
//! takes from its namesake in the adapter.

pub(crate) mod cq;
pub(crate) mod handles;
pub(crate) mod memory;
pub(crate) mod port;
