//! Core's side of CQs and QPs: their state, and its own record of every posted request.
//!
//! Posting and polling need only one CQ, its QPs and a [`DataPath`](crate::provider::DataPath).
//! They read no other table of the device, but for the SRQs and address handles that requests name.

mod attachments;
mod check;
mod completion;
mod control;
mod gate;
mod lanes;
mod ledger;
mod poll;
mod post;
mod record;
mod request;
mod reservations;
mod srq;
mod state;
mod tether;

pub(crate) use attachments::Attachment;
pub(crate) use check::check_list;
pub use completion::Completion;
pub use post::Batch;
pub(crate) use post::Poster;
pub(crate) use record::{AhRecord, CqRecord, LastWqe, QpRecord};
pub use request::Request;
pub(crate) use srq::SrqRecord;
pub use srq::Unreceived;
pub(crate) use state::{Parts, Queues};
pub(crate) use tether::Far;
