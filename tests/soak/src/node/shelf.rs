//! A node's shared receive queue.

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};
use bareverbs::{Completion, Cq, Refused, Srq, SrqAttr, Status};

use super::{MAX_DEPTH, Node};
use crate::dice::Dice;
use crate::slab::{BLANK, MAX_SEGMENTS, Slab};
use crate::tally::Count;

/// The length of each receive.
pub(crate) const SHELF_ROOM: usize = 2100;
/// A QP keeps a receive while its message is unfinished, so there are more receives than QPs.
const MAX_USERS: u32 = 20;

pub(crate) struct Shelf {
    pub(crate) srq: Srq,
    /// Where its receives complete.
    pub(crate) cq: Cq,
    users: u32,
    depth: u32,
    slab: Slab,
    /// The contexts of the receives that are outstanding.
    posted: BTreeSet<u64>,
    serial: u64,
}

impl Shelf {
    pub(super) fn new(node: &mut Node) -> Result<Self> {
        let (slots, attr) = (MAX_DEPTH * MAX_SEGMENTS, SrqAttr::new(MAX_DEPTH));
        Ok(Self {
            srq: node.device.create_srq(node.pd, &attr.with_segments(MAX_SEGMENTS))?,
            cq: node.device.create_cq(MAX_DEPTH)?,
            users: 0,
            depth: MAX_DEPTH,
            slab: Slab::new(node, slots as usize, SHELF_ROOM)?.context("no region for the SRQ")?,
            posted: BTreeSet::new(),
            serial: 0,
        })
    }

    /// Says whether one more QP may use it.
    pub(crate) fn join(&mut self) -> bool {
        let has_room = self.users < MAX_USERS;
        self.users += u32::from(has_room);
        has_room
    }

    pub(crate) fn leave(&mut self) {
        self.users -= 1;
    }

    /// Takes a receive back, and gives its bytes.
    pub(crate) fn gather(&mut self, done: &mut Completion) -> Result<Vec<u8>> {
        ensure!(self.posted.remove(&done.context()), "a shared receive completed twice");
        let bytes = self.slab.gather(done)?;
        ensure!(bytes.len() == SHELF_ROOM, "a shared receive came back with other buffers");
        Ok(bytes)
    }

    pub(super) fn dissolve(mut self, node: &mut Node) -> Result<()> {
        for mut unreceived in node.device.destroy_srq(self.srq)? {
            ensure!(unreceived.status() == Status::Flushed, "{unreceived:?} was left in an SRQ");
            ensure!(
                self.gather(&mut unreceived)? == BLANK[..SHELF_ROOM],
                "an unused receive changed"
            );
        }
        ensure!(self.posted.is_empty(), "{} shared receives never completed", self.posted.len());
        node.destroy_cq(self.cq)?;
        self.slab.dissolve(node)
    }
}

impl Node {
    pub(crate) fn shelf(&mut self) -> &mut Shelf {
        self.shelf.as_mut().expect("a node has its SRQ until it retires")
    }

    /// Mostly fills the SRQ. Sometimes arms or resizes it, or lets it run dry.
    pub(crate) fn tend_shelf(&mut self, dice: &mut Dice) -> Result<()> {
        let Some(shelf) = &mut self.shelf else { return Ok(()) };
        let (srq, posted) = (shelf.srq, u32::try_from(shelf.posted.len())?);
        match dice.u32(..40) {
            0 => self.device.arm_srq(srq, dice.u32(1..=MAX_USERS))?,
            1 => {
                let depth = dice.u32(posted.max(MAX_USERS + 4)..=MAX_DEPTH);
                let outcome = self.device.resize_srq(srq, depth);
                if self.unless_squeezed(outcome)?.is_some() {
                    self.shelf().depth = depth;
                    self.tally.one(Count::Resized);
                }
            }
            2..20 => {}
            _ => {
                for _ in posted..shelf.depth {
                    let into = shelf.slab.scatter(&BLANK[..SHELF_ROOM], dice)?;
                    shelf.serial += 1;
                    shelf.posted.insert(shelf.serial);
                    let outcome = self.device.post_srq(srq, into, shelf.serial);
                    outcome.map_err(Refused::discard).context("post_srq")?;
                }
            }
        }
        Ok(())
    }
}
