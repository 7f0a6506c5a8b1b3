//! The transport's completions, until the card makes CQEs of them.

use bareverbs::{Cq, WorkCompletion};

#[derive(Default)]
pub(crate) struct Cqs(pub(crate) Vec<WorkCompletion>);

impl Cqs {
    pub(crate) fn push(&mut self, _: Cq, completion: WorkCompletion) {
        self.0.push(completion);
    }

    /// The card reads for itself whether the packet was solicited.
    pub(crate) fn push_received(&mut self, cq: Cq, completion: WorkCompletion, _: bool) {
        self.push(cq, completion);
    }

    /// The card fails the QPs of a CQ that overruns.
    pub(crate) fn has_overflowed(&self, _: Cq) -> bool {
        false
    }
}
