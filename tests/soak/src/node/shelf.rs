//! A node's shared receive queue.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use bareverbs::{Completion, Cq, Srq};

use crate::slab::Slab;

/// The length of each receive.
pub(crate) const SHELF_ROOM: usize = 2100;
/// A QP keeps a receive while its message is unfinished, so there are more receives than QPs.
pub(super) const MAX_USERS: u32 = 20;

pub(crate) struct Shelf {
    pub(crate) srq: Srq,
    /// Where its receives complete.
    pub(crate) cq: Cq,
    pub(super) users: u32,
    pub(super) depth: u32,
    pub(super) slab: Slab,
    /// The contexts of the receives that are outstanding.
    pub(super) posted: BTreeSet<u64>,
    pub(super) serial: u64,
}

impl Shelf {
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
}
