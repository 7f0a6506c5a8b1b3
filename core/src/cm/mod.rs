//! The connection manager: InfiniBand's CM protocol over QP 1, addressed by IP as Linux's rdma_cm
//! does it.

mod active;
mod closing;
mod connection;
mod endpoint;
mod manager;
mod message;
mod params;
mod passive;
mod run;

pub use endpoint::{CmCounters, EndpointInfo, EndpointState, RejectReason};
pub(crate) use manager::{Context, Manager};
pub use params::ConnectParams;
