//! Listeners and endpoints, over Linux's rdma_cm.
//!
//! librdmacm is told only a QP's number, so it never changes one: core does, with the attributes
//! that Linux has settled.

mod addresses;
mod attempt;
mod connector;
mod datagrams;
mod events;
mod id;
mod scope;
mod state;

pub(super) use state::Connections;
