//! Who has what, as locks on an empty file. The kernel keeps them, so they are atomic, cannot be
//! scribbled on, and end with their process.
//!
//! A topic is hashed to a block of the file, which has a cell for each of its items. A claim is a lock
//! at the start of a cell, whose length gives its holder's seat.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::fd::AsFd;

use bareverbs::EndpointKind;
use bareverbs::mad::{Class, Oui};
use bareverbs_hal::MacAddr;

use super::directory::{Directory, Seat};
use crate::link::sys::locks;
use crate::sim::dice::Dice;

/// Longer than any claim, since the kernel joins locks that touch.
const CELL: i64 = 512;
const BLOCK: i64 = 256 * CELL;

/// A port's kind, whether it is of IPv4, and its number.
pub(super) type PortKey = (EndpointKind, bool, u16);

/// A card is known by its MAC address.
#[derive(Clone, Copy)]
pub(super) enum Topic {
    /// An item for each seat that is taken.
    Seats,
    /// An item for each seat that takes frames for a card or a group.
    Members(MacAddr),
    /// One item.
    Port { card: MacAddr, kind: EndpointKind, is_ipv4: bool, port: u16 },
    /// An item for each method.
    Requests { card: MacAddr, class: Class, version: u8, oui: Option<Oui> },
}

impl Topic {
    /// The hash has 45 bits, and is the same in every build.
    fn block(self, fabric: u64) -> Range<i64> {
        let (mac, detail): (_, [u32; 4]) = match self {
            Self::Seats => (MacAddr::BROADCAST, [0; 4]),
            Self::Members(mac) => (mac, [1, 0, 0, 0]),
            Self::Port { card, kind, is_ipv4, port } => {
                (card, [2, (kind == EndpointKind::Lookup).into(), is_ipv4.into(), port.into()])
            }
            Self::Requests { card, class, version, oui } => {
                (card, [3, class.get().into(), version.into(), oui.map_or(0, Oui::get)])
            }
        };
        let hash = hash(fabric, mac.octets().map(u32::from).into_iter().chain(detail));
        let start = (hash >> 19).cast_signed() * BLOCK;
        start..start + BLOCK
    }

    fn cell(self, fabric: u64, item: u8) -> Range<i64> {
        let start = self.block(fabric).start + i64::from(item) * CELL;
        start..start + CELL
    }
}

fn hash(seed: u64, words: impl Iterator<Item = u32>) -> u64 {
    words.fold(seed, |hash, word| Dice(hash ^ u64::from(word)).roll())
}

fn fabric_hash(name: &str) -> u64 {
    hash(0, name.bytes().map(u32::from))
}

pub(super) struct Claims {
    held: File,
    /// A description does not see its own locks, so this one asks.
    probe: File,
    fabric: u64,
    pub(super) seat: Seat,
}

impl Claims {
    /// Takes the first free seat from `first` on, if there is one.
    pub(super) fn new(directory: &Directory, fabric: &str, first: u8) -> io::Result<Option<Self>> {
        let (held, probe) = (directory.lock_file()?, directory.lock_file()?);
        let mut claims = Self { held, probe, fabric: fabric_hash(fabric), seat: Seat(first) };
        for step in 0..=u8::MAX {
            claims.seat = Seat(first.wrapping_add(step));
            if claims.try_take(Topic::Seats, claims.seat.0)? {
                return Ok(Some(claims));
            }
        }
        Ok(None)
    }

    fn try_take(&self, topic: Topic, item: u8) -> io::Result<bool> {
        let start = topic.cell(self.fabric, item).start;
        Ok(locks::take(self.held.as_fd(), &(start..start + i64::from(self.seat.0) + 1))?)
    }

    /// Says whether the item is now ours.
    pub(super) fn take(&self, topic: Topic, item: u8) -> bool {
        let taken = self.try_take(topic, item);
        taken.inspect_err(|error| log::warn!("cannot take a lock: {error}")).unwrap_or(false)
    }

    pub(super) fn release(&self, topic: Topic, item: u8) {
        locks::release(self.held.as_fd(), &topic.cell(self.fabric, item));
    }

    /// Closing the file does not do this while a child has it too.
    pub(super) fn release_all(&self) {
        locks::release(self.held.as_fd(), &(0..0));
    }

    pub(super) fn holder(&self, topic: Topic, item: u8) -> Option<Seat> {
        self.find(&topic.cell(self.fabric, item)).map(|(seat, _)| seat)
    }

    pub(super) fn any_holder(&self, topic: Topic) -> Option<Seat> {
        self.find(&topic.block(self.fabric)).map(|(seat, _)| seat)
    }

    pub(super) fn holders(&self, topic: Topic) -> Vec<Seat> {
        let (mut seats, mut unsearched) = (Vec::new(), vec![topic.block(self.fabric)]);
        while let Some(range) = unsearched.pop() {
            if let Some((seat, lock)) = self.find(&range) {
                seats.push(seat);
                let sides = [range.start..lock.start, lock.end..range.end];
                unsearched.extend(sides.into_iter().filter(|side| !side.is_empty()));
            }
        }
        seats
    }

    fn find(&self, range: &Range<i64>) -> Option<(Seat, Range<i64>)> {
        let lock = locks::find(self.probe.as_fd(), range)?;
        Some((Seat(u8::try_from(lock.end - lock.start - 1).ok()?), lock))
    }

    /// Runs `clear` if a seat of any fabric is free, and keeps it so meanwhile.
    pub(super) fn while_vacant(&self, fabric: &str, seat: Seat, clear: impl FnOnce()) {
        let cell = Topic::Seats.cell(fabric_hash(fabric), seat.0);
        let claim = cell.start..cell.start + i64::from(seat.0) + 1;
        if locks::take(self.probe.as_fd(), &claim) == Ok(true) {
            clear();
            locks::release(self.probe.as_fd(), &cell);
        }
    }
}
