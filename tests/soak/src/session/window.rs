//! A memory window onto an end's region, which opens and closes while the peer's requests go on.

use std::ops::Range;

use anyhow::Result;
use bareverbs::{Mw, Rkey, WindowType};

use crate::dice::Dice;
use crate::node::{Node, Table};

/// A key, and the part of the region that it is for.
#[derive(Clone)]
pub(super) struct Opening {
    pub(super) key: Rkey,
    pub(super) range: Range<usize>,
}

pub(super) struct Window {
    pub(super) handle: Mw,
    pub(super) window_type: WindowType,
    /// What the peer may use.
    pub(super) open: Option<Opening>,
    /// What it could once, and now cannot.
    pub(super) stale: Option<Opening>,
    /// What those two will be, once the request that changes the window has succeeded.
    next: Option<[Option<Opening>; 2]>,
}

impl Window {
    pub(super) fn new(node: &mut Node, dice: &mut Dice) -> Result<Option<Self>> {
        let (pd, window_type) = (node.pd, dice.of(&[WindowType::One, WindowType::Two]));
        let handle = node.create(Table::Windows, |device| device.create_window(pd, window_type))?;
        Ok(handle.map(|handle| Self { handle, window_type, open: None, stale: None, next: None }))
    }

    pub(super) fn destroy(self, node: &mut Node) -> Result<()> {
        node.destroy(Table::Windows, |device| device.destroy_window(self.handle))
    }

    pub(super) fn is_changing(&self) -> bool {
        self.next.is_some()
    }

    pub(super) fn start_change(&mut self, opening: Option<Opening>) {
        self.next = Some([opening, self.open.take()]);
        self.stale = None;
    }

    pub(super) fn finish_change(&mut self) {
        [self.open, self.stale] = self.next.take().unwrap_or_default();
    }
}
