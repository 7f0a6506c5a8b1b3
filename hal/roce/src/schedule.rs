//! Which QPs have work, so that no poll looks at one that has none.

use bareverbs::provider::Timers;
use bareverbs::{Arena, Instant, Result};

use crate::transport::Role;
use crate::turns::Turns;

pub(crate) struct Schedule {
    /// QPs that owe their peer an answer.
    pub(crate) responders: Turns,
    /// QPs that may have requests to send.
    pub(crate) requesters: Turns,
    /// QPs with something to send and no carrier, or no MAC address to send it to.
    pub(crate) parked: Turns,
    pub(crate) timers: Timers,
}

impl Schedule {
    pub(crate) const fn bytes(qps: u32) -> usize {
        Turns::bytes(qps).saturating_mul(3).saturating_add(Timers::bytes(qps))
    }

    pub(crate) fn new(arena: Arena, qps: u32) -> Result<Self> {
        Ok(Self {
            responders: Turns::new(arena, qps)?,
            requesters: Turns::new(arena, qps)?,
            parked: Turns::new(arena, qps)?,
            timers: Timers::new(arena, qps)?,
        })
    }

    #[inline]
    pub(crate) const fn turns(&mut self, role: Role) -> &mut Turns {
        match role {
            Role::Requester => &mut self.requesters,
            Role::Responder => &mut self.responders,
        }
    }

    /// Makes sure that a QP is looked at by `deadline`. Every acknowledgement puts a deadline off,
    /// so the timer is left to fire early rather than moved each time.
    #[inline]
    pub(crate) fn watch(&mut self, slot: usize, deadline: Option<Instant>) {
        match (self.timers.get(slot), deadline) {
            (None, None) => {}
            (Some(set), Some(deadline)) if set <= deadline => {}
            _ => self.timers.set(slot, deadline),
        }
    }

    pub(crate) fn unpark_all(&mut self) {
        while let Some(slot) = self.parked.pop() {
            self.responders.push(slot);
            self.requesters.push(slot);
        }
    }
}
