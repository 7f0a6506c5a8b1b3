//! Which networks have a querier that understands only an older version.

use core::time::Duration;

use bareverbs::provider::Block;
use bareverbs::{Arena, Instant, Result};

use crate::VlanId;
use crate::protocols::membership::Version;

/// Two query intervals and one response interval, all at their defaults.
const PRESENT: Duration = Duration::from_secs(260);
/// Stands for the end of a presence that began since the clock was last seen.
const JUST_HEARD: Instant = Instant::from_nanos(u64::MAX);

/// A VLAN and an IP version, which together have one querier.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Network {
    pub(super) vlan: Option<VlanId>,
    pub(super) is_ipv4: bool,
}

#[derive(Clone, Copy, Default)]
struct Querier {
    network: Network,
    first_until: Instant,
    older_until: Instant,
}

pub(super) struct Queriers(Block<Querier>);

impl Queriers {
    pub(super) const fn bytes(networks: usize) -> usize {
        Arena::bytes_for::<Querier>(networks)
    }

    pub(super) fn new(arena: Arena, networks: usize) -> Result<Self> {
        arena.block(networks, |_| Querier::default()).map(Self)
    }

    /// Notes a query. [`set_clock`](Self::set_clock) gives it a time.
    pub(super) fn hear(&mut self, network: Network, version: Version) {
        let rank =
            |old: &&mut Querier| (old.network != network, old.first_until.max(old.older_until));
        let Some(querier) =
            self.0.iter_mut().min_by_key(rank).filter(|_| version != Version::Current)
        else {
            return;
        };
        if querier.network != network {
            *querier = Querier { network, ..Querier::default() };
        }
        match version {
            Version::First => querier.first_until = JUST_HEARD,
            _ => querier.older_until = JUST_HEARD,
        }
    }

    pub(super) fn set_clock(&mut self, now: Instant) {
        let ends = self.0.iter_mut().flat_map(|old| [&mut old.first_until, &mut old.older_until]);
        ends.filter(|until| **until == JUST_HEARD).for_each(|until| *until = now.after(PRESENT));
    }

    /// The version that reports on `network` must have.
    pub(super) fn version(&self, network: Network, now: Instant) -> Version {
        match self.0.iter().find(|querier| querier.network == network) {
            Some(querier) if now < querier.first_until => Version::First,
            Some(querier) if now < querier.older_until => Version::Older,
            _ => Version::Current,
        }
    }
}
