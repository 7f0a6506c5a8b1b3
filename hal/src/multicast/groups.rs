//! The groups that an interface is in, and when to report each.

use core::net::IpAddr;
use core::time::Duration;

use bareverbs::provider::Block;
use bareverbs::{Arena, Error, Instant, Result, Status};

use super::filter::Filter;
use super::queriers::{Network, Queriers};
use crate::protocols::membership::{News, Query, Report, Version};
use crate::{MacAddr, VlanId, beyond_ipv4, ip};

/// How many times a change is reported: the protocols' robustness variable.
const REPEATS: u8 = 2;
const BUSY_RETRY: Duration = Duration::from_millis(1);
const FULL: Error = Error::new(Status::InsufficientResources, "max_multicast_groups");

/// Who keeps the interface in a group.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Holder {
    /// A call of `join`.
    Caller,
    /// An IPv6 address, whose solicited-node group it is.
    Address,
}

#[derive(Clone, Copy)]
struct Group {
    vlan: Option<VlanId>,
    ip: IpAddr,
    callers: u32,
    addresses: u32,
    /// The reports of the last change that are still to be sent, and when the next is due.
    repeats: u8,
    repeat_at: Instant,
    /// The shortest delay, in milliseconds, allowed by the queries since the clock was last seen.
    asked_within: Option<u32>,
    answer_at: Option<Instant>,
}

impl Group {
    const fn new(vlan: Option<VlanId>, ip: IpAddr) -> Self {
        Self {
            vlan,
            ip,
            callers: 0,
            addresses: 0,
            repeats: 0,
            repeat_at: Instant::ZERO,
            asked_within: None,
            answer_at: None,
        }
    }

    const fn holds(&mut self, holder: Holder) -> &mut u32 {
        match holder {
            Holder::Caller => &mut self.callers,
            Holder::Address => &mut self.addresses,
        }
    }

    const fn is_held(&self) -> bool {
        self.callers > 0 || self.addresses > 0
    }

    const fn network(&self) -> Network {
        Network { vlan: self.vlan, is_ipv4: self.ip.is_ipv4() }
    }

    /// Every station is in the group of all, and some IPv6 scopes never leave the host.
    fn is_reported(&self) -> bool {
        let is_inside_host = matches!(self.ip, IpAddr::V6(ip) if ip.segments()[0] & 0xf <= 1);
        self.ip != ip::everyone(self.ip) && !is_inside_host
    }

    /// Its own MAC address, and the one that general queries come to.
    fn macs(&self) -> [MacAddr; 2] {
        [self.ip, ip::everyone(self.ip)].map(MacAddr::of_group)
    }

    fn report_change(&mut self) {
        (self.repeats, self.repeat_at) =
            (if self.is_reported() { REPEATS } else { 0 }, Instant::ZERO);
    }

    /// Sends the reports that are due, and gives the time of the next.
    fn run(
        &mut self,
        (now, version): (Instant, Version),
        jitter: &mut Jitter,
        send: &mut impl FnMut(Report) -> bool,
    ) -> Option<Instant> {
        let (vlan, group) = (self.vlan, self.ip);
        let mut send = |news| send(Report { vlan, group, version, news });
        if let Some(limit) = self.asked_within.take() {
            self.answer_at = Instant::earliest(self.answer_at, Some(jitter.within(now, limit)));
        }
        if self.answer_at.is_some_and(|due| due <= now) {
            self.answer_at = (!send(News::Member)).then_some(now.after(BUSY_RETRY));
        }
        let news = if self.is_held() { News::Joined } else { News::Left };
        match (news, version) {
            (News::Left, Version::First) => self.repeats = 0,
            (News::Left, Version::Older) => self.repeats = self.repeats.min(1),
            _ => {}
        }
        if self.repeats > 0 && self.repeat_at <= now {
            let interval_ms = if version == Version::Current { 1000 } else { 10_000 };
            (self.repeats, self.repeat_at) = if send(news) {
                (self.repeats.saturating_sub(1), jitter.within(now, interval_ms))
            } else {
                (self.repeats, now.after(BUSY_RETRY))
            };
        }
        Instant::earliest(self.answer_at, (self.repeats > 0).then_some(self.repeat_at))
    }
}

/// Delays that differ between stations, so that they do not all answer a query at once.
struct Jitter(u64);

impl Jitter {
    /// A moment after `now`, by less than `limit_ms`.
    fn within(&mut self, now: Instant, limit_ms: u32) -> Instant {
        // A linear congruential generator, of which only the top bits are good.
        self.0 = self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        let micros = u64::from(limit_ms).saturating_mul(1000).saturating_mul(self.0 >> 48) >> 16;
        now.after(Duration::from_micros(micros))
    }
}

pub(crate) struct Groups {
    /// Those that are held, and those whose leaving is still being reported.
    entries: Block<Option<Group>>,
    /// How many more groups callers may hold.
    room: usize,
    filter: Filter,
    queriers: Queriers,
    jitter: Jitter,
    /// No work is due before this.
    deadline: Option<Instant>,
}

impl Groups {
    /// The lengths of the three tables. Each group that can be held has a second entry in which to
    /// be left, and the filter also has the two groups of all stations.
    const fn lens(groups: usize, addresses: usize) -> [usize; 3] {
        let held = groups.saturating_add(addresses);
        [held.saturating_add(groups), held.saturating_add(2), held]
    }

    pub(crate) const fn bytes(groups: usize, addresses: usize) -> usize {
        let [entries, macs, networks] = Self::lens(groups, addresses);
        Arena::bytes_for::<Option<Group>>(entries)
            .saturating_add(Filter::bytes(macs))
            .saturating_add(Queriers::bytes(networks))
    }

    pub(crate) fn new(arena: Arena, mac: MacAddr, groups: usize, addresses: usize) -> Result<Self> {
        let [entries, macs, networks] = Self::lens(groups, addresses);
        Ok(Self {
            entries: arena.block(entries, |_| None)?,
            room: groups,
            filter: Filter::new(arena, macs)?,
            queriers: Queriers::new(arena, networks)?,
            jitter: Jitter(u64::from_be_bytes(mac.eui64())),
            deadline: None,
        })
    }

    #[inline]
    pub(crate) const fn deadline(&self) -> Option<Instant> {
        self.deadline
    }

    /// Whether a caller has joined the group.
    pub(crate) fn is_joined(&self, vlan: Option<VlanId>, ip: IpAddr) -> bool {
        beyond_ipv4::is_used() && self.held(vlan).any(|group| group.ip == ip && group.callers > 0)
    }

    /// Whether queries and neighbour discovery that are sent to the group `ip` are for us.
    pub(crate) fn listens_to(&self, vlan: Option<VlanId>, ip: IpAddr) -> bool {
        beyond_ipv4::is_used()
            && self.held(vlan).any(|group| ip == group.ip || ip == ip::everyone(group.ip))
    }

    fn held(&self, vlan: Option<VlanId>) -> impl Iterator<Item = &Group> {
        self.entries.iter().flatten().filter(move |group| group.vlan == vlan && group.is_held())
    }

    pub(crate) fn join(&mut self, vlan: Option<VlanId>, ip: IpAddr, holder: Holder) -> Result<()> {
        let takes_room = holder == Holder::Caller && !self.is_joined(vlan, ip);
        let room = self.room.checked_sub(takes_room.into()).ok_or(FULL)?;
        let is_same = |group: &Group| (group.vlan, group.ip) == (vlan, ip);
        // Its own entry, an empty one, or the one whose leaving has been reported most.
        let usable = self
            .entries
            .iter_mut()
            .filter(|old| old.is_none_or(|old| is_same(&old) || !old.is_held()));
        let rank = |old: &&mut Option<Group>| {
            (!old.as_ref().is_some_and(is_same), old.map(|old| old.repeats))
        };
        let entry = usable.min_by_key(rank).ok_or(FULL)?;
        let mut group = entry.filter(is_same).unwrap_or(Group::new(vlan, ip));
        let was_held = group.is_held();
        *group.holds(holder) = group.holds(holder).checked_add(1).ok_or(FULL)?;
        if !was_held {
            group.report_change();
            group.macs().into_iter().for_each(|mac| self.filter.take(mac));
            self.deadline = Some(Instant::ZERO);
        }
        (*entry, self.room) = (Some(group), room);
        Ok(())
    }

    pub(crate) fn leave(&mut self, vlan: Option<VlanId>, ip: IpAddr, holder: Holder) -> Result<()> {
        const NOT_JOINED: Error = Error::new(Status::InvalidParameter, "the group is not joined");
        let group =
            self.entries.iter_mut().flatten().find(|group| (group.vlan, group.ip) == (vlan, ip));
        let group = group.ok_or(NOT_JOINED)?;
        *group.holds(holder) = group.holds(holder).checked_sub(1).ok_or(NOT_JOINED)?;
        if holder == Holder::Caller && group.callers == 0 {
            self.room = self.room.saturating_add(1);
        }
        if !group.is_held() {
            (group.asked_within, group.answer_at) = (None, None);
            group.report_change();
            group.macs().into_iter().for_each(|mac| self.filter.release(mac));
            self.deadline = Some(Instant::ZERO);
        }
        Ok(())
    }

    pub(crate) fn announce(&mut self) {
        for group in used(&mut self.entries).iter_mut().flatten() {
            group.report_change();
            self.deadline = Some(Instant::ZERO);
        }
    }

    pub(crate) fn hear(&mut self, vlan: Option<VlanId>, query: &Query) {
        let network = Network { vlan, is_ipv4: query.group.is_ipv4() };
        self.queriers.hear(network, query.version);
        for group in used(&mut self.entries).iter_mut().flatten() {
            let is_asked = group.network() == network
                && (query.group.is_unspecified() || query.group == group.ip);
            if is_asked && group.is_held() && group.is_reported() {
                group.asked_within =
                    Some(query.max_delay_ms.min(group.asked_within.unwrap_or(u32::MAX)));
            }
        }
        self.deadline = Some(Instant::ZERO);
    }

    /// Tells `set` of the changes to the MAC's filter, all of which are made with work due.
    pub(crate) fn apply_filter(&mut self, now: Instant, set: impl FnMut(MacAddr, bool)) {
        if self.is_due(now) && beyond_ipv4::is_used() {
            self.filter.apply(set);
        }
    }

    /// Runs the timers that are due. `send` sends a report, and says whether it could.
    pub(crate) fn run(&mut self, now: Instant, mut send: impl FnMut(Report) -> bool) {
        if !self.is_due(now) {
            return;
        }
        self.deadline = None;
        self.queriers.set_clock(now);
        for entry in used(&mut self.entries) {
            let Some(group) = entry else { continue };
            let version = self.queriers.version(group.network(), now);
            let due = group.run((now, version), &mut self.jitter, &mut send);
            self.deadline = Instant::earliest(self.deadline, due);
            entry.take_if(|group| due.is_none() && !group.is_held());
        }
    }

    fn is_due(&self, now: Instant) -> bool {
        self.deadline.is_some_and(|due| due <= now)
    }
}

/// None, in a program that never joins a group.
#[inline(always)]
fn used(entries: &mut [Option<Group>]) -> &mut [Option<Group>] {
    if beyond_ipv4::is_used() { entries } else { &mut [] }
}
