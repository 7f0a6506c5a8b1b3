//! The requests that open and close a window.

use anyhow::{Context, Result};
use bareverbs::{Access, RemoteAddr, Request, WindowType};

use super::life::{Session, facing};
use super::window::Opening;
use crate::model::{Key, Verb, Work};
use crate::world::World;

impl Session {
    /// Binds or closes an end's window, unless a request still depends on it.
    pub(super) fn change_window(&mut self, world: &mut World, side: usize) -> Result<()> {
        let (device, dice) = (&mut world.nodes[self.plan.nodes[side]].device, &mut world.dice);
        let (own, peer) = facing(&mut self.ends, side);
        let (Some(qp), Some(window), Some(target)) = (own.qp, &mut own.window, &own.target) else {
            return Ok(());
        };
        if window.is_changing() || peer.sends.iter().any(|work| work.key == Key::Window) {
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
