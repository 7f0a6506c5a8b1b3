//! The reliable connected transport. A QP is a requester and a responder that share its terms.

mod answers;
mod context;
mod qp;
mod requester;
mod responder;
mod work_queue;

pub(crate) use context::{Env, Turn};
pub(crate) use qp::{RcQp, Role};
