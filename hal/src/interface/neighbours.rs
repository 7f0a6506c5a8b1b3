//! The neighbour table: which MAC address an IP address has, and when to ask.

use core::time::Duration;

use bareverbs::provider::Block;
use bareverbs::{Arena, Instant, Result};

use super::addresses::Hop;
use crate::MacAddr;

/// The wait after each question, in milliseconds: quick at first, since loss is the likely cause.
const WAITS: [u16; 10] = [10, 20, 40, 80, 160, 320, 500, 500, 500, 500];
/// How long a neighbour that never answered counts as unreachable.
const HOLD_DOWN: Duration = Duration::from_secs(1);
/// How long an answer is trusted. After that, the next use of it asks again.
const FRESH: Duration = Duration::from_secs(5);
/// How long a question that found no room waits before its asker is told to try again.
const TURN: Duration = Duration::from_millis(2);

/// What is known of a neighbour's MAC address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum Resolution {
    /// It is this.
    Known(MacAddr),
    /// It is being asked for.
    Pending,
    /// Nobody answered, in about three seconds of asking.
    Unreachable,
}

#[derive(Clone, Copy)]
struct Neighbour {
    hop: Hop,
    resolution: Resolution,
    /// The questions asked so far, and when to ask again. For one that is unreachable, when to
    /// forget it.
    timer: Option<(usize, Instant)>,
    last_used: u64,
    last_heard: Instant,
    /// For how many more turns an answer keeps its place, unless its asker comes for it first.
    kept_for: u8,
}

pub(crate) struct Neighbours {
    entries: Block<Option<Neighbour>>,
    uses: u64,
    /// No timer is earlier than this.
    deadline: Option<Instant>,
    /// When the turn ends, if a question has found no room.
    turn: Option<Instant>,
    epoch: u32,
    now: Instant,
}

impl Neighbours {
    const ASK_NOW: Option<(usize, Instant)> = Some((0, Instant::ZERO));

    pub(crate) const fn bytes(len: usize) -> usize {
        Arena::bytes_for::<Option<Neighbour>>(len)
    }

    pub(crate) fn new(arena: Arena, len: usize) -> Result<Self> {
        Ok(Self {
            entries: arena.block(len, |_| None)?,
            uses: 0,
            deadline: None,
            turn: None,
            epoch: 0,
            now: Instant::ZERO,
        })
    }

    pub(crate) const fn epoch(&self) -> u32 {
        self.epoch
    }

    pub(crate) const fn start_epoch(&mut self) {
        self.epoch = self.epoch.wrapping_add(1);
    }

    #[inline]
    pub(crate) const fn deadline(&self) -> Option<Instant> {
        self.deadline
    }

    /// What is known of `hop`, without counting that as a use.
    pub(crate) fn peek(&mut self, hop: Hop) -> Option<Resolution> {
        Some(self.find(hop)?.resolution)
    }

    /// What is known of `hop`, without asking.
    pub(crate) fn lookup(&mut self, hop: Hop) -> Option<Resolution> {
        self.uses = self.uses.wrapping_add(1);
        let uses = self.uses;
        let neighbour = self.find(hop)?;
        neighbour.last_used = uses;
        Some(neighbour.resolution)
    }

    /// What is known of `hop`. It is asked for if that is nothing, or an answer that may be out of date.
    pub(crate) fn resolve(&mut self, hop: Hop) -> Resolution {
        let now = self.now;
        let known = self.find(hop).map(|known| {
            known.kept_for = 0;
            known.last_heard
        });
        if known.is_none_or(|last_heard| last_heard.after(FRESH) <= now) {
            self.ask(hop);
        }
        self.lookup(hop).unwrap_or(Resolution::Pending)
    }

    /// Starts asking for `hop`, unless that is under way. An address that is known stays in use.
    pub(crate) fn ask(&mut self, hop: Hop) {
        match self.find(hop) {
            Some(neighbour) => neighbour.timer = neighbour.timer.or(Self::ASK_NOW),
            None => self.insert(hop, Resolution::Pending, Self::ASK_NOW),
        }
        if self.turn.is_none() && self.find(hop).is_none() {
            self.turn = Some(self.now.after(TURN));
        }
        self.deadline = Some(Instant::ZERO);
    }

    /// Records the address of a neighbour that is in the table, or of any if `add`.
    pub(crate) fn learn(&mut self, hop: Hop, mac: MacAddr, add: bool) {
        let (known, now) = (Resolution::Known(mac), self.now);
        let changed = match self.find(hop) {
            Some(neighbour) => {
                (neighbour.timer, neighbour.last_heard) = (None, now);
                if neighbour.resolution == Resolution::Pending {
                    // The turn that is under way may be about to end.
                    neighbour.kept_for = 2;
                }
                core::mem::replace(&mut neighbour.resolution, known) != known
            }
            None if add => {
                self.insert(hop, known, None);
                true
            }
            None => false,
        };
        self.epoch = self.epoch.wrapping_add(changed.into());
    }

    #[inline]
    pub(crate) const fn set_clock(&mut self, now: Instant) {
        self.now = now;
    }

    /// Runs the timers that are due. `ask` sends a question, and says whether it could.
    pub(crate) fn run(&mut self, mut ask: impl FnMut(Hop) -> bool) {
        let now = self.now;
        if self.deadline.is_none_or(|due| now < due) {
            return;
        }
        let ends_turn = self.turn.take_if(|end| *end <= now).is_some();
        (self.deadline, self.epoch) = (self.turn, self.epoch.wrapping_add(ends_turn.into()));
        for entry in self.entries.iter_mut() {
            let Some(neighbour) = entry else { continue };
            neighbour.kept_for = neighbour.kept_for.saturating_sub(ends_turn.into());
            if let Some((asked, _)) = neighbour.timer.filter(|&(_, due)| due <= now) {
                neighbour.timer = match (neighbour.resolution, WAITS.get(asked)) {
                    (Resolution::Unreachable, _) => {
                        *entry = None;
                        continue;
                    }
                    (_, Some(&wait)) if ask(neighbour.hop) => Some((
                        asked.saturating_add(1),
                        now.after(Duration::from_millis(wait.into())),
                    )),
                    (_, Some(_)) => Some((asked, now.after(Duration::from_millis(1)))),
                    // An old address is still the best guess.
                    (Resolution::Known(_), None) => None,
                    (Resolution::Pending, None) => {
                        neighbour.resolution = Resolution::Unreachable;
                        self.epoch = self.epoch.wrapping_add(1);
                        Some((asked, now.after(HOLD_DOWN)))
                    }
                };
            }
            self.deadline = Instant::earliest(self.deadline, neighbour.timer.map(|(_, due)| due));
        }
    }

    fn find(&mut self, hop: Hop) -> Option<&mut Neighbour> {
        self.entries.iter_mut().flatten().find(|neighbour| neighbour.hop == hop)
    }

    /// Takes an empty entry, or the one used longest ago. Open questions are never displaced, so a
    /// flood of strangers cannot keep an answer out. Nor do questions displace the last half of the
    /// answers, so asking for addresses that nobody has cannot empty the table.
    fn insert(&mut self, hop: Hop, resolution: Resolution, timer: Option<(usize, Instant)>) {
        let is_known = |resolution| matches!(resolution, Resolution::Known(_));
        let known = self.entries.iter().flatten().filter(|it| is_known(it.resolution)).count();
        let may_forget = is_known(resolution) || known > self.entries.len() / 2;
        let spare = self.entries.iter_mut().filter(|entry| {
            entry.is_none_or(|old| match old.resolution {
                Resolution::Known(_) => may_forget,
                other => other == Resolution::Unreachable,
            })
        });
        // If answers displaced each other unused, more askers than entries could go round for ever.
        let spare = spare.filter(|entry| entry.is_none_or(|old| old.kept_for == 0));
        if let Some(entry) = spare.min_by_key(|entry| entry.map(|old| old.last_used)) {
            *entry = Some(Neighbour {
                hop,
                resolution,
                timer,
                last_used: self.uses,
                last_heard: self.now,
                kept_for: 0,
            });
        }
    }
}

#[cfg(test)]
mod tests {
    use std::vec::Vec;

    use super::*;

    const MAC: MacAddr = MacAddr::new([2, 0, 0, 0, 0, 9]);

    fn table(len: usize) -> Neighbours {
        Neighbours::new(Arena::new(std::vec![0; 1024].leak()).unwrap(), len).unwrap()
    }

    fn host(n: u8) -> Hop {
        Hop::new(None, [192, 0, 2, n].into())
    }

    /// Runs the next timer, and gives the addresses that it asked for.
    fn run(table: &mut Neighbours) -> Vec<Hop> {
        let mut asked = Vec::new();
        table.set_clock(table.deadline().unwrap());
        table.run(|hop| {
            asked.push(hop);
            true
        });
        asked
    }

    #[test]
    fn an_answer_ends_the_questions_and_starts_an_epoch() {
        let mut table = table(2);
        table.ask(host(1));
        assert_eq!(run(&mut table), [host(1)]);
        assert_eq!(table.lookup(host(1)), Some(Resolution::Pending));
        table.learn(host(1), MAC, false);
        table.learn(host(1), MAC, false);
        assert_eq!((table.lookup(host(1)), table.epoch()), (Some(Resolution::Known(MAC)), 1));
        assert!(run(&mut table).is_empty());
        assert_eq!(table.deadline(), None);
    }

    #[test]
    fn an_answer_waits_for_its_asker_but_not_for_ever() {
        let mut table = table(1);
        table.ask(host(1));
        table.learn(host(1), MAC, false);
        assert_eq!(table.resolve(host(2)), Resolution::Pending);
        assert_eq!(table.resolve(host(1)), Resolution::Known(MAC));
        table.resolve(host(2));
        assert_eq!(run(&mut table), [host(2)]);

        // Nobody comes for this one, and each new epoch tells the next asker to try again.
        table.learn(host(2), MAC, false);
        for _ in 0..2 {
            let epoch = table.epoch();
            table.resolve(host(3));
            while table.epoch() == epoch {
                assert!(run(&mut table).is_empty());
            }
        }
        table.resolve(host(3));
        assert_eq!(run(&mut table), [host(3)]);
    }

    #[test]
    fn silence_makes_a_neighbour_unreachable_for_a_while() {
        let mut table = table(1);
        table.ask(host(1));
        assert!((0..WAITS.len()).all(|_| run(&mut table) == [host(1)]));
        assert!(run(&mut table).is_empty());
        assert_eq!(table.lookup(host(1)), Some(Resolution::Unreachable));
        run(&mut table);
        assert_eq!((table.lookup(host(1)), table.deadline()), (None, None));
    }

    #[test]
    fn a_doubted_address_stays_in_use() {
        let mut table = table(1);
        table.learn(host(1), MAC, true);
        table.ask(host(1));
        while table.deadline().is_some() {
            run(&mut table);
            assert_eq!(table.lookup(host(1)), Some(Resolution::Known(MAC)));
        }
    }

    #[test]
    fn questions_leave_the_busier_half_of_the_answers() {
        let mut table = table(4);
        for n in 1..=4 {
            table.learn(host(n), MAC, true);
            table.lookup(host(n));
        }
        // Each round ends with its addresses given up on, and still in the table.
        for round in [10..20, 20..30] {
            round.clone().for_each(|n| table.ask(host(n)));
            assert_eq!(run(&mut table).len(), 2);
            while table.peek(host(round.start + 1)) != Some(Resolution::Unreachable) {
                run(&mut table);
            }
            assert_eq!(
                [1, 2, 3, 4].map(|n| table.peek(host(n)).is_some()),
                [false, false, true, true]
            );
        }
    }

    #[test]
    fn a_table_of_one_still_asks_for_another() {
        let mut table = table(1);
        table.learn(host(1), MAC, true);
        table.ask(host(2));
        assert_eq!(run(&mut table), [host(2)]);
    }

    #[test]
    fn a_full_table_forgets_the_least_used_but_no_open_question() {
        let mut table = table(3);
        table.ask(host(1));
        table.learn(host(2), MAC, true);
        table.learn(host(3), MAC, true);
        table.lookup(host(2));
        table.learn(host(4), MAC, true);
        assert_eq!(
            [1, 2, 3, 4].map(|n| table.lookup(host(n)).is_some()),
            [true, true, false, true]
        );
    }
}
