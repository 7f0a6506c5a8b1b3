//! The MAC's multicast filter. Several groups can need one address, so each is counted.

use bareverbs::provider::Block;
use bareverbs::{Arena, Result};

use crate::MacAddr;

#[derive(Clone, Copy)]
struct Entry {
    mac: MacAddr,
    users: usize,
    /// Whether the link has been told to accept it.
    is_set: bool,
}

pub(crate) struct Filter(Block<Entry>);

impl Filter {
    pub(crate) const fn bytes(addresses: usize) -> usize {
        Arena::bytes_for::<Entry>(Self::len(addresses))
    }

    /// A filter of which at most `addresses` are in use at once.
    pub(crate) fn new(arena: Arena, addresses: usize) -> Result<Self> {
        let free = Entry { mac: MacAddr::BROADCAST, users: 0, is_set: false };
        arena.block(Self::len(addresses), |_| free).map(Self)
    }

    /// As many again may have been given up since the link was last told.
    const fn len(addresses: usize) -> usize {
        addresses.saturating_mul(2)
    }

    pub(crate) fn take(&mut self, mac: MacAddr) {
        let usable =
            self.0.iter_mut().filter(|old| old.mac == mac || old.users == 0 && !old.is_set);
        if let Some(entry) = usable.min_by_key(|old| old.mac != mac) {
            (entry.mac, entry.users) = (mac, entry.users.saturating_add(1));
        }
    }

    pub(crate) fn release(&mut self, mac: MacAddr) {
        if let Some(entry) = self.0.iter_mut().find(|entry| entry.mac == mac) {
            entry.users = entry.users.saturating_sub(1);
        }
    }

    /// Tells `set` of each change. Removals go first, to make room in the hardware's table.
    pub(crate) fn apply(&mut self, mut set: impl FnMut(MacAddr, bool)) {
        for accept in [false, true] {
            for entry in self.0.iter_mut() {
                if (entry.users > 0) == accept && entry.is_set != accept {
                    entry.is_set = accept;
                    set(entry.mac, accept);
                }
            }
        }
    }
}
