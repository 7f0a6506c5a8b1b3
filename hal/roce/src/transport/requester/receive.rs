//! Acting on the peer's responses.

use bareverbs::raw::Operation;
use bareverbs::{RnrDelay, Status};

use super::state::{Requester, Signal, Work};
use crate::counters::{Dropped, count};
use crate::memory::Writing;
use crate::transport::context::{Env, Fault, Terms};
use crate::wire::{Kind, Nak, Packet, Syndrome};

/// The RNR retry count that never runs out.
const FOR_EVER: u8 = 7;

impl Requester {
    #[inline]
    pub(in crate::transport) fn receive(
        &mut self,
        terms: &Terms,
        env: &mut Env,
        packet: &Packet<'_>,
    ) -> Result<(), Fault> {
        let outstanding = self.ahead(self.frontier);
        let earlier = packet.bth.psn().since(self.oldest.psn);
        let earlier = earlier.filter(|&earlier| earlier < outstanding).ok_or(Dropped::Stale)?;
        let syndrome = packet.aeth().map_or(Some(Syndrome::Ack), |aeth| aeth.syndrome());
        let syndrome =
            syndrome.filter(|&syndrome| packet.kind() == Kind::Ack || syndrome == Syndrome::Ack);
        let syndrome = syndrome.ok_or(Dropped::Malformed)?;

        // Every response acknowledges the packets before its own, and a plain ACK its own too.
        let is_plain = packet.kind() == Kind::Ack && syndrome == Syndrome::Ack;
        if !self.acknowledge(terms, env, earlier.wrapping_add(is_plain.into())) {
            self.on_loss(terms, env)?;
            return Err(Dropped::OutOfSequence.into());
        }
        let failure = match syndrome {
            Syndrome::Ack if is_plain => return Ok(()),
            Syndrome::Ack => return self.on_data(terms, env, packet),
            Syndrome::Rnr(delay) => return self.on_rnr(terms, env, delay),
            Syndrome::Nak(Nak::Sequence) => {
                count(&mut env.counters.sequence_naks_received);
                return self.on_loss(terms, env);
            }
            Syndrome::Nak(Nak::InvalidRequest) => Status::RemoteInvalidRequest,
            Syndrome::Nak(Nak::Access) => Status::RemoteAccessError,
            Syndrome::Nak(Nak::Operation) => Status::RemoteOperationError,
        };
        Err(self.fail(terms, &mut env.cqs, failure))
    }

    /// Takes the oldest `packets` as delivered, and says whether that held for all of them. It stops
    /// at a read or atomic, whose own response must then have been lost.
    #[inline]
    fn acknowledge(&mut self, terms: &Terms, env: &mut Env, packets: u32) -> bool {
        // `left` counts from the start of the first request that is not finished.
        let (mut left, mut finished, mut unreported) =
            (packets.wrapping_add(self.oldest.packet), 0usize, None);
        let mut undelivered = 0;
        for work in self.queue.works() {
            if work.is_answered() {
                undelivered = left.min(packets);
                break;
            }
            let Some(rest) = left.checked_sub(work.packets) else { break };
            (left, finished) = (rest, finished.wrapping_add(1));
            match work.signal {
                Signal::Always => {
                    unreported = None;
                    work.complete(terms, &mut env.cqs);
                }
                Signal::Lazily => unreported = Some(work),
                Signal::Never => {}
            }
        }
        unreported.into_iter().for_each(|work| work.complete(terms, &mut env.cqs));
        if undelivered < packets {
            self.queue.discard(finished);
            self.next.request = self.next.request.saturating_sub(finished);
            self.oldest.psn = self.oldest.psn.after(packets.wrapping_sub(undelivered));
            self.oldest.packet = left.wrapping_sub(undelivered);
            self.after_progress(terms, env);
        }
        undelivered == 0
    }

    /// Moves `oldest` on by a packet, and gives its request if that finishes it.
    #[inline]
    fn advance(&mut self) -> Option<Work> {
        self.oldest.psn = self.oldest.psn.after(1);
        self.oldest.packet = self.oldest.packet.wrapping_add(1);
        if self.oldest.packet < self.queue.work(0)?.packets {
            return None;
        }
        self.oldest.packet = 0;
        self.next.request = self.next.request.saturating_sub(1);
        self.queue.pop()
    }

    #[inline]
    fn after_progress(&mut self, terms: &Terms, env: &Env) {
        // A late answer may overtake the packets that are being sent again.
        if self.ahead(self.next.psn) == 0 {
            self.go_back();
        }
        if self.is_timing {
            self.time_round_trip(terms, env.now);
        }
        let is_waiting = self.oldest.psn != self.frontier;
        self.note_progress(terms, self.patience.deadline(env.now).filter(|_| is_waiting));
    }

    /// Takes in the response that the oldest packet is waiting for.
    #[inline]
    fn on_data(&mut self, terms: &Terms, env: &mut Env, packet: &Packet<'_>) -> Result<(), Fault> {
        let (work, list) = self.queue.target().ok_or(Dropped::Stale)?;
        let original = packet.original().map(|word| word.get().to_ne_bytes());
        let data = original.as_ref().map_or(packet.payload, |word| word);
        let offset = terms.bytes(self.oldest.packet);
        // A read that was asked for again mixes two runs of first, middle and last, so only the
        // length tells whether a packet fits.
        let is_word =
            matches!(work.operation, Operation::CompareSwap { .. } | Operation::FetchAdd { .. });
        let fits = work.is_answered()
            && is_word == original.is_some()
            && data.len() == work.len.wrapping_sub(offset).min(terms.mtu.bytes()) as usize;
        if !fits {
            return Err(self.fail(terms, &mut env.cqs, Status::BadResponse));
        }
        match env.memory.local::<Writing>(terms.pd, list) {
            Some(list) => list.write(offset, data),
            None => return Err(self.fail(terms, &mut env.cqs, Status::LocalProtectionError)),
        }
        if let Some(done) = self.advance().filter(|done| done.signal != Signal::Never) {
            done.complete(terms, &mut env.cqs);
        }
        if self.oldest.packet.checked_rem(self.read_part()) == Some(0) {
            self.fetches = self.fetches.saturating_sub(1);
        }
        self.after_progress(terms, env);
        Ok(())
    }

    #[cold]
    fn on_loss(&mut self, terms: &Terms, env: &mut Env) -> Result<(), Fault> {
        if self.recovering || self.awaits_rnr {
            return Ok(());
        }
        self.recovering = true;
        self.expect_loss(terms, env.now);
        self.retry(terms, &mut env.cqs)
    }

    #[cold]
    fn on_rnr(&mut self, terms: &Terms, env: &mut Env, delay: RnrDelay) -> Result<(), Fault> {
        count(&mut env.counters.rnr_naks_received);
        if self.awaits_rnr {
            return Ok(());
        }
        match self.rnr_retries_left {
            0 => return Err(self.fail(terms, &mut env.cqs, Status::RnrRetryExceeded)),
            FOR_EVER => {}
            left => self.rnr_retries_left = left.wrapping_sub(1),
        }
        // The peer is there, so losses before this count no longer: over a long wait they would add
        // up to a failure.
        self.retries_left = terms.attr.retry_count();
        self.go_back();
        (self.awaits_rnr, self.recovering, self.is_timing) = (true, false, false);
        self.deadline = Some(env.now.after(delay.duration()));
        Ok(())
    }
}
