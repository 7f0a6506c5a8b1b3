//! Agents for management datagrams: their transactions and RMPP, and the device's own agent.

mod agent;
mod inbox;
pub(crate) mod local;
mod outbox;
mod post;
mod rmpp;
mod store;
mod table;

pub(crate) use agent::AgentRecord;
pub(crate) use table::Agents;
