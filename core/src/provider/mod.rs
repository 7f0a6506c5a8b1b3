//! What a driver implements, and the tools to build one with. Programs need none of it but the name
//! [`Provider`].
//!
//! A [`Device`](crate::Device) checks handles, counts children, applies the QP transition table and
//! validates attributes and requests before it calls its provider. It also chooses each object's
//! handle, whose `index` is below the limit in [`Provider::query_device`], so a provider keeps its
//! objects in plain arrays.

mod connector;
mod data_path;
mod gate;
mod lane_path;
mod mad_service;
mod tenancy;
mod verbs;

pub use connector::{ConnectionRequest, Connector, Progress};
pub use data_path::DataPath;
pub use gate::Gate;
pub use lane_path::{LaneBox, LanePath};
pub use mad_service::MadService;
pub use tenancy::Tenancy;
pub(crate) use verbs::random_id;
pub use verbs::{Object, Provider, ProviderData, View};

pub use crate::buffer::racy::{read_shared, write_shared};
pub use crate::event::Notice;
pub use crate::mapping::{Location, Physical};
pub use crate::part::Part;
pub use crate::storage::{Block, Ring, Timers};
