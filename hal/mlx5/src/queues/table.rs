//! Finding an object by its handle's slot, or by the card's number for it.

use bareverbs::provider::Block;
use bareverbs::{Arena, Error, Result, Status};

use crate::card::Number;

const ABSENT: Error = Error::new(Status::InvalidHandle, "the driver has no such object");

/// Objects in the slots of their handles.
pub(crate) struct Table<T>(Block<Option<T>>);

impl<T> Table<T> {
    pub(crate) const fn bytes(len: u32) -> usize {
        Arena::bytes_for::<Option<T>>(len as usize)
    }

    pub(crate) fn new(arena: Arena, len: usize) -> Result<Self> {
        arena.block(len, |_| None).map(Self)
    }

    #[inline]
    pub(crate) fn get(&self, slot: usize) -> Result<&T> {
        self.0.get(slot).and_then(Option::as_ref).ok_or(ABSENT)
    }

    #[inline]
    pub(crate) fn get_mut(&mut self, slot: usize) -> Result<&mut T> {
        self.0.get_mut(slot).and_then(Option::as_mut).ok_or(ABSENT)
    }

    /// Core gives out no slot beyond the device's limits, which are within the tables.
    pub(crate) fn put(&mut self, slot: usize, value: T) {
        if let Some(place) = self.0.get_mut(slot) {
            *place = Some(value);
        }
    }

    pub(crate) fn take(&mut self, slot: usize) -> Result<T> {
        self.0.get_mut(slot).and_then(Option::take).ok_or(ABSENT)
    }

    pub(crate) fn values_mut(&mut self) -> impl Iterator<Item = &mut T> {
        self.0.iter_mut().flatten()
    }

    pub(crate) fn move_to(&mut self, other: &mut Self, slot: usize) {
        self.take(slot).into_iter().for_each(|value| other.put(slot, value));
    }

    /// Moves every object to the same slot of `other`.
    pub(crate) fn drain_into(&mut self, other: &mut Self) {
        let objects = self.0.iter_mut().zip(other.0.iter_mut()).filter(|(from, _)| from.is_some());
        objects.for_each(|(from, to)| *to = from.take());
    }
}

/// Handles in the order of the card's numbers, which events name them by.
pub(crate) struct Directory<H> {
    /// The entries come first.
    entries: Block<Option<(Number, H)>>,
    len: usize,
}

impl<H: Copy> Directory<H> {
    pub(crate) const fn bytes(len: u32) -> usize {
        Arena::bytes_for::<Option<(Number, H)>>(len as usize)
    }

    pub(crate) fn new(arena: Arena, len: u32) -> Result<Self> {
        Ok(Self { entries: arena.block(len as usize, |_| None)?, len: 0 })
    }

    fn search(&self, wanted: Number) -> Result<usize, usize> {
        let entries = self.entries.get(..self.len).unwrap_or_default();
        entries.binary_search_by_key(&Some(wanted), |entry| entry.map(|(number, _)| number))
    }

    pub(crate) fn get(&self, number: Number) -> Option<H> {
        self.entries.get(self.search(number).ok()?)?.map(|(_, handle)| handle)
    }

    pub(crate) fn insert(&mut self, number: Number, handle: H) {
        let (Ok(at) | Err(at)) = self.search(number);
        if let Some(later @ [.., None]) = self.entries.get_mut(at..=self.len) {
            later.rotate_right(1);
            later.iter_mut().take(1).for_each(|entry| *entry = Some((number, handle)));
            self.len = self.len.wrapping_add(1);
        }
    }

    pub(crate) fn remove(&mut self, number: Number) {
        if let Some(later) =
            self.search(number).ok().and_then(|at| self.entries.get_mut(at..self.len))
        {
            later.iter_mut().take(1).for_each(|entry| *entry = None);
            later.rotate_left(1);
            self.len = self.len.wrapping_sub(1);
        }
    }

    pub(crate) fn handles(&self) -> impl Iterator<Item = H> {
        self.entries.iter().map_while(|entry| entry.map(|(_, handle)| handle))
    }
}

#[cfg(test)]
mod tests {
    use std::vec;

    use super::*;

    #[test]
    fn a_directory_finds_what_is_in_it_whatever_the_order() {
        let arena = Arena::new(vec![0; 1024].leak()).unwrap();
        let mut directory = Directory::new(arena, 3).unwrap();
        for (number, name) in [(7, 'a'), (2, 'b'), (5, 'c')] {
            directory.insert(Number(number), name);
        }
        directory.remove(Number(2));
        directory.remove(Number(3));
        directory.insert(Number(9), 'd');
        let found = [2, 5, 7, 9].map(|number| directory.get(Number(number)));
        assert_eq!(found, [None, Some('c'), Some('a'), Some('d')]);
        assert!(directory.handles().eq(['c', 'a', 'd']));
    }
}
