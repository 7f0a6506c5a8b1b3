//! Requests that send nothing. Each runs when it is the oldest, so that it is never run twice and
//! those before it have finished.

use bareverbs::Status;
use bareverbs::raw::Operation;

use super::state::{Requester, Work};
use crate::transport::context::{Env, Fault, Terms, Turn};

impl Work {
    #[inline]
    pub(super) const fn is_local(&self) -> bool {
        matches!(self.operation, Operation::Bind(_) | Operation::Invalidate(_))
    }
}

impl Requester {
    #[inline]
    pub(in crate::transport) fn starts_with_local(&self) -> bool {
        self.queue.work(0).is_some_and(Work::is_local)
    }

    #[cold]
    pub(in crate::transport) fn run_local(
        &mut self,
        terms: &Terms,
        env: &mut Env,
    ) -> Result<Turn, Fault> {
        let outcome = match self.queue.work(0).map(|work| work.operation) {
            Some(Operation::Bind(binding)) => {
                env.memory.bind(terms.pd, terms.handle, binding).ok_or(Status::WindowBindError)
            }
            Some(Operation::Invalidate(key)) => {
                env.memory.invalidate(terms.pd, None, key).ok_or(Status::InvalidationError)
            }
            _ => return Ok(Turn::Idle),
        };
        outcome.map_err(|status| self.fail(terms, &mut env.cqs, status))?;
        self.finish(terms, &mut env.cqs);
        Ok(Turn::Sent)
    }
}
