//! Queue pairs: their contexts and rings, in front of the software adapter's transport.

mod context;
mod requester;
mod responder;
mod state;
mod transitions;

pub(super) use state::Qp;
pub(super) use transitions::Transition;
