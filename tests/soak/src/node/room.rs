//! Tables and the arena. A verb must be refused exactly when they are full, so a slot that leaks
//! shows as soon as it is needed.

use anyhow::{Context, Result, bail, ensure};
use bareverbs::{Buffer, Cq, Error, Memory, Port, PortState, Refused, Status, Token};
use bareverbs_shim::sim;

use super::{Node, Table};
use crate::dice::Dice;
use crate::estate::Guards;
use crate::slab::Slab;
use crate::tally::Count;

impl Node {
    /// Gives `None` if `verb` is refused with cause.
    pub(crate) fn create<T>(
        &mut self,
        table: Table,
        verb: impl FnOnce(&mut sim::Node) -> Result<T, Error>,
    ) -> Result<Option<T>> {
        let (held, (limit, refusal)) = (self.held[table as usize], table.of(&self.capacity));
        let outcome = verb(&mut self.device);
        match outcome.as_ref().map_err(Error::status) {
            Ok(_) => {
                ensure!(held < limit, "{table:?} has more than its {limit} slots");
                self.held[table as usize] += 1;
            }
            Err(Status::InsufficientResources) if held == limit => {
                self.tally.one(refusal);
                return Ok(None);
            }
            Err(Status::HostUnreachable) if !self.is_up()? => return Ok(None),
            Err(_) => {}
        }
        self.unless_squeezed(outcome).with_context(|| format!("{table:?} has {held} of {limit}"))
    }

    pub(crate) fn destroy(
        &mut self,
        table: Table,
        verb: impl FnOnce(&mut sim::Node) -> Result<(), Error>,
    ) -> Result<()> {
        self.held[table as usize] -= 1;
        verb(&mut self.device).with_context(|| format!("destroying one of the {table:?}"))
    }

    pub(crate) fn qps(&self) -> u32 {
        self.held[Table::Qps as usize]
    }

    /// Registers memory between guard bytes, at an address that does not depend on where it is.
    pub(crate) fn register(&mut self, len: usize) -> Result<Option<(Buffer, Guards)>> {
        let ((memory, guards), mut refused) = (self.estate.take_plot(len), None);
        let (pd, address) = (self.pd, self.next_address);
        self.next_address += 1 << 24;
        let buffer = self.create(Table::Regions, |device| {
            device.register_at(pd, memory, address).map_err(|refusal| {
                let error = refusal.error();
                refused = Some(refusal.into_inner());
                error
            })
        })?;
        match refused {
            Some(memory) => self.estate.return_plot(memory, guards).map(|()| None),
            None => Ok(buffer.zip(Some(guards))),
        }
    }

    pub(crate) fn deregister(&mut self, token: impl Token, guards: Guards) -> Result<()> {
        self.held[Table::Regions as usize] -= 1;
        let memory =
            self.device.deregister(token).map_err(Refused::discard).context("deregister")?;
        self.estate.return_plot(memory.context("a region's memory never came back")?, guards)
    }

    /// Gives `None` if there is no room for its region.
    pub(crate) fn create_slab(&mut self, slots: usize, room: usize) -> Result<Option<Slab>> {
        let region = self.register(Slab::region_len(slots, room))?;
        region.map(|region| Slab::new(region, slots)).transpose()
    }

    pub(crate) fn destroy_slab(&mut self, slab: Slab) -> Result<()> {
        slab.into_region().and_then(|(whole, guards)| self.deregister(whole, guards))
    }

    /// Answers a refusal by `cq`.
    pub(crate) fn grow(&mut self, cq: Cq) -> Result<()> {
        let depth = self.device.cq_depth(cq)?;
        if depth == self.capacity.cq_depth() {
            bail!("a CQ with room for every request of every QP is full");
        }
        self.tally.one(Count::FullCq);
        let outcome = self.device.resize_cq(cq, self.capacity.cq_depth().min(depth + depth / 2));
        self.unless_squeezed(outcome).map(drop)
    }

    /// Takes nearly all that the arena has free, until [`relieve`](Self::relieve).
    pub(crate) fn squeeze(&mut self, dice: &mut Dice) {
        let (spare, mut len) = (Memory::zeroed(self.arena, dice.usize(1..8192)), 1 << 22);
        while len >= 256 {
            match Memory::zeroed(self.arena, len) {
                Ok(block) => self.ballast.push(block),
                Err(_) => len /= 2,
            }
        }
        drop(spare);
    }

    pub(crate) fn relieve(&mut self) {
        self.ballast.clear();
    }

    /// Gives `None` if a verb found the arena full, as it may while that is squeezed.
    pub(crate) fn unless_squeezed<T>(&self, outcome: Result<T, Error>) -> Result<Option<T>> {
        match outcome {
            Err(error) if error.status() == Status::NoMemory && !self.ballast.is_empty() => {
                self.tally.one(Count::FullArena);
                Ok(None)
            }
            outcome => Ok(Some(outcome?)),
        }
    }

    pub(super) fn is_up(&self) -> Result<bool> {
        Ok(self.device.query_port(Port::FIRST)?.state() == PortState::Active)
    }
}
