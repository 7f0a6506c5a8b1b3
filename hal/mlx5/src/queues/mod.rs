//! The rings that the driver shares with the card, and the data path over them.

mod address;
mod context;
mod cq;
mod cqe;
mod key;
mod path;
mod recv;
mod rings;
mod send;
mod service;
mod shape;
mod srq;
mod table;
mod wqe;

pub(crate) use address::Vector;
pub(crate) use context::QpContext;
pub(crate) use cq::{Alarm, CqRing};
pub(crate) use cqe::Cqe;
pub(crate) use key::{KeyTerms, create_key};
pub(crate) use path::Path;
pub(crate) use recv::RecvQueue;
pub(crate) use rings::{Address, QpRings, Rings};
pub(crate) use send::SendQueue;
pub(crate) use service::Service;
pub(crate) use shape::Shape;
pub(crate) use srq::SrqRing;
pub(crate) use table::{Directory, Table};
pub(crate) use wqe::{BLOCK, Code, Control, EthernetHeader, UNIT, Unit};
