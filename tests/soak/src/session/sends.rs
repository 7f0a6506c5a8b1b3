//! Checking the completions of send queues.

use anyhow::{Context, Result, ensure};
use bareverbs::{Completion, Exposed, Status};

use super::life::{Session, facing};
use super::plan::{FOR_EVER, Kind};
use crate::model::{Key, Verb, Work};
use crate::tally::{Count, Tally};
use crate::weather::Weather;
use crate::world::World;

impl Session {
    pub(super) fn completed(
        &mut self,
        world: &World,
        side: usize,
        done: &mut Completion,
    ) -> Result<()> {
        let own = &mut self.ends[side];
        let work = own.sends.pop_front().context("no request is outstanding")?;
        let due = (work.context, work.opcode());
        ensure!((done.context(), done.opcode()) == due, "the oldest request is {due:?}");
        let bytes = own.slab.as_mut().context("no buffers")?.gather(done)?;
        let has_token = done.take::<Exposed>().is_some();
        ensure!(has_token == matches!(work.verb, Verb::Bind), "a bind's token did not come back");
        let lent = own.local_bytes(&work);
        let (lent, fetches) = (if work.is_inline { &[][..] } else { &lent }, work.fetches());
        ensure!(bytes.len() == lent.len(), "it lent {} bytes and got {}", lent.len(), bytes.len());
        ensure!(fetches || bytes == lent, "its source has changed");
        if done.status() != Status::Success {
            return self.failed(world, side, work, done.status());
        }
        let len = own.header.len() + work.len();
        ensure!(done.byte_len() == len, "it was for {len} bytes");
        self.succeeded(side, &work, &bytes)
            .with_context(|| format!("at offset {}", work.offset))?;
        self.count(&world.tally, &work);
        Ok(())
    }

    fn succeeded(&mut self, side: usize, work: &Work, fetched: &[u8]) -> Result<()> {
        let ((own, peer), is_reliable) =
            (facing(&mut self.ends, side), self.plan.kind.is_reliable());
        ensure!(!own.has_failed, "it succeeded after an earlier one had failed");
        ensure!(!is_reliable || !work.trespasses(), "it succeeded with the key {:?}", work.key);
        own.mail.acknowledged += usize::from(work.letter().is_some());
        let changed = match work.verb {
            Verb::Bind | Verb::Invalidate => own.window.as_mut(),
            Verb::Send { closes: Some(_), .. } => peer.window.as_mut(),
            _ => None,
        };
        changed.into_iter().for_each(|window| window.finish_change());
        let Some(target) = &mut peer.target else { return Ok(()) };
        let is_right = !work.fetches() || *fetched == target.image.bytes[work.place()];
        ensure!(is_right, "it fetched other bytes than the model has");
        target.image.apply(work);
        let is_last_word = || !own.sends.iter().any(|later| later.stores() && later.overlaps(work));
        if is_reliable && work.stores() && is_last_word() {
            target.check_place(work)?;
        }
        Ok(())
    }

    fn failed(&mut self, world: &World, side: usize, work: Work, status: Status) -> Result<()> {
        let (own, peer) = facing(&mut self.ends, side);
        let is_first =
            !std::mem::replace(&mut own.has_failed, true) && self.plan.kind.is_reliable();
        peer.target.iter_mut().for_each(|target| target.image.doubt(work));
        let is_cut_off = self.is_doomed || world.weather == Weather::Storm;
        let cause = match (status, work.key) {
            (Status::Flushed, _) => Some(Count::Flushed),
            _ if !is_first => None,
            (Status::RetryExceeded, _) if is_cut_off => Some(Count::RetryExceeded),
            (Status::RnrRetryExceeded, _) if self.plan.rnr_retry != FOR_EVER => {
                Some(Count::RnrRetryExceeded)
            }
            (Status::RemoteAccessError, Key::OutOfBounds) => Some(Count::OutOfBounds),
            (Status::RemoteAccessError, Key::Stale) => Some(Count::StaleKey),
            _ => None,
        };
        world.tally.one(cause.context("it failed with no cause")?);
        // It may still be on its way, and arrive when the window has closed.
        self.may_have_trespassed |= work.key == Key::Window;
        self.has_flushed |= status == Status::Flushed;
        self.is_doomed |= status != Status::Flushed;
        Ok(())
    }

    fn count(&self, tally: &Tally, work: &Work) {
        tally.one(match (self.plan.kind, work.verb) {
            (Kind::Datagrams, _) => Count::Datagram,
            (Kind::Group, _) => Count::GroupDatagram,
            (Kind::Frames, _) => Count::Frame,
            (Kind::Unreliable, Verb::Send { .. }) => Count::UcSend,
            (Kind::Unreliable, _) => Count::UcWrite,
            (_, Verb::Send { closes: Some(_), .. }) => Count::SendInvalidate,
            (_, Verb::Send { immediate: Some(_), .. }) => Count::RcSendImmediate,
            (_, Verb::Send { .. }) => Count::RcSend,
            (_, Verb::Write { immediate: Some(_), .. }) => Count::RcWriteImmediate,
            (_, Verb::Write { .. }) => Count::RcWrite,
            (_, Verb::Read { .. }) => Count::Read,
            (_, Verb::FetchAdd { .. }) => Count::FetchAdd,
            (_, Verb::CompareSwap { .. }) => Count::CompareSwap,
            (_, Verb::AtomicWrite { .. }) => Count::AtomicWrite,
            (_, Verb::Bind) => Count::Bind,
            (_, Verb::Invalidate) => Count::Invalidate,
        });
        for (count, is_so) in [
            (Count::Inline, work.is_inline),
            (Count::Batched, work.is_batched),
            (Count::Fenced, work.is_fenced),
            (Count::ThroughWindow, work.key == Key::Window),
            (Count::Looped, self.plan.nodes[0] == self.plan.nodes[1]),
            (Count::OverIpv6, self.plan.family == 1 && self.plan.kind != Kind::Frames),
        ] {
            tally.add(count, is_so.into());
        }
    }
}
