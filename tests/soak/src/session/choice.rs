//! Choosing an end's next request.

use std::ops::Range;

use bareverbs::{Grh, WindowType};

use super::end::End;
use super::plan::{Kind, Plan};
use super::target::Target;
use super::window::Opening;
use crate::dice::Dice;
use crate::model::{Key, Verb, Work};
use crate::node::MAX_INLINE;

/// A raw frame has no CRC, so it needs this many bytes to be told from others when one bit is wrong.
const SHORTEST_FRAME: usize = 16;

pub(super) struct Choice<'a> {
    pub(super) plan: &'a Plan,
    pub(super) own: &'a End,
    pub(super) peer: &'a End,
    pub(super) dice: &'a mut Dice,
    pub(super) may_trespass: bool,
}

impl Choice<'_> {
    pub(super) fn draw(&mut self) -> Work {
        let mut work = match (&self.peer.target, self.dice.u32(..10)) {
            (Some(target), 3..) => self.access(target),
            _ => self.send(),
        };
        // A read that is asked for again sees later changes, and needs its window still open.
        let closes = matches!(work.verb, Verb::Send { closes: Some(_), .. });
        let spoils = |it: &Work| matches!(it.verb, Verb::Read { .. }) && it.overlaps(&work);
        let needs_fence = closes || work.stores() && self.own.sends.iter().any(spoils);
        work.is_fenced = needs_fence || self.plan.kind.is_reliable() && self.dice.one_in(50);
        work.is_inline = matches!(work.verb, Verb::Send { .. } | Verb::Write { .. })
            && self.own.header.len() + work.len() <= MAX_INLINE as usize
            && self.dice.bool();
        Work { context: self.own.serial + 1, ..work }
    }

    fn send(&mut self) -> Work {
        let (plan, mtu) = (self.plan, self.plan.mtu.bytes() as usize);
        let room = self.peer.room(plan);
        let len = match plan.kind {
            Kind::Datagrams | Kind::Group => {
                self.len(mtu.min(plan.room).min(room - Grh::PREFIX_LEN))
            }
            Kind::Frames => self.len(mtu.min(room) - self.own.header.len()).max(SHORTEST_FRAME),
            _ => self.len(room.min(plan.room)),
        };
        let tied = self.peer.window.as_ref().filter(|it| it.window_type == WindowType::Two);
        let closes =
            tied.and_then(|it| Some(it.open.as_ref()?.key)).filter(|_| self.dice.one_in(8));
        let immediate = self.immediate().filter(|_| closes.is_none() && plan.kind != Kind::Frames);
        Work::new(Verb::Send { data: self.dice.noise(len), immediate, closes })
    }

    /// A request for the peer's memory.
    fn access(&mut self, target: &Target) -> Work {
        let (key, reach) = self.reach(target);
        let len = self.len(self.plan.room.min(reach.len()));
        let choice = match (self.plan.kind, key) {
            (Kind::Unreliable, _) => 0,
            (_, Key::OutOfBounds) => self.dice.u32(..6),
            _ => self.dice.u32(..9),
        };
        // No bytes need no key.
        let len = match choice {
            6.. => 8,
            _ => len.max(matches!(key, Key::OutOfBounds | Key::Stale).into()),
        };
        // Many go to the same few words, so that their order shows, or to the last ones.
        let last = reach.end - len;
        let offset = match self.dice.u32(..4) {
            _ if key == Key::OutOfBounds => last + self.dice.usize(1..=len.min(8)),
            0 => last,
            1 => self.dice.usize(reach.start..=last),
            _ => self.dice.usize(reach.start..=last.min(reach.start + 24)),
        };
        let (offset, word) = (if choice < 6 { offset } else { offset & !7 }, self.dice.u64(..));
        let verb = match choice {
            0..3 => {
                let is_stencilled = self.plan.kind == Kind::Unreliable && key == Key::Region;
                let data = if is_stencilled {
                    &target.stencil[offset..][..len]
                } else {
                    self.dice.noise(len)
                };
                Verb::Write { data, immediate: self.immediate() }
            }
            3..6 => Verb::Read { len },
            6 => Verb::FetchAdd { add: word },
            // It hits unless an outstanding request changes the word first.
            7 => Verb::CompareSwap { expected: target.image.word(offset), new: word },
            _ => Verb::AtomicWrite { value: word },
        };
        Work { offset, key, ..Work::new(verb) }
    }

    /// A key, and the part of the region that it is for.
    fn reach(&mut self, target: &Target) -> (Key, Range<usize>) {
        let window = self.peer.window.as_ref();
        let range = |opening: &Option<Opening>| Some(opening.as_ref()?.range.clone());
        match (window.and_then(|it| range(&it.open)), window.and_then(|it| range(&it.stale))) {
            _ if self.may_trespass && self.dice.one_in(1500) => (Key::OutOfBounds, 0..target.len()),
            (_, Some(stale)) if self.may_trespass && self.dice.one_in(100) => (Key::Stale, stale),
            (Some(open), _) if !self.dice.one_in(4) => (Key::Window, open),
            _ => (Key::Region, 0..target.len()),
        }
    }

    /// Often at an edge: of a packet, or of what fits.
    fn len(&mut self, most: usize) -> usize {
        let len = match self.dice.u32(..10) {
            0 => 0,
            1 => most,
            2..5 => self.dice.usize(1..=MAX_INLINE as usize),
            5..8 => {
                self.dice.usize(1..=3) * self.plan.mtu.bytes() as usize + self.dice.usize(..3) - 1
            }
            _ => usize::MAX,
        };
        if len <= most { len } else { self.dice.usize(..=most) }
    }

    fn immediate(&mut self) -> Option<u32> {
        self.dice.one_in(3).then(|| self.dice.u32(..))
    }
}
