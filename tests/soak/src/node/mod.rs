//! A software adapter, with the objects that all of its sessions share.

mod audit;
mod life;
mod room;
mod shelf;
mod stocking;
mod table;

pub(crate) use life::{MAX_DEPTH, MAX_INLINE, MAX_READS, Node, PORT};
pub(crate) use shelf::SHELF_ROOM;
pub(crate) use table::Table;
