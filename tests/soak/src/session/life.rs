//! A session from its opening to its end, and which failures it may have on the way.

use std::fmt;

use anyhow::{Context, Result, ensure};
use bareverbs::EventKind;

use super::end::End;
use super::plan::{Kind, Plan};
use crate::tally::Count;
use crate::world::World;

pub(super) struct Session {
    pub(super) plan: Plan,
    pub(super) ends: [End; 2],
    pub(super) handshake: Handshake,
    /// How many more requests it makes.
    pub(super) budget: u32,
    /// Something has happened that explains why its requests fail from now on.
    pub(super) is_doomed: bool,
    /// A request has been flushed. The cause may show only later, on another CQ or an endpoint.
    pub(super) has_flushed: bool,
    /// A request may reach for memory that it has no right to.
    pub(super) may_have_trespassed: bool,
}

/// The end at `side`, and its peer.
pub(super) const fn facing(ends: &mut [End; 2], side: usize) -> (&mut End, &mut End) {
    let [first, second] = ends;
    if side == 0 { (first, second) } else { (second, first) }
}

/// What a session remembers of its dealings with the connection manager.
#[derive(Default)]
pub(super) struct Handshake {
    /// The requests that the listening node had dropped for want of room, before this one.
    pub(super) dropped: u64,
    /// The second end has turned the request away.
    pub(super) is_refused: bool,
    /// The end that waits for the answer to its disconnect.
    pub(super) leaver: Option<usize>,
}

impl Session {
    pub(super) fn new(world: &mut World, id: u32) -> Self {
        Self {
            plan: Plan::draw(world, id),
            ends: Default::default(),
            handshake: Handshake::default(),
            budget: world.dice.of(&[5, 50, 200, 200, 1000]),
            is_doomed: false,
            has_flushed: false,
            may_have_trespassed: false,
        }
    }

    /// Says whether the nodes had room for it.
    pub(super) fn open(&mut self, world: &mut World) -> Result<bool> {
        for (end, node) in self.ends.iter_mut().zip(self.plan.nodes) {
            if !end.furnish(&self.plan, &mut world.nodes[node], &mut world.dice)? {
                return Ok(false);
            }
        }
        match self.plan.kind {
            Kind::Managed => self.connect(world),
            Kind::Reliable | Kind::Unreliable => self.connect_by_hand(world).map(|()| true),
            Kind::Datagrams | Kind::Group => self.start_datagrams(world),
            Kind::Frames => self.start_frames(world).map(|()| true),
        }
    }

    /// Gives an end a turn, and says whether it should be closed now.
    pub(super) fn tend(&mut self, world: &mut World, side: usize) -> Result<bool> {
        self.watch_handshake(world)?;
        ensure!(self.is_doomed || !self.has_flushed, "a request was flushed with no cause");
        if self.ends[side].qp.is_none() {
            return Ok(false);
        } else if world.is_settling || !world.dice.one_in(4) {
            self.post_receives(world, side)?;
        }
        let own = &self.ends[side];
        let owes_mail = own.mail.arrived < own.quota && !self.is_doomed;
        if own.first_psn.is_some() {
            self.keep_up(world, side)?;
            if owes_mail || self.budget > 0 && !world.is_settling {
                self.post_sends(world, side)?;
            }
        }
        let is_over = self.budget == 0 && self.is_quiet()
            || self.is_doomed && self.ends[side].sends.is_empty() && world.dice.one_in(2);
        let is_due = is_over || world.allows_mischief() && world.dice.one_in(300);
        Ok(is_due && !self.hang_up(world, side)?)
    }

    /// Whether it waits for nothing.
    pub(super) fn is_quiet(&self) -> bool {
        let is_idle = |end: &End| end.sends.is_empty() && end.mail.arrived >= end.quota;
        let is_moot = |end: &End| end.sends.is_empty() && self.is_doomed;
        self.ends.iter().all(|end| is_idle(end) || is_moot(end)) && !self.is_shaking_hands()
    }

    /// Has it end, once it has shown that it still gets a message through each way.
    /// A corrupt answer may have given it a wrong MAC address, which it must then put right.
    pub(super) fn wind_down(&mut self) {
        self.budget = 0;
        self.ends.iter_mut().for_each(|end| end.quota = end.mail.arrived + 1);
    }

    pub(super) fn note_event(&self, world: &World, event: EventKind, side: usize) -> Result<()> {
        let is_due = match event {
            EventKind::QpAccessError(_) => self.may_have_trespassed,
            EventKind::LastWqeReached(_) => self.ends[side].uses_shelf,
            EventKind::SendQueueDrained(_) => {
                world.tally.one(Count::Drained);
                true
            }
            EventKind::PathMigrated(_) => {
                world.tally.one(Count::Migrated);
                self.plan.kind == Kind::Reliable
            }
            _ => false,
        };
        ensure!(is_due, "nothing explains the event {event:?}");
        Ok(())
    }

    /// The last checks, once both ends are closed.
    pub(super) fn conclude(&mut self) -> Result<()> {
        let is_reliable = self.plan.kind.is_reliable();
        for (side, End { mail, target, .. }) in self.ends.iter_mut().enumerate() {
            let is_whole = !is_reliable || mail.arrived >= mail.acknowledged;
            ensure!(is_whole, "a message of end {side} succeeded and never arrived");
            let outcome = target.take().map_or(Ok(()), |target| target.check_remains(is_reliable));
            outcome.with_context(|| format!("the memory of end {side}"))?;
        }
        Ok(())
    }
}

impl fmt::Display for Session {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{:?}", self.plan)?;
        self.ends.iter().enumerate().try_for_each(|(side, end)| {
            let state = if end.qp.is_some() { "open" } else { "closed" };
            let (qpn, sends) = (end.qpn.map_or(0, |qpn| qpn.get()), end.sends.len());
            write!(out, "\nend {side}: QP {qpn:#08x}, {state}, {sends} sends outstanding")
        })
    }
}
