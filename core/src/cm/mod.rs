//! The connection manager: InfiniBand's CM protocol over QP 1, addressed by IP as Linux's rdma_cm
//! does it. A provider with a [`Connector`] of its own takes over the messages, and shares the rest.

mod active;
mod closing;
mod connection;
mod connector;
mod datagrams;
mod delegated;
mod endpoint;
mod manager;
mod message;
mod params;
mod passive;
mod room;
mod run;
mod tenants;

pub use connector::{ConnectionRequest, Connector, Progress};
pub use endpoint::{
    CmCounters, DatagramPeer, EndpointInfo, EndpointKind, EndpointState, RejectReason,
};
pub(crate) use manager::{Context, Manager};
pub use params::ConnectParams;
