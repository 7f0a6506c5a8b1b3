//! The requester's queue, its position in it, and its timer.

use bareverbs::raw::{Operation, SendFlags, SendRequest};
use bareverbs::{AckTimeout, Arena, Instant, Psn, Result, Status};

use crate::counters::count;
use crate::cq::Cqs;
use crate::transport::context::{Env, Fault, Terms};
use crate::transport::work_queue::{Shape, WorkQueue};

/// Within a long message, an acknowledgement is asked for at least once in this many packets.
const ACK_INTERVAL: u32 = 16;

/// When a request that succeeds gets a completion.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::transport) enum Signal {
    Never,
    /// Unless one for a later request is made at the same time.
    Lazily,
    Always,
}

#[derive(Clone, Copy)]
pub(in crate::transport) struct Work {
    pub(super) wr_id: u64,
    pub(super) operation: Operation,
    pub(super) immediate: Option<u32>,
    pub(super) len: u32,
    pub(super) packets: u32,
    pub(super) flags: SendFlags,
    pub(super) signal: Signal,
}

impl Work {
    pub(in crate::transport) const FILLER: Self = Self {
        wr_id: 0,
        operation: Operation::Send,
        immediate: None,
        len: 0,
        packets: 0,
        flags: SendFlags::empty(),
        signal: Signal::Never,
    };

    /// Whether only a response of its own completes it, and no acknowledgement.
    #[inline]
    pub(super) const fn is_answered(&self) -> bool {
        self.operation.fetches() || matches!(self.operation, Operation::AtomicWrite { .. })
    }

    #[inline]
    pub(super) fn complete(&self, terms: &Terms, cqs: &mut Cqs) {
        let completion = terms.completion(self.wr_id, self.operation.opcode(), Status::Success);
        cqs.push(terms.send_cq, completion.with_byte_len(self.len));
    }
}

/// A packet of the send queue.
#[derive(Clone, Copy)]
pub(super) struct Cursor {
    pub(super) psn: Psn,
    /// Its request, counted from the oldest.
    pub(super) request: usize,
    /// Its number within that request.
    pub(super) packet: u32,
}

pub(in crate::transport) struct Requester {
    pub(in crate::transport) queue: WorkQueue<Work>,
    pub(super) oldest: Cursor,
    pub(super) next: Cursor,
    /// The first PSN that has never been sent.
    pub(super) frontier: Psn,
    pub(super) window: u32,
    /// A packet asks for an acknowledgement if its PSN has none of these bits.
    pub(super) ack_mask: u32,
    /// The reads and atomics between `oldest` and `next`.
    pub(super) fetches: u8,
    pub(super) retries_left: u8,
    pub(super) rnr_retries_left: u8,
    /// We have gone back to `oldest`, so more signs of the same loss are no news.
    pub(super) recovering: bool,
    /// The timer is for an RNR delay, and nothing is sent until it ends.
    pub(super) awaits_rnr: bool,
    /// We have gone back, and the next progress shows how long a round trip takes.
    pub(super) is_timing: bool,
    /// What the timer is set to: the ACK timeout, or [less](super::patience).
    pub(super) patience: AckTimeout,
    pub(in crate::transport) deadline: Option<Instant>,
}

impl Requester {
    pub(in crate::transport) const fn bytes(shape: Shape) -> usize {
        WorkQueue::<Work>::bytes(shape)
    }

    pub(in crate::transport) fn new(arena: Arena, shape: Shape, window: u32) -> Result<Self> {
        let start = Cursor { psn: Psn::new(0), request: 0, packet: 0 };
        Ok(Self {
            queue: WorkQueue::new(arena, shape, Work::FILLER)?,
            oldest: start,
            next: start,
            frontier: start.psn,
            window,
            ack_mask: ACK_INTERVAL - 1,
            fetches: 0,
            retries_left: 0,
            rnr_retries_left: 0,
            recovering: false,
            awaits_rnr: false,
            is_timing: false,
            patience: AckTimeout::NEVER,
            deadline: None,
        })
    }

    /// Forgets all requests, and starts again at the terms' PSN.
    pub(in crate::transport) fn restart(&mut self, terms: &Terms) {
        self.queue.clear();
        self.frontier = terms.attr.send_psn();
        self.oldest = Cursor { psn: self.frontier, request: 0, packet: 0 };
        self.start_over(terms);
    }

    #[inline]
    pub(in crate::transport) fn post(
        &mut self,
        terms: &Terms,
        request: &SendRequest<'_>,
        signal: Signal,
    ) -> Result<()> {
        let len = u32::try_from(request.payload().byte_len()).unwrap_or(u32::MAX);
        let work = Work {
            wr_id: request.wr_id(),
            operation: request.operation(),
            immediate: request.immediate(),
            len,
            packets: terms.packets(len),
            flags: request.flags(),
            signal,
        };
        self.queue.push(work, request.payload(), "send_depth")
    }

    pub(in crate::transport) const fn queued(&self) -> usize {
        self.queue.len()
    }

    /// Completes every request as flushed.
    pub(in crate::transport) fn flush(&mut self, terms: &Terms, cqs: &mut Cqs) {
        while let Some(work) = self.queue.pop() {
            cqs.push(
                terms.send_cq,
                terms.completion(work.wr_id, work.operation.opcode(), Status::Flushed),
            );
        }
        self.oldest = Cursor { psn: self.frontier, request: 0, packet: 0 };
        self.go_back();
        self.deadline = None;
    }

    /// Takes the oldest request, which no later one has overtaken, as done.
    #[inline]
    pub(super) fn finish(&mut self, terms: &Terms, cqs: &mut Cqs) {
        if let Some(done) = self.queue.pop().filter(|done| done.signal != Signal::Never) {
            done.complete(terms, cqs);
        }
    }

    /// Packets that are held to a rate each ask for an acknowledgement, or the timer might run out
    /// between two that do.
    pub(in crate::transport) const fn set_paced(&mut self, is_paced: bool) {
        self.ack_mask = if is_paced { 0 } else { ACK_INTERVAL - 1 };
    }

    /// Whether the next timeout would be the last.
    pub(in crate::transport) fn is_at_last_try(&self, terms: &Terms) -> bool {
        self.retries_left == 0 && !self.awaits_rnr && self.is_patient(terms)
    }

    /// Sends all that is unacknowledged again, with a fresh set of retries.
    pub(in crate::transport) fn start_over(&mut self, terms: &Terms) {
        self.be_patient(terms);
        self.go_back();
        self.note_progress(terms, None);
    }

    /// Completes the oldest request with an error.
    #[cold]
    pub(super) fn fail(&mut self, terms: &Terms, cqs: &mut Cqs, status: Status) -> Fault {
        if let Some(work) = self.queue.pop() {
            cqs.push(terms.send_cq, terms.completion(work.wr_id, work.operation.opcode(), status));
        }
        Fault::Fatal(None)
    }

    pub(in crate::transport) const fn next_new_psn(&self) -> Psn {
        self.frontier
    }

    /// Whether a request has started and not finished.
    pub(in crate::transport) fn is_busy(&self) -> bool {
        self.oldest.psn != self.frontier || self.oldest.packet > 0
    }

    /// Whether there is a packet to send, window permitting.
    #[inline]
    pub(in crate::transport) fn has_work(&self) -> bool {
        self.queue.work(self.next.request).is_some()
    }

    /// How many PSNs are between `oldest` and `psn`.
    #[inline]
    pub(super) fn ahead(&self, psn: Psn) -> u32 {
        psn.since(self.oldest.psn).unwrap_or(0)
    }

    /// The most packets that one READ on the wire asks for. A longer read goes out in parts of this
    /// size, so that the window paces responses as it does requests.
    #[inline]
    pub(super) const fn read_part(&self) -> u32 {
        self.window.div_ceil(2)
    }

    pub(super) const fn go_back(&mut self) {
        self.next = self.oldest;
        self.fetches = 0;
    }

    /// Gives the oldest packet a fresh set of retries and a fresh timer.
    #[inline]
    pub(super) fn note_progress(&mut self, terms: &Terms, deadline: Option<Instant>) {
        (self.retries_left, self.rnr_retries_left) =
            (terms.attr.retry_count(), terms.attr.rnr_retry());
        (self.recovering, self.awaits_rnr) = (false, false);
        self.deadline = deadline;
    }

    /// Starts the timer, unless it runs.
    #[inline]
    pub(in crate::transport) fn start_timer(&mut self, now: Instant) {
        if self.deadline.is_none() {
            self.deadline = self.patience.deadline(now);
        }
    }

    /// Goes back to the oldest packet, at the cost of a retry.
    pub(super) fn retry(&mut self, terms: &Terms, cqs: &mut Cqs) -> Result<(), Fault> {
        match self.retries_left.checked_sub(1) {
            Some(left) => self.retries_left = left,
            None => return Err(self.fail(terms, cqs, Status::RetryExceeded)),
        }
        self.send_again();
        Ok(())
    }

    const fn send_again(&mut self) {
        self.go_back();
        (self.deadline, self.is_timing) = (None, true);
    }

    /// Acts on a deadline that has come, and says whether the peer has been silent.
    pub(in crate::transport) fn on_timer(
        &mut self,
        terms: &Terms,
        env: &mut Env,
    ) -> Result<bool, Fault> {
        self.deadline = None;
        if core::mem::take(&mut self.awaits_rnr) {
            return Ok(false);
        } else if !self.is_patient(terms) {
            count(&mut env.counters.early_retries);
            self.back_off(terms);
            self.send_again();
            return Ok(false);
        }
        count(&mut env.counters.timeouts);
        self.recovering = false;
        self.retry(terms, &mut env.cqs).map(|()| true)
    }
}
