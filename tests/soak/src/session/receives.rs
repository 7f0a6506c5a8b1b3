//! Posting receives, and checking what arrives in them.

use anyhow::{Context, Result, ensure};
use bareverbs::{Completion, Grh, Opcode, Status};

use super::life::Session;
use super::plan::Kind;
use crate::model::Letter;
use crate::slab::BLANK;
use crate::tally::Count;
use crate::world::World;

/// The bytes of a frame's two addresses, which no receiver need check.
const MACS: usize = 12;

impl Session {
    pub(super) fn post_receives(&mut self, world: &mut World, side: usize) -> Result<()> {
        let (node, end) = (&mut world.nodes[self.plan.nodes[side]], &mut self.ends[side]);
        let (Some(qp), Some(config), Some(slab)) = (end.qp, end.config, &mut end.slab) else {
            return Ok(());
        };
        let depth = if end.uses_shelf { 0 } else { config.sizes().recv_depth() as usize };
        while end.receives.len() < depth && slab.has_room_for(1) {
            let into = slab.scatter(&BLANK[..self.plan.room], &mut world.dice)?;
            if let Err(refused) = node.device.post_recv(qp, into, end.serial + 1) {
                let error = refused.error();
                ensure!(error.status() == Status::NoMoreEntries, "a receive was refused: {error}");
                refused.into_inner().into_iter().try_for_each(|buffer| slab.take_back(buffer))?;
                return node.grow(config.recv_cq());
            }
            end.serial += 1;
            end.receives.push_back(end.serial);
        }
        Ok(())
    }

    pub(super) fn received(
        &mut self,
        world: &mut World,
        side: usize,
        done: &mut Completion,
    ) -> Result<()> {
        let (end, kind) = (&mut self.ends[side], self.plan.kind);
        let bytes = if end.uses_shelf {
            world.tally.add(Count::SharedReceive, done.result().is_ok().into());
            world.nodes[self.plan.nodes[side]].shelf().gather(done)?
        } else {
            let oldest = end.receives.pop_front();
            ensure!(oldest == Some(done.context()), "the oldest receive is {oldest:?}");
            end.slab.as_mut().context("no buffers")?.gather(done)?
        };
        ensure!(bytes.len() == end.room(&self.plan), "it came back with other buffers");
        if done.status() == Status::Flushed {
            self.has_flushed = true;
            return Ok(());
        }
        done.result().context("it failed with no cause")?;
        let is_send = done.opcode() == Opcode::Recv;
        let filled = if is_send { done.byte_len() } else { 0 };
        let (body, rest) =
            bytes.split_at_checked(filled).context("it is longer than its memory")?;
        // On UC, a message that broke off may have been there first.
        ensure!(
            kind == Kind::Unreliable || *rest == BLANK[..rest.len()],
            "bytes past its end changed"
        );
        let (immediate, closes) = (done.immediate(), done.invalidated());
        let letter =
            Letter { len: done.byte_len(), immediate, closes, body: is_send.then_some(body) };
        let (from, count) = match kind {
            Kind::Managed | Kind::Reliable => {
                self.ends[1 - side].mail.arrive_in_order(&letter)?;
                (1 - side, Count::RcMessage)
            }
            Kind::Unreliable => (self.find(world, (1 - side, side), &letter)?, Count::UcMessage),
            Kind::Datagrams | Kind::Group => {
                let from = self.sender(world, done, body)?;
                ensure!(from != side || kind == Kind::Group, "it came from its own QP");
                (self.find(world, (from, side), &letter.after(Grh::PREFIX_LEN))?, Count::UdMessage)
            }
            Kind::Frames => {
                // The QP gets whatever is not RoCE, such as ARP.
                let header = &self.ends[1 - side].header;
                if body.get(MACS..header.len()) != header.get(MACS..) {
                    return Ok(());
                }
                (
                    self.find(world, (1 - side, side), &letter.after(header.len()))?,
                    Count::FrameMessage,
                )
            }
        };
        self.ends[from].mail.arrived += usize::from(from != side);
        world.tally.one(count);
        Ok(())
    }

    /// The side that a datagram says it is from.
    fn sender(&self, world: &World, done: &Completion, received: &[u8]) -> Result<usize> {
        let (sender, grh) = done.sender().zip(Grh::from_prefix(received)).context("no sender")?;
        let is_it = |&side: &usize| {
            let address = world.nodes[self.plan.nodes[side]].addresses[self.plan.family];
            self.ends[side].qpn == Some(sender.qpn) && grh.source().ip() == address
        };
        (0..2).find(is_it).with_context(|| format!("it is from a stranger: {sender:?}, {grh:?}"))
    }

    /// Finds an unreliable message among those that the side `from` has sent, and gives that side.
    fn find(
        &mut self,
        world: &World,
        (from, to): (usize, usize),
        letter: &Letter<'_>,
    ) -> Result<usize> {
        let stats = world.fabric.stats();
        let may_be_corrupt = self.plan.kind == Kind::Frames && stats.corrupted > 0;
        let is_it = |sent: &Letter<'_>| sent == letter || may_be_corrupt && sent.resembles(letter);
        let copies = if stats.duplicated > 0 { 2 } else { 1 };
        let outcome = self.ends[from].mail.arrive_in_any_order(to, copies, is_it);
        outcome.map(|()| from).with_context(|| format!("{letter:?}"))
    }
}
