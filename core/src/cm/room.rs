//! Who gives way when the endpoint table or a backlog is full.

use super::Manager;
use super::connection::{Connection, Holder, Peer};
use crate::Listener;
use crate::counter::count;

impl Manager {
    /// Frees a slot if there is none: that of an endpoint which nobody holds, or else that of a waiting
    /// request. `asker` is the peer that the slot is for, unless it is for the program.
    pub(super) fn make_room(&mut self, asker: Option<Peer>) {
        if !self.endpoints.is_full() {
            return;
        }
        let is_spare = |it: &Connection| it.holder == Holder::Nobody;
        let busiest = self.busiest(&is_spare);
        let spare = self.endpoints.iter().filter(|(_, it)| is_spare(it));
        let least_needed = spare.min_by_key(|(endpoint, it)| {
            let due = self.timers.get(endpoint.index());
            (it.unsent, it.awaits_answer(), Some(it.peer()) != busiest, due)
        });
        match least_needed {
            Some((endpoint, _)) => self.remove(endpoint),
            None => self.shed_request(None, asker),
        }
    }

    /// Drops the newest request of the peer that has most in a backlog, or in all of them, unless that
    /// would leave it fewer than `asker`. Its sender tries again, as if it had found no room.
    pub(super) fn shed_request(&mut self, listener: Option<Listener>, asker: Option<Peer>) {
        let arrival = |it: &Connection| match it.holder {
            Holder::Backlog(its, arrival) if listener.is_none_or(|ours| ours == its) => {
                Some(arrival)
            }
            _ => None,
        };
        let Some(busiest) = self.busiest(&|it| arrival(it).is_some()) else { return };
        let (mut lead, mut newest) = (0i32, None);
        for (endpoint, it) in self.endpoints.iter() {
            let (Some(arrival), peer) = (arrival(it), it.peer()) else { continue };
            if Some(peer) == asker {
                lead = lead.wrapping_sub(1);
            } else if peer == busiest {
                (lead, newest) = (lead.wrapping_add(1), newest.max(Some((arrival, endpoint))));
            }
        }
        if let Some((_, endpoint)) = newest.filter(|_| asker.is_none() || lead > 1) {
            self.hand_to(endpoint, Holder::Nobody);
            self.remove(endpoint);
            count(&mut self.counters.backlog_full);
        }
    }

    /// The peer that has more than half of these endpoints, or any of their peers if none has. This is
    /// Boyer and Moore's vote, which takes one pass and no memory.
    fn busiest(&self, is_among: &dyn Fn(&Connection) -> bool) -> Option<Peer> {
        let (mut leader, mut lead) = (None, 0u32);
        for (_, it) in self.endpoints.iter().filter(|(_, it)| is_among(it)) {
            let peer = Some(it.peer());
            if lead == 0 {
                leader = peer;
            }
            lead = if leader == peer { lead.wrapping_add(1) } else { lead.wrapping_sub(1) };
        }
        leader
    }
}
