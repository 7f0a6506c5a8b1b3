//! Reviewing the MAC addresses that unreliable packets go to.
//!
//! An RC QP asks for its neighbour again when that falls silent. Nothing answers a UC QP or an address
//! handle, so those that are in use ask from time to time. They go on sending meanwhile.

use core::time::Duration;

use bareverbs::provider::Part;

use super::state::Engine;
use crate::transport::QueuePair;

/// Longer than the interface trusts an answer, so that each review asks.
const INTERVAL: Duration = Duration::from_secs(6);

impl Engine {
    /// Runs a review that is due, or goes on with one whose answers may have come: a full table would
    /// not keep those until their routes are next used. Says whether it did, and so needs another poll.
    #[inline]
    pub(super) fn review_routes(&mut self, epoch: u32) -> bool {
        let begins = self.env.has_sent_unreliably && self.review.next <= self.env.now;
        let has_news = self.review.waiting_since.is_some_and(|then| then != epoch);
        let is_due = (begins || has_news) && Part::OtherQps.is_used();
        if is_due {
            self.review_each(begins, epoch);
        }
        is_due
    }

    #[cold]
    fn review_each(&mut self, begins: bool, epoch: u32) {
        let Self { env, qps, ports, review, .. } = self;
        if begins {
            (env.has_sent_unreliably, review.next) = (false, env.now.after(INTERVAL));
        }
        let of_handles = env.routes.iter_mut().flatten().map(|(_, route)| route);
        let mut is_waiting = false;
        for route in of_handles.chain(qps.iter_mut().filter_map(QueuePair::unreliable_route)) {
            is_waiting |= route.review(ports, begins);
        }
        review.waiting_since = is_waiting.then_some(epoch);
    }
}
