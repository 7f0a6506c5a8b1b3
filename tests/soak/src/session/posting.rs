//! Posting to send queues.

use std::borrow::Cow;

use anyhow::{Context, Result, bail, ensure};
use bareverbs::{Batch, Buffer, Error, Inline, Qp, Refused, RemoteAddr, Request, Source, Status};
use bareverbs_roce::Adapter;
use bareverbs_shim::sim::{self, SimLink};

use super::choice::Choice;
use super::end::End;
use super::life::{Session, facing};
use crate::dice::Dice;
use crate::model::{Key, Verb, Work};
use crate::slab::BLANK;
use crate::tally::Count;
use crate::world::World;

/// The two ways into a send queue.
enum Door<'a> {
    Single(&'a mut sim::Node, Qp),
    Batch(Batch<'a, Adapter<SimLink>>),
}

/// A refusal, with the buffers that it gave back.
type Refusal = (Error, Vec<Buffer>);

impl Door<'_> {
    fn post<S: Source>(&mut self, work: &Work, request: Request<S>) -> Result<(), Refused<S>> {
        let mut request = request.with_context(work.context);
        if let Verb::Send { immediate: Some(word), .. }
        | Verb::Write { immediate: Some(word), .. } = work.verb
        {
            request = request.with_immediate(word);
        }
        let request = if work.is_fenced { request.fenced() } else { request };
        match self {
            Self::Single(device, qp) => device.post_send(*qp, request),
            Self::Batch(batch) => batch.post_send(request),
        }
    }

    /// Posts `work` with the memory that it needs.
    fn submit(
        &mut self,
        work: &Work,
        (own, peer): (&mut End, &End),
        dice: &mut Dice,
    ) -> Result<Result<(), Refusal>> {
        let (at, bytes) = (address(work, peer), own.local_bytes(work));
        if let Verb::AtomicWrite { value } = work.verb {
            let outcome = self.post(work, Request::atomic_write(at.context("no target")?, value));
            return Ok(outcome.map_err(|refused| (refused.error(), Vec::new())));
        } else if work.is_inline {
            let outcome = self.post(work, push(work, Inline(&bytes), own, at)?);
            return Ok(outcome.map_err(|refused| (refused.error(), Vec::new())));
        }
        let buffers = own.slab.as_mut().context("no buffers")?.scatter(&bytes, dice)?;
        let request = match (work.verb, at) {
            (Verb::Read { .. }, Some(at)) => Request::read(buffers, at),
            (Verb::FetchAdd { add }, Some(at)) => Request::fetch_add(buffers, at, add),
            (Verb::CompareSwap { expected, new }, Some(at)) => {
                Request::compare_swap(buffers, at, expected, new)
            }
            _ => push(work, buffers, own, at)?,
        };
        Ok(self.post(work, request).map_err(|refused| (refused.error(), refused.into_inner())))
    }
}

/// Where `work` goes in the peer's memory.
fn address(work: &Work, peer: &End) -> Option<RemoteAddr> {
    let at = peer.target.as_ref()?.start.offset(work.offset as u64);
    let opening = match work.key {
        Key::Region | Key::OutOfBounds => return Some(at),
        Key::Window => &peer.window.as_ref()?.open,
        Key::Stale => &peer.window.as_ref()?.stale,
    };
    Some(RemoteAddr::new(at.address(), opening.as_ref()?.key))
}

/// A send or a write.
fn push<S: Source>(work: &Work, from: S, own: &End, at: Option<RemoteAddr>) -> Result<Request<S>> {
    Ok(match (work.verb, own.destination, at) {
        (Verb::Send { .. }, Some(to), _) => Request::send_to(from, to),
        (Verb::Send { closes: Some(key), .. }, ..) => Request::send_invalidate(from, key),
        (Verb::Send { .. }, ..) => Request::send(from),
        (Verb::Write { .. }, _, Some(at)) => Request::write(from, at),
        _ => bail!("the soak has chosen a request with no target"),
    })
}

impl End {
    /// What the request's own memory holds when it is posted.
    pub(super) fn local_bytes(&self, work: &Work) -> Cow<'static, [u8]> {
        match work.verb {
            Verb::Send { data, .. } if !self.header.is_empty() => {
                [&self.header, data].concat().into()
            }
            Verb::Send { data, .. } | Verb::Write { data, .. } => data.into(),
            Verb::AtomicWrite { .. } => Cow::default(),
            _ => BLANK[..work.len()].into(),
        }
    }
}

impl Session {
    /// Posts a few requests, or as many as there is room for.
    pub(super) fn post_sends(&mut self, world: &mut World, side: usize) -> Result<()> {
        let may_trespass = world.allows_mischief();
        let (device, dice) = (&mut world.nodes[self.plan.nodes[side]].device, &mut world.dice);
        let (own, peer) = facing(&mut self.ends, side);
        let (qp, is_batched) = (own.qp.context("no QP")?, dice.one_in(3));
        let mut door =
            if is_batched { Door::Batch(device.batch(qp)?) } else { Door::Single(device, qp) };
        for _ in 0..dice.of(&[0, 1, 1, 2, 4, 8, 24]) {
            // Some slots stay for a receive, or two ends could wait for each other.
            if !own.slab.as_ref().is_some_and(|slab| slab.has_room_for(2)) {
                break;
            }
            let work = Choice { plan: &self.plan, own, peer, dice, may_trespass }.draw();
            if let Err((error, buffers)) = door.submit(&work, (own, peer), dice)? {
                let slab = own.slab.as_mut().context("no buffers")?;
                buffers.into_iter().try_for_each(|buffer| slab.take_back(buffer))?;
                drop(door);
                return self.send_refused(world, side, error);
            }
            (own.serial, self.budget) = (work.context, self.budget.saturating_sub(1));
            own.sends.push_back(Work { is_batched, ..work });
            work.letter().into_iter().for_each(|letter| own.mail.post(letter));
            if let (Verb::Send { closes: Some(_), .. }, Some(window)) =
                (work.verb, &mut peer.window)
            {
                window.start_change(None);
            }
            if work.trespasses() && self.plan.kind.is_reliable() {
                (self.may_have_trespassed, self.is_doomed) = (true, true);
            }
        }
        Ok(())
    }

    /// Only a full queue or a full CQ may refuse a request.
    pub(super) fn send_refused(&self, world: &mut World, side: usize, error: Error) -> Result<()> {
        ensure!(error.status() == Status::NoMoreEntries, "a request was refused: {error}");
        let (end, node) = (&self.ends[side], &mut world.nodes[self.plan.nodes[side]]);
        let config = end.config.context("no QP")?;
        if end.sends.len() < config.sizes().send_depth() as usize {
            return node.grow(config.send_cq());
        }
        world.tally.one(Count::FullSendQueue);
        Ok(())
    }
}
