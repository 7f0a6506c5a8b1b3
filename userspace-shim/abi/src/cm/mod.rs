//! librdmacm, over the adapter's listeners and endpoints.

mod addresses;
mod connect;
mod endpoints;
mod events;
mod groups;
mod id;
mod queues;
mod resolve;
