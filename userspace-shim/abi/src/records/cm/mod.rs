//! librdmacm's identifiers, channels and events.

mod delivery;
mod event;
mod id;
pub(crate) mod news;
mod tables;

pub(crate) use event::Event;
pub(crate) use id::{ChannelPtr, Group, Id, IdPtr, Stage};
pub(crate) use tables::Tables;
