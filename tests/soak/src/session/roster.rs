//! All the sessions of an episode, and finding the one that a completion or an event is for.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail};
use bareverbs::{EventKind, Opcode, Qp};

use super::handshake;
use super::life::Session;
use crate::tally::Count;
use crate::trace::Trace;
use crate::world::World;

/// The sessions that there should be for each node. Some nodes have no room for their share.
const CROWD: usize = 40;

pub(crate) struct Sessions {
    all: BTreeMap<u32, Session>,
    /// The same keys, to pick from.
    ids: Vec<u32>,
    /// The session and the side of each QP.
    owners: BTreeMap<Qp, (u32, usize)>,
    opened: u32,
    trace: Trace,
}

impl Sessions {
    pub(crate) const fn new(trace: Trace) -> Self {
        Self { all: BTreeMap::new(), ids: Vec::new(), owners: BTreeMap::new(), opened: 0, trace }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.all.is_empty()
    }

    pub(crate) fn is_quiet(&self) -> bool {
        self.all.values().all(Session::is_quiet)
    }

    pub(crate) fn stragglers(&self) -> String {
        let first = self.all.values().min_by_key(|session| session.is_quiet());
        first.map_or_else(String::new, Session::to_string)
    }

    pub(crate) fn open_some(&mut self, world: &mut World) -> Result<()> {
        let wanted = (CROWD * world.nodes.len()).saturating_sub(self.all.len());
        for _ in 0..wanted.min(world.dice.of(&[0, 1, 1, 2, 2, 8])) {
            self.opened += 1;
            let (id, mut session) = (self.opened, Session::new(world, self.opened));
            let is_open = session.open(world).with_context(|| format!("opening {session}"))?;
            let qps = session.ends.iter().enumerate();
            self.owners.extend(qps.filter_map(|(side, end)| Some((end.qp?, (id, side)))));
            self.all.insert(id, session);
            self.ids.push(id);
            if !is_open {
                self.close(world, id, &[0, 1])?;
            }
        }
        Ok(())
    }

    pub(crate) fn tend_some(&mut self, world: &mut World, turns: usize) -> Result<()> {
        for _ in 0..turns.min(self.ids.len()) {
            let (id, side) = (world.dice.of(&self.ids), world.dice.usize(..2));
            self.tend(world, id, side)?;
            self.tend(world, id, 1 - side)?;
        }
        Ok(())
    }

    pub(crate) fn tend_all(&mut self, world: &mut World) -> Result<()> {
        let ends = self.ids.clone().into_iter().flat_map(|id| [(id, 0), (id, 1)]);
        ends.into_iter().try_for_each(|(id, side)| self.tend(world, id, side))
    }

    fn tend(&mut self, world: &mut World, id: u32, side: usize) -> Result<()> {
        if self.with(id, |session| session.tend(world, side))? == Some(true) {
            self.close(world, id, &[side])?;
        }
        Ok(())
    }

    pub(crate) fn wind_down(&mut self) {
        self.all.values_mut().for_each(Session::wind_down);
    }

    pub(crate) fn close_all_on(&mut self, world: &mut World, node: usize) -> Result<()> {
        for id in self.ids.clone() {
            let nodes = self.all[&id].plan.nodes;
            let sides: Vec<_> = (0..2).filter(|&side| nodes[side] == node).collect();
            self.close(world, id, &sides)?;
        }
        Ok(())
    }

    fn close(&mut self, world: &mut World, id: u32, sides: &[usize]) -> Result<()> {
        for &side in sides {
            let (node, qp) = (self.all[&id].plan.nodes[side], self.all[&id].ends[side].qp);
            self.with(id, |session| {
                session.abandon_handshake(side);
                session.is_doomed = true;
                session.ends[side].stop(&mut world.nodes[node], &world.tally)
            })?;
            self.collect(world, node)?;
            self.with(id, |session| session.ends[side].release(&mut world.nodes[node]))?;
            qp.inspect(|qp| _ = self.owners.remove(qp));
        }
        if self.all[&id].ends.iter().all(|end| end.qp.is_none()) {
            self.with(id, Session::conclude)?;
            self.all.remove(&id);
            self.ids.retain(|&other| other != id);
        }
        Ok(())
    }

    /// Takes and checks a node's completions and events.
    pub(crate) fn collect(&mut self, world: &mut World, node: usize) -> Result<()> {
        let [first, second] = world.nodes[node].cqs;
        for cq in [first, second, world.nodes[node].shelf().cq] {
            while let Some(mut done) = world.nodes[node].device.poll_cq(cq)? {
                self.trace.note(done.context() ^ world.fabric.now().as_nanos());
                let (id, side) = self.owner(done.qp()).with_context(|| format!("{done:?}"))?;
                self.with(id, |session| {
                    let outcome = match done.opcode() {
                        Opcode::Recv | Opcode::RecvWrite => {
                            session.received(world, side, &mut done)
                        }
                        _ => session.completed(world, side, &mut done),
                    };
                    outcome.with_context(|| format!("end {side} got {done:?}"))
                })?;
            }
        }
        while let Some(event) = world.nodes[node].device.next_event() {
            let kind = event.kind();
            world.nodes[node].device.ack_event(event);
            self.note_event(world, kind)?;
        }
        Ok(())
    }

    fn note_event(&mut self, world: &World, event: EventKind) -> Result<()> {
        match (event, event.qp()) {
            (EventKind::PortError(_), _) => world.tally.one(Count::Flap),
            (EventKind::PortActive(_) | EventKind::GidChange(_), _) => {}
            (EventKind::SrqLimitReached(_), _) => world.tally.one(Count::SrqLimit),
            (EventKind::EventsLost(events), _) => world.tally.add(Count::FullEvents, events.into()),
            (_, Some(qp)) => {
                let (id, side) = self.owner(qp).with_context(|| format!("{event:?}"))?;
                self.with(id, |session| session.note_event(world, event, side))?;
            }
            _ => bail!("nothing explains the event {event:?}"),
        }
        Ok(())
    }

    /// Answers all that waits at a node's listeners.
    pub(crate) fn answer_requests(&mut self, world: &mut World, node: usize) -> Result<()> {
        for listener in world.nodes[node].listeners.clone() {
            while let Some((request, id)) =
                handshake::next_request(&mut world.nodes[node], listener)?
            {
                if self.with(id, |session| session.answer(world, node, request))? != Some(true) {
                    handshake::turn_away(&mut world.nodes[node], request)?;
                }
            }
        }
        Ok(())
    }

    fn owner(&self, qp: Qp) -> Result<(u32, usize)> {
        self.owners.get(&qp).copied().context("its QP has nothing outstanding, and is gone")
    }

    /// Runs `step` if the session is still there, and names it in any error.
    fn with<T>(
        &mut self,
        id: u32,
        step: impl FnOnce(&mut Session) -> Result<T>,
    ) -> Result<Option<T>> {
        let session = self.all.get_mut(&id);
        session.map(|session| step(session).with_context(|| session.to_string())).transpose()
    }
}
