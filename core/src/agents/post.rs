//! An agent's way out to its peers.

use crate::mad::{Datagram, MadCounters};
use crate::{Instant, MadAddress, Result};

/// What an agent needs of the device while it runs.
pub(super) struct Post<'a> {
    pub(super) now: Instant,
    pub(super) counters: &'a mut MadCounters,
    pub(super) turns: &'a mut u64,
    pub(super) send: &'a mut dyn FnMut(&MadAddress, &Datagram) -> Result<()>,
}

impl Post<'_> {
    pub(super) fn send(&mut self, to: &MadAddress, mad: &Datagram) -> Result<()> {
        (self.send)(to, mad)
    }

    /// Sends a datagram that is not kept. If it is lost, the peer asks again.
    pub(super) fn tell(&mut self, to: &MadAddress, mad: &Datagram) {
        let _ = self.send(to, mad);
    }

    /// The place in line for something that an agent has to receive.
    pub(super) const fn next_turn(&mut self) -> u64 {
        *self.turns = self.turns.wrapping_add(1);
        *self.turns
    }
}

pub(super) fn is_same_peer(one: &MadAddress, other: &MadAddress) -> bool {
    let (one, other) = (one.path(), other.path());
    if one.is_global() && other.is_global() {
        one.grh().destination() == other.grh().destination()
    } else {
        one.destination_lid() == other.destination_lid()
    }
}
