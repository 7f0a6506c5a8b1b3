//! An agent's messages on their way in, until the program takes them.

use core::time::Duration;

use super::post::{Post, is_same_peer};
use super::rmpp::{self, PAYLOAD_LEN, Reason};
use super::store::{Chain, Store};
use crate::counter::count;
use crate::mad::{Datagram, Header, MAD_LEN, Received};
use crate::storage::{Block, Ring};
use crate::{Arena, Instant, MadAddress, Result};

/// How many segments a sender may send between two acknowledgements.
const WINDOW: u32 = 16;
/// How long a transfer may go without a new segment, and how long one that has ended is remembered.
const LINGER: Duration = Duration::from_secs(10);

pub(super) struct Inbox {
    messages: Block<Option<Incoming>>,
    store: Store,
    /// The latest transfers to have ended, whose last acknowledgement may have been lost.
    ended: Ring<Ended>,
}

struct Incoming {
    from: MadAddress,
    header: Header,
    chain: Chain,
    state: State,
}

impl Incoming {
    const fn is_arriving(&self) -> bool {
        matches!(self.state, State::Arriving { .. })
    }
}

#[derive(Clone, Copy)]
enum State {
    /// `len` is the payload's, as the first segment gave it, or 0.
    Arriving { len: u32, window: u32, deadline: Instant },
    /// `repeated` is how many bytes of headers each of its datagrams has.
    Whole { turn: u64, len: usize, repeated: usize },
}

#[derive(Clone, Copy)]
struct Ended {
    from: MadAddress,
    header: Header,
    segments: u32,
    until: Instant,
}

/// What became of a segment.
#[derive(PartialEq, Eq)]
pub(super) enum Arrival {
    Dropped,
    /// Its message has this many segments so far.
    Progress(u32),
    Whole,
    /// Its message is longer than the agent has room for.
    TooLong,
}

fn is_of((from, header): (&MadAddress, &Header), (peer, other): (&MadAddress, &Header)) -> bool {
    header.is_with(other) && header.method() == other.method() && is_same_peer(from, peer)
}

impl Inbox {
    pub(super) const fn bytes(depth: u32, datagrams: u32) -> usize {
        Arena::bytes_for::<Option<Incoming>>(depth as usize)
            .saturating_add(Store::bytes(datagrams))
            .saturating_add(Ring::<Ended>::bytes(depth))
    }

    pub(super) fn new(arena: Arena, depth: u32, datagrams: u32, has_rmpp: bool) -> Result<Self> {
        let header = Header::of_datagram(&[0; MAD_LEN]);
        let nothing = Ended { from: MadAddress::ZERO, header, segments: 0, until: Instant::ZERO };
        Ok(Self {
            messages: arena.block(depth as usize, |_| None)?,
            store: Store::new(arena, datagrams)?,
            ended: Ring::new(arena, if has_rmpp { depth } else { 0 }, nothing)?,
        })
    }

    /// Takes a message of one datagram in, if there is room.
    pub(super) fn push(
        &mut self,
        from: &MadAddress,
        mad: &Datagram,
        post: &mut Post<'_>,
    ) -> Arrival {
        let state = State::Whole { turn: post.next_turn(), len: MAD_LEN, repeated: 0 };
        self.insert(from, mad, state, post).map_or(Arrival::Dropped, |_| Arrival::Whole)
    }

    fn insert(
        &mut self,
        from: &MadAddress,
        mad: &Datagram,
        state: State,
        post: &mut Post<'_>,
    ) -> Option<usize> {
        self.make_room(from, post);
        let slot = self.messages.iter_mut().enumerate().find(|(_, slot)| slot.is_none());
        let Some(((index, slot), chain)) =
            slot.and_then(|slot| Some((slot, self.store.start(mad)?)))
        else {
            count(&mut post.counters.no_room);
            return None;
        };
        *slot = Some(Incoming { from: *from, header: Header::of_datagram(mad), chain, state });
        Some(index)
    }

    /// How many unfinished transfers a peer has, and how many datagrams they have.
    fn held_by(&self, peer: &MadAddress) -> (usize, usize) {
        let its = self.messages.iter().flatten();
        its.filter(|it| it.is_arriving() && is_same_peer(&it.from, peer)).fold((0, 0), |sum, it| {
            (sum.0.wrapping_add(1), sum.1.wrapping_add(it.chain.len as usize))
        })
    }

    /// If no datagram is free, stops a transfer of another peer's whose unfinished ones have most of them.
    fn make_room(&mut self, asker: &MadAddress, post: &mut Post<'_>) {
        if self.store.free() > 0 {
            return;
        }
        let is_greedy = |it: &Incoming| {
            it.is_arriving()
                && !is_same_peer(&it.from, asker)
                && self.held_by(&it.from).1 > self.store.capacity() / 2
        };
        if let Some(slot) = self.messages.iter().position(|it| it.as_ref().is_some_and(is_greedy)) {
            count(&mut post.counters.no_room);
            self.give_up(slot, Reason::NoRoom, post);
        }
    }

    /// Forgets an unfinished transfer, and tells its sender.
    fn give_up(&mut self, slot: usize, reason: Reason, post: &mut Post<'_>) {
        if let Some(Some(Incoming { from, chain, .. })) = self.messages.get(slot) {
            post.tell(from, &rmpp::end(self.store.get(chain.first), false, reason));
        }
        self.remove(slot);
    }

    /// The slot of the unfinished transfer that a packet with `header` is of.
    fn transfer(&self, from: &MadAddress, header: &Header) -> Option<usize> {
        self.messages.iter().position(|slot| {
            slot.as_ref()
                .is_some_and(|it| it.is_arriving() && is_of((from, header), (&it.from, &it.header)))
        })
    }

    /// Forgets the unfinished transfer that a packet with `header` is of, and says whether there was one.
    pub(super) fn abandon(&mut self, from: &MadAddress, header: &Header) -> bool {
        self.transfer(from, header).map(|slot| self.remove(slot)).is_some()
    }

    fn remove(&mut self, slot: usize) {
        if let Some(message) = self.messages.get_mut(slot).and_then(Option::take) {
            self.store.release(message.chain);
        }
    }

    /// Acknowledges a segment again if its transfer has ended, and says whether that is so.
    pub(super) fn repeats_ended(
        &self,
        from: &MadAddress,
        mad: &Datagram,
        post: &mut Post<'_>,
    ) -> bool {
        let header = Header::of_datagram(mad);
        let is_its =
            |it: &&Ended| post.now < it.until && is_of((from, &header), (&it.from, &it.header));
        let Some(ended) = self.ended.iter().find(is_its) else { return false };
        count(&mut post.counters.duplicates);
        post.tell(from, &rmpp::ack(mad, ended.segments, ended.segments));
        true
    }

    pub(super) fn on_segment(
        &mut self,
        from: &MadAddress,
        mad: &Datagram,
        (segment, is_last, len): (u32, bool, u32),
        post: &mut Post<'_>,
    ) -> Arrival {
        let header = Header::of_datagram(mad);
        let placed = match self.transfer(from, &header) {
            Some(slot) => {
                self.make_room(from, post);
                self.extend(slot, mad, segment, post)
            }
            None if segment > 1 => {
                count(&mut post.counters.unmatched);
                Ok(None)
            }
            None if len.div_ceil(PAYLOAD_LEN) as usize > self.store.capacity() => {
                Err(Reason::NoRoom)
            }
            // The other half is for other peers. This one sends its segment again.
            None if !header.method().is_response()
                && self.held_by(from).0 >= self.messages.len().div_ceil(2) =>
            {
                count(&mut post.counters.no_room);
                Ok(None)
            }
            None => Ok(self.insert(
                from,
                mad,
                State::Arriving { len, window: 1, deadline: post.now },
                post,
            )),
        };
        let outcome = placed.and_then(|slot| {
            slot.map_or(Ok(Arrival::Dropped), |slot| {
                self.after_segment(slot, mad, is_last.then_some(len), post)
            })
        });
        outcome.unwrap_or_else(|reason| {
            self.abandon(from, &header);
            post.tell(from, &rmpp::end(mad, false, reason));
            let is_too_long = reason == Reason::NoRoom;
            count(if is_too_long { &mut post.counters.no_room } else { &mut post.counters.broken });
            if is_too_long { Arrival::TooLong } else { Arrival::Dropped }
        })
    }

    /// Adds a segment to its transfer, and gives `slot` back if it was the next.
    fn extend(
        &mut self,
        slot: usize,
        mad: &Datagram,
        segment: u32,
        post: &mut Post<'_>,
    ) -> Result<Option<usize>, Reason> {
        let Some(Some(Incoming { from, chain, state: State::Arriving { window, .. }, .. })) =
            self.messages.get_mut(slot)
        else {
            return Ok(None);
        };
        if segment == chain.len.wrapping_add(1) {
            return self.store.extend(chain, mad).map(|()| Some(slot)).ok_or(Reason::NoRoom);
        }
        count(if segment <= chain.len {
            &mut post.counters.duplicates
        } else {
            &mut post.counters.unmatched
        });
        // Telling the sender how far we are spares it the segments that have come, and gives it its
        // retries back. Once for each burst is enough, so the other segments get no answer.
        if segment == chain.len || segment == *window {
            post.tell(from, &rmpp::ack(mad, chain.len, *window));
        }
        Ok(None)
    }

    /// Acknowledges a transfer's newest segment if that is due. `last_len` is set if it is the last.
    fn after_segment(
        &mut self,
        slot: usize,
        mad: &Datagram,
        last_len: Option<u32>,
        post: &mut Post<'_>,
    ) -> Result<Arrival, Reason> {
        let Some(Some(Incoming { from, header, chain, state })) = self.messages.get_mut(slot)
        else {
            return Ok(Arrival::Dropped);
        };
        let State::Arriving { len: announced, window, deadline } = state else {
            return Ok(Arrival::Dropped);
        };
        let Some(last_len) = last_len else {
            *deadline = post.now.after(LINGER);
            if chain.len >= *window {
                *window = chain.len.saturating_add(WINDOW);
                post.tell(from, &rmpp::ack(mad, chain.len, *window));
            }
            return Ok(Arrival::Progress(chain.len));
        };
        let repeated = header.class().rmpp_header_len().unwrap_or(MAD_LEN);
        let (room, earlier) = (MAD_LEN.saturating_sub(repeated), chain.len.saturating_sub(1));
        let pad = PAYLOAD_LEN.checked_sub(last_len).filter(|&pad| pad as usize <= room);
        let adds_up =
            [0, earlier.saturating_mul(PAYLOAD_LEN).saturating_add(last_len)].contains(announced);
        let pad = pad.filter(|_| adds_up).ok_or(Reason::BadLength)?;
        let len = (earlier as usize)
            .saturating_mul(room)
            .saturating_add(MAD_LEN)
            .saturating_sub(pad as usize);
        *state = State::Whole { turn: post.next_turn(), len, repeated };
        post.tell(from, &rmpp::ack(mad, chain.len, chain.len));
        let ended = Ended {
            from: *from,
            header: *header,
            segments: chain.len,
            until: post.now.after(LINGER),
        };
        self.remember(ended, post.now);
        Ok(Arrival::Whole)
    }

    /// If there is no room, the oldest is forgotten. A peer that has half displaces only its own, and
    /// those whose time is up.
    fn remember(&mut self, ended: Ended, now: Instant) {
        if self.ended.push(ended).is_some() {
            return;
        }
        let is_its = |it: &Ended| is_same_peer(&it.from, &ended.from);
        let has_half =
            self.ended.iter().filter(|it| is_its(it)).count() >= self.ended.len().div_ceil(2);
        let mut has_room = false;
        self.ended.retain(|it| {
            let may_go = !has_half || is_its(it) || it.until <= now;
            !may_go || core::mem::replace(&mut has_room, true)
        });
        self.ended.push(ended);
    }

    /// Gives up on transfers whose senders have fallen silent, and gives the next deadline.
    pub(super) fn run(&mut self, post: &mut Post<'_>) -> Option<Instant> {
        let mut next = None;
        for slot in 0..self.messages.len() {
            let Some(Some(Incoming { state: State::Arriving { deadline, .. }, .. })) =
                self.messages.get(slot)
            else {
                continue;
            };
            if post.now < *deadline {
                next = Instant::earliest(next, Some(*deadline));
            } else {
                count(&mut post.counters.broken);
                self.give_up(slot, Reason::TooSlow, post);
            }
        }
        next
    }

    /// The turn and the slot of the oldest whole message.
    pub(super) fn oldest(&self) -> Option<(u64, usize)> {
        let turn = |(slot, message): (usize, &Option<Incoming>)| match message.as_ref()?.state {
            State::Whole { turn, .. } => Some((turn, slot)),
            State::Arriving { .. } => None,
        };
        self.messages.iter().enumerate().filter_map(turn).min()
    }

    pub(super) fn take(&mut self, slot: usize, into: &mut [u8]) -> Option<Received> {
        let Incoming { from, chain, state: State::Whole { len, repeated, .. }, .. } =
            self.messages.get(slot)?.as_ref()?
        else {
            return None;
        };
        let Some(mut room) = into.get_mut(..*len) else {
            return Some(Received::TooLong { needed: *len });
        };
        let skips = core::iter::once(0).chain(core::iter::repeat(*repeated));
        for part in self.store.iter(chain).zip(skips).filter_map(|(mad, skip)| mad.get(skip..)) {
            let to = room.split_off_mut(..part.len().min(room.len()))?;
            to.copy_from_slice(part.get(..to.len())?);
        }
        let received = Received::Message { from: *from, len: *len };
        self.remove(slot);
        Some(received)
    }
}
