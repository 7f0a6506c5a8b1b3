//! An agent's messages on their way out, until they have been answered or have failed.
//!
//! A message of one datagram is a transfer that nobody acknowledges. A long one goes back to its first
//! unacknowledged segment after a timeout.

use core::time::Duration;

use zerocopy::IntoBytes;

use super::post::{Post, is_same_peer};
use super::rmpp::{self, PAYLOAD_LEN, Reason};
use super::store::{Chain, Place, Store};
use crate::error::ensure;
use crate::mad::{Datagram, Header, MAD_LEN, Patience, Received};
use crate::storage::Block;
use crate::{Arena, Error, Instant, MadAddress, Result, Status};

/// The most segments of one message that go in one poll.
const BURST: u32 = 16;
/// How soon a datagram that the provider could not take is offered again.
const PROVIDER_RETRY: Duration = Duration::from_millis(1);

pub(super) struct Outbox {
    messages: Block<Option<Outgoing>>,
    store: Store,
}

/// So many segments, and the place of the one after them.
#[derive(Clone, Copy)]
struct Cursor(u32, Place);

pub(super) struct Outgoing {
    to: MadAddress,
    header: Header,
    chain: Chain,
    is_rmpp: bool,
    awaits_response: bool,
    sent: Cursor,
    acked: Cursor,
    /// The last segment that the peer has room for.
    window: u32,
    /// The most segments of its response that have come.
    heard: u32,
    patience: Patience,
    retries_left: u8,
    /// The end of this try, once it has started.
    deadline: Option<Instant>,
    /// Why it has failed, and its turn among what the agent has to receive.
    failure: Option<(Error, u64)>,
}

impl Outbox {
    pub(super) const fn bytes(depth: u32, datagrams: u32) -> usize {
        Arena::bytes_for::<Option<Outgoing>>(depth as usize).saturating_add(Store::bytes(datagrams))
    }

    pub(super) fn new(arena: Arena, depth: u32, datagrams: u32) -> Result<Self> {
        Ok(Self {
            messages: arena.block(depth as usize, |_| None)?,
            store: Store::new(arena, datagrams)?,
        })
    }

    /// Takes a copy of a message. It goes by RMPP if `repeated` says how many bytes of headers each
    /// segment has.
    pub(super) fn push(
        &mut self,
        to: &MadAddress,
        (header, rest): (Header, &[u8]),
        repeated: Option<usize>,
        patience: Patience,
    ) -> Result<()> {
        let is_twin =
            |old: &Outgoing| old.header.is_with(&header) && old.header.method() == header.method();
        let is_new = self.find(|old| is_twin(old) && is_same_peer(&old.to, to)).is_none();
        ensure(is_new, Status::AddressInUse, "that transaction is still under way")?;
        let is_long_response = repeated.is_some() && header.method().is_response();
        let is_fair = !is_long_response || !self.has_its_share(to);
        ensure(is_fair, Status::NoMoreEntries, "that peer's share of the agent")?;
        let full = Error::new(Status::NoMoreEntries, "the agent's depth");
        let slot = self.messages.iter_mut().find(|slot| slot.is_none()).ok_or(full)?;
        let chain = divide(&mut self.store, header, rest, repeated)?;
        let (start, is_patient) = (Cursor(0, chain.first), !patience.timeout().is_zero());
        let patience = if is_patient { patience } else { Patience::DEFAULT };
        *slot = Some(Outgoing {
            to: *to,
            header,
            chain,
            is_rmpp: repeated.is_some(),
            awaits_response: is_patient && !header.method().is_response(),
            sent: start,
            acked: start,
            window: 1,
            heard: 0,
            patience,
            retries_left: patience.retries(),
            deadline: None,
            failure: None,
        });
        Ok(())
    }

    /// Whether long responses to a peer, which go at its pace, have half of the slots or datagrams.
    fn has_its_share(&self, peer: &MadAddress) -> bool {
        let (mut slots, mut datagrams) = (0usize, 0usize);
        for it in self.messages.iter().flatten() {
            if it.is_rmpp && it.header.method().is_response() && is_same_peer(&it.to, peer) {
                slots = slots.wrapping_add(1);
                datagrams = datagrams.wrapping_add(it.chain.len as usize);
            }
        }
        slots >= self.messages.len().div_ceil(2) || datagrams >= self.store.capacity().div_ceil(2)
    }

    /// The slot of a message that is under way.
    fn find(&self, which: impl Fn(&Outgoing) -> bool) -> Option<usize> {
        self.messages
            .iter()
            .position(|slot| slot.as_ref().is_some_and(|it| it.failure.is_none() && which(it)))
    }

    /// The slot of the request that a message with `header` answers.
    pub(super) fn request_for(&self, from: &MadAddress, header: &Header) -> Option<usize> {
        // A response may come from another LID than was asked, such as by a directed route.
        let is_its_peer = |to: &MadAddress| {
            !(to.path().is_global() || from.path().is_global()) || is_same_peer(to, from)
        };
        self.find(|it| it.awaits_response && it.header.is_with(header) && is_its_peer(&it.to))
    }

    /// The slot of the long message that a packet with `header` goes back for, unless all of it has
    /// arrived.
    pub(super) fn transfer_for(&self, from: &MadAddress, header: &Header) -> Option<usize> {
        let is_reverse = |it: &Outgoing| {
            it.is_unacknowledged() && it.header.method() == header.method().reversed()
        };
        self.find(|it| is_reverse(it) && it.header.is_with(header) && is_same_peer(&it.to, from))
    }

    /// Whether the response to a request with `header` is on its way.
    pub(super) fn is_answering(&self, from: &MadAddress, header: &Header) -> bool {
        let is_response =
            |it: &Outgoing| it.header.method().is_response() && it.header.is_with(header);
        self.find(|it| is_response(it) && is_same_peer(&it.to, from)).is_some()
    }

    pub(super) fn remove(&mut self, slot: usize) {
        if let Some(message) = self.messages.get_mut(slot).and_then(Option::take) {
            self.store.release(message.chain);
        }
    }

    pub(super) fn fail(&mut self, slot: usize, error: Error, post: &mut Post<'_>) {
        if let Some(Some(message)) = self.messages.get_mut(slot) {
            message.failure = Some((error, post.next_turn()));
        }
    }

    /// Notes that a segment of a request's response has come, so that the whole request has arrived. A
    /// response that starts again gets no more time until it is further than before.
    pub(super) fn note_progress(&mut self, slot: usize, segment: u32) {
        if let Some(Some(message)) = self.messages.get_mut(slot)
            && segment > message.heard
        {
            message.heard = segment;
            let all = Cursor(message.chain.len, message.chain.first);
            (message.sent, message.acked) = (all, all);
            message.start_afresh();
        }
    }

    pub(super) fn on_ack(
        &mut self,
        slot: usize,
        ack: &Datagram,
        (segment, window): (u32, u32),
        post: &mut Post<'_>,
    ) {
        let Some(Some(message)) = self.messages.get_mut(slot) else { return };
        if segment > message.chain.len.min(message.window) {
            return self.abort(slot, ack, Reason::SegmentTooLarge, post);
        }
        let Some(news) = segment.checked_sub(message.acked.0) else { return };
        message.window = message.window.max(window);
        if news == 0 {
            return;
        }
        message.acked = Cursor(segment, self.store.after(message.acked.1, news));
        if message.sent.0 < segment {
            message.sent = message.acked;
        }
        message.start_afresh();
        match (segment == message.chain.len, message.awaits_response) {
            // This turns the transfer round: the response may start.
            (true, true) => post.tell(&message.to, &rmpp::ack(ack, 0, 1)),
            (true, false) => self.remove(slot),
            (false, _) => {}
        }
    }

    /// Gives up on a transfer, because of a packet of its receiver's.
    pub(super) fn abort(
        &mut self,
        slot: usize,
        packet: &Datagram,
        reason: Reason,
        post: &mut Post<'_>,
    ) {
        if let Some(Some(message)) = self.messages.get(slot) {
            post.tell(&message.to, &rmpp::end(packet, false, reason));
        }
        self.fail(slot, Error::new(Status::RemoteError, "the peer broke the rules of RMPP"), post);
    }

    /// Sends what is due, and gives the next deadline.
    pub(super) fn run(&mut self, post: &mut Post<'_>) -> Option<Instant> {
        let mut next = None;
        for slot in 0..self.messages.len() {
            let Some(Some(message @ Outgoing { failure: None, .. })) = self.messages.get_mut(slot)
            else {
                continue;
            };
            match message.run(&self.store, post) {
                Ok(None) => self.remove(slot),
                Ok(due) => next = Instant::earliest(next, due),
                Err(error) => self.fail(slot, error, post),
            }
        }
        next
    }

    /// The turn and the slot of the oldest failure.
    pub(super) fn oldest_failure(&self) -> Option<(u64, usize)> {
        let slots = self.messages.iter().enumerate();
        slots.filter_map(|(slot, message)| Some((message.as_ref()?.failure?.1, slot))).min()
    }

    pub(super) fn take_failure(&mut self, slot: usize, into: &mut [u8]) -> Option<Received> {
        let message = self.messages.get(slot)?.as_ref()?;
        let Some(room) = into.first_chunk_mut() else {
            return Some(Received::TooLong { needed: MAD_LEN });
        };
        *room = *self.store.get(message.chain.first);
        let failed = Received::Failed { to: message.to, len: MAD_LEN, error: message.failure?.0 };
        self.remove(slot);
        Some(failed)
    }
}

impl Outgoing {
    const fn is_unacknowledged(&self) -> bool {
        self.is_rmpp && self.acked.0 < self.chain.len
    }

    const fn start_afresh(&mut self) {
        (self.deadline, self.retries_left) = (None, self.patience.retries());
    }

    /// Gives when it next needs a call, or `None` if it is done.
    fn run(&mut self, store: &Store, post: &mut Post<'_>) -> Result<Option<Instant>> {
        let now = post.now;
        if self.deadline.take_if(|deadline| *deadline <= now).is_some() {
            let Some(left) = self.retries_left.checked_sub(1) else {
                if self.is_unacknowledged() {
                    post.tell(
                        &self.to,
                        &rmpp::end(store.get(self.chain.first), true, Reason::TooManyRetries),
                    );
                }
                return Err(Error::new(Status::Timeout, "the peer did not answer"));
            };
            (self.retries_left, self.sent) = (left, self.acked);
        }
        let deadline = *self.deadline.get_or_insert(now.after(self.patience.timeout()));
        for _ in 0..BURST {
            let Cursor(sent, place) = self.sent;
            if sent >= self.chain.len.min(self.window) {
                return Ok((self.is_rmpp || self.awaits_response).then_some(deadline));
            }
            match post.send(&self.to, store.get(place)) {
                Err(error) if error.status() == Status::Pending => {
                    return Ok(Some(deadline.min(now.after(PROVIDER_RETRY))));
                }
                outcome => outcome?,
            }
            self.sent = Cursor(sent.wrapping_add(1), store.after(place, 1));
        }
        Ok(Some(now))
    }
}

/// Stores a message as its datagrams.
fn divide(
    store: &mut Store,
    header: Header,
    rest: &[u8],
    repeated: Option<usize>,
) -> Result<Chain> {
    let kept = repeated.unwrap_or(MAD_LEN).saturating_sub(Header::LEN);
    let (headers, data) = rest.split_at_checked(kept).unwrap_or((rest, &[]));
    let room = MAD_LEN.saturating_sub(repeated.unwrap_or(0)).max(1);
    let total = data.len().div_ceil(room).max(1);
    ensure(total <= store.capacity(), Status::BufferOverflow, "the agent's datagrams")?;
    let full = Error::new(Status::NoMoreEntries, "the agent's datagrams");
    let total = u32::try_from(total).ok().filter(|&total| total <= store.free()).ok_or(full)?;
    let pad = (total as usize).saturating_mul(room).saturating_sub(data.len());
    let last_len = PAYLOAD_LEN.saturating_sub(u32::try_from(pad).unwrap_or(0));

    let mut parts = data.chunks(room);
    let mut datagram = |segment| {
        let mut mad = [0; MAD_LEN];
        let padded = headers.iter().chain(core::iter::repeat(&0)).take(kept);
        let bytes = header.as_bytes().iter().chain(padded).chain(parts.next().unwrap_or_default());
        mad.iter_mut().zip(bytes).for_each(|(to, from)| *to = *from);
        if repeated.is_some() {
            rmpp::mark(&mut mad, segment, total, last_len);
        }
        mad
    };
    let mut chain = store.start(&datagram(1)).ok_or(full)?;
    for segment in 2..=total {
        store.extend(&mut chain, &datagram(segment));
    }
    Ok(chain)
}
