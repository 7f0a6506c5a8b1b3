//! A memory window onto an end's region, which opens and closes while the peer's requests go on.

use std::ops::Range;

use anyhow::{Context, Result};
use bareverbs::{Access, Mw, RemoteAddr, Request, Rkey, WindowType};

use super::life::{Session, facing};
use crate::dice::Dice;
use crate::model::{Key, Verb, Work};
use crate::node::{Node, Table};
use crate::world::World;

/// A key, and the part of the region that it is for.
#[derive(Clone)]
pub(super) struct Opening {
    pub(super) key: Rkey,
    pub(super) range: Range<usize>,
}

pub(super) struct Window {
    handle: Mw,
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

    pub(super) fn start_change(&mut self, opening: Option<Opening>) {
        self.next = Some([opening, self.open.take()]);
        self.stale = None;
    }

    pub(super) fn finish_change(&mut self) {
        [self.open, self.stale] = self.next.take().unwrap_or_default();
    }
}

impl Session {
    /// Binds or closes an end's window, unless a request still depends on it.
    pub(super) fn change_window(&mut self, world: &mut World, side: usize) -> Result<()> {
        let (device, dice) = (&mut world.nodes[self.plan.nodes[side]].device, &mut world.dice);
        let (own, peer) = facing(&mut self.ends, side);
        let (Some(qp), Some(window), Some(target)) = (own.qp, &mut own.window, &own.target) else {
            return Ok(());
        };
        if window.next.is_some() || peer.sends.iter().any(|work| work.key == Key::Window) {
            return Ok(());
        }
        let (context, is_tied) = (own.serial + 1, window.window_type == WindowType::Two);
        let posted = match &window.open {
            Some(Opening { key, .. }) if is_tied => {
                let outcome = device.post_send(qp, Request::invalidate(*key).with_context(context));
                outcome.map(|()| (Verb::Invalidate, None)).map_err(|refused| refused.error())
            }
            open => {
                let start = dice.usize(..target.len() / 8) * 8;
                let closes = open.is_some() && dice.bool();
                let range =
                    start..if closes { start } else { dice.usize(start + 8..=target.len()) };
                let mut memory = target.token()?;
                memory.set_range(range.clone())?;
                let outcome =
                    device.bind_window(qp, window.handle, memory, Access::REMOTE, context);
                let opening =
                    |at: RemoteAddr| (!closes).then_some(Opening { key: at.rkey(), range });
                outcome.map(|at| (Verb::Bind, opening(at))).map_err(|refused| refused.error())
            }
        };
        match posted {
            Ok((verb, opening)) => {
                window.start_change(opening);
                own.serial = context;
                own.sends.push_back(Work { context, ..Work::new(verb) });
                Ok(())
            }
            Err(error) => self.send_refused(world, side, error).context("changing a window"),
        }
    }
}
