//! Queue pairs: their contexts and rings, in front of the software adapter's transport.

mod context;
mod outcome;
mod requester;
mod responder;
mod transitions;

pub(super) use transitions::Transition;
