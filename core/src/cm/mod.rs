//! The connection manager: InfiniBand's CM protocol over QP 1, addressed by IP as Linux's rdma_cm
//! does it. A provider with a [`Connector`](crate::provider::Connector) of its own takes over the
//! messages, and shares the rest.

mod active;
mod closing;
mod connection;
mod datagrams;
mod delegated;
mod manager;
mod message;
mod passive;
mod room;
mod run;
mod tenants;

pub(crate) use manager::{Context, Manager};
