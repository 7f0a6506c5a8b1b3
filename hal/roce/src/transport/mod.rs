//! The transports. A QP of any type is a requester and a responder that share its terms.

mod answers;
mod congestion;
mod context;
mod migration;
mod modify;
mod pace;
mod qp;
mod rate;
mod receives;
mod requester;
mod responder;
mod traffic;
mod unreliable;
mod work_queue;

pub(crate) use context::{Env, Role, Turn};
pub(crate) use qp::QueuePair;
pub(crate) use receives::Srqs;
