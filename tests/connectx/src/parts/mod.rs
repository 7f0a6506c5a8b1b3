//! The records and rings that a card is made of. What it does with them is in `card`.

pub(crate) mod addresses;
pub(crate) mod command_queue;
pub(crate) mod cq;
pub(crate) mod eq;
pub(crate) mod ethernet;
pub(crate) mod firmware;
pub(crate) mod limits;
pub(crate) mod objects;
pub(crate) mod offloads;
pub(crate) mod pages;
pub(crate) mod physical_port;
pub(crate) mod qp;
pub(crate) mod receives;
pub(crate) mod refusal;
pub(crate) mod ring;
pub(crate) mod sends;
pub(crate) mod steering;
pub(crate) mod wqe;
