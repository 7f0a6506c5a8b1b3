//! Making a node's shared receive queue, and keeping it supplied.

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};
use bareverbs::{Refused, SrqAttr, Status};

use super::shelf::{MAX_USERS, SHELF_ROOM, Shelf};
use super::{MAX_DEPTH, Node};
use crate::dice::Dice;
use crate::slab::{BLANK, MAX_SEGMENTS};
use crate::tally::Count;

impl Node {
    pub(super) fn create_shelf(&mut self) -> Result<Shelf> {
        let (slots, attr) = (MAX_DEPTH * MAX_SEGMENTS, SrqAttr::new(MAX_DEPTH));
        Ok(Shelf {
            srq: self.device.create_srq(self.pd, &attr.with_segments(MAX_SEGMENTS))?,
            cq: self.device.create_cq(MAX_DEPTH)?,
            users: 0,
            depth: MAX_DEPTH,
            slab: self.create_slab(slots as usize, SHELF_ROOM)?.context("no region for the SRQ")?,
            posted: BTreeSet::new(),
            serial: 0,
        })
    }

    pub(super) fn destroy_shelf(&mut self, mut shelf: Shelf) -> Result<()> {
        for mut unreceived in self.device.destroy_srq(shelf.srq)? {
            ensure!(unreceived.status() == Status::Flushed, "{unreceived:?} was left in an SRQ");
            ensure!(
                shelf.gather(&mut unreceived)? == BLANK[..SHELF_ROOM],
                "an unused receive changed"
            );
        }
        ensure!(shelf.posted.is_empty(), "{} shared receives never completed", shelf.posted.len());
        self.destroy_cq(shelf.cq)?;
        self.destroy_slab(shelf.slab)
    }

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
