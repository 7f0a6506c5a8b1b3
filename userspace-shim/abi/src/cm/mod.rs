//! librdmacm, over the adapter's listeners and endpoints.

mod addresses;
mod connect;
mod endpoints;
mod events;
mod groups;
mod id;
mod news;
mod queues;
mod resolve;

pub(crate) use id::{Tables, disconnect_all, release_qp};
