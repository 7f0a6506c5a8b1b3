//! The fixed-capacity table behind each kind of handle.

use core::marker::PhantomData;

use super::{Arena, Block};
use crate::handle::{DeviceId, Handle, Key};
use crate::{Error, Result, Status};

/// Objects of one kind, found by handle in constant time.
///
/// Free slots are reused oldest first. Providers derive QP numbers and keys from slots, so this
/// delays their reuse for as long as possible.
pub(crate) struct Table<H, T> {
    slots: Block<Slot<T>>,
    /// The first and last free slots.
    free: Option<(u32, u32)>,
    handle: PhantomData<H>,
}

struct Slot<T> {
    /// The device id in this object's handle.
    owner: u32,
    generation: u32,
    next_free: u32,
    value: Option<T>,
}

impl<H: Handle, T> Table<H, T> {
    const STALE: Error = Error::new(Status::InvalidHandle, H::NAME);

    pub(crate) const fn bytes(capacity: u32) -> usize {
        Arena::bytes_for::<Slot<T>>(capacity as usize)
    }

    pub(crate) fn new(arena: Arena, capacity: u32) -> Result<Self> {
        let mut next_free = 0u32;
        let slots = arena.block(capacity as usize, |_| {
            next_free = next_free.wrapping_add(1);
            Slot { owner: 0, generation: 0, next_free, value: None }
        })?;
        Ok(Self { slots, free: capacity.checked_sub(1).map(|last| (0, last)), handle: PhantomData })
    }

    /// Adds the object that `make` builds for its handle. If that fails, nothing changes.
    pub(crate) fn insert(
        &mut self,
        owner: DeviceId,
        make: impl FnOnce(H) -> Result<T>,
    ) -> Result<H> {
        let full = Error::new(Status::InsufficientResources, H::LIMIT);
        let (index, last) = self.free.ok_or(full)?;
        let slot = self.slots.get_mut(index as usize).ok_or(full)?;
        let handle = H::from_key(Key { device: owner.get(), index, generation: slot.generation });
        slot.value = Some(make(handle)?);
        slot.owner = owner.get();
        self.free = (index != last).then_some((slot.next_free, last));
        Ok(handle)
    }

    /// Puts an object under the handle that another table gave it. A table that is filled this way
    /// has room for the handle's slot, and gives out no handles of its own.
    pub(crate) fn place(&mut self, handle: H, value: T) {
        let key = handle.key();
        self.free = None;
        if let Some(slot) = self.slots.get_mut(key.index as usize) {
            (slot.owner, slot.generation, slot.value) = (key.device, key.generation, Some(value));
        }
    }

    pub(crate) fn is_full(&self) -> bool {
        self.free.is_none()
    }

    #[inline]
    pub(crate) fn get(&self, handle: H) -> Result<&T> {
        let key = handle.key();
        match self.slots.get(key.index as usize) {
            Some(slot) if slot.matches(key) => slot.value.as_ref().ok_or(Self::STALE),
            _ => Err(Self::STALE),
        }
    }

    #[inline]
    pub(crate) fn get_mut(&mut self, handle: H) -> Result<&mut T> {
        let key = handle.key();
        let slot = self.slots.get_mut(key.index as usize).ok_or(Self::STALE)?;
        if slot.matches(key) { slot.value.as_mut().ok_or(Self::STALE) } else { Err(Self::STALE) }
    }

    pub(crate) fn remove(&mut self, handle: H) -> Result<T> {
        let key = handle.key();
        let slot = self.slots.get_mut(key.index as usize).filter(|slot| slot.matches(key));
        let slot = slot.ok_or(Self::STALE)?;
        let value = slot.value.take().ok_or(Self::STALE)?;
        // A slot that has run out of generations retires, so no old handle comes back to life.
        let Some(generation) = slot.generation.checked_add(1) else { return Ok(value) };
        slot.generation = generation;
        if let Some(last) = self.free.and_then(|(_, last)| self.slots.get_mut(last as usize)) {
            last.next_free = key.index;
        }
        self.free = Some((self.free.map_or(key.index, |(first, _)| first), key.index));
        Ok(value)
    }

    pub(crate) fn capacity(&self) -> usize {
        self.slots.len()
    }

    /// The handle of the object in slot `index`.
    pub(crate) fn handle_at(&self, index: usize) -> Option<H> {
        let slot = self.slots.get(index).filter(|slot| slot.value.is_some())?;
        let index = u32::try_from(index).ok()?;
        Some(H::from_key(Key { device: slot.owner, index, generation: slot.generation }))
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (H, &T)> {
        let slots = self.slots.iter().enumerate();
        slots.filter_map(|(index, slot)| Some((self.handle_at(index)?, slot.value.as_ref()?)))
    }

    pub(crate) fn values_mut(&mut self) -> impl Iterator<Item = &mut T> {
        self.slots.iter_mut().filter_map(|slot| slot.value.as_mut())
    }

    pub(crate) fn owned_by(&self, owner: DeviceId) -> impl Iterator<Item = (H, &T)> {
        self.iter().filter(move |(handle, _)| handle.owner() == owner)
    }

    /// The next object from `slot` on whose owner is wanted. Moves `slot` past it, so that a loop
    /// can change the table as it goes.
    pub(crate) fn next_from(
        &self,
        slot: &mut usize,
        wanted: impl Fn(DeviceId) -> bool,
    ) -> Option<H> {
        let mut live = (*slot..self.capacity()).filter_map(|index| self.handle_at(index));
        let handle = live.find(|handle| wanted(handle.owner()))?;
        *slot = (handle.key().index as usize).saturating_add(1);
        Some(handle)
    }
}

impl<T> Slot<T> {
    #[inline]
    fn matches(&self, key: Key) -> bool {
        self.owner == key.device && self.generation == key.generation
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Pd;

    fn table(capacity: u32) -> (Table<Pd, char>, DeviceId) {
        (Table::new(Arena::for_test(256), capacity).unwrap(), DeviceId::unique().unwrap())
    }

    #[test]
    fn a_full_table_refuses_and_recovers() {
        let (mut table, id) = table(2);
        let [a, b] = ['a', 'b'].map(|value| table.insert(id, |_| Ok(value)).unwrap());
        let error = table.insert(id, |_| Ok('c')).unwrap_err();
        assert_eq!((error.status(), error.subject()), (Status::InsufficientResources, "max_pds"));
        assert_eq!(table.remove(a), Ok('a'));
        let c = table.insert(id, |_| Ok('c')).unwrap();
        assert_eq!((table.get(b), table.get(c)), (Ok(&'b'), Ok(&'c')));
    }

    #[test]
    fn stale_and_foreign_handles_are_invalid() {
        let ((mut ours, our_id), (mut theirs, their_id)) = (table(1), table(1));
        let old = ours.insert(our_id, |_| Ok('a')).unwrap();
        let foreign = theirs.insert(their_id, |_| Ok('x')).unwrap();
        assert_eq!(ours.get(foreign).unwrap_err().status(), Status::InvalidHandle);
        ours.remove(old).unwrap();
        let new = ours.insert(our_id, |_| Ok('b')).unwrap();
        assert_eq!(new.index(), old.index());
        assert_eq!(ours.remove(old).unwrap_err().status(), Status::InvalidHandle);
        assert_eq!(ours.get(new), Ok(&'b'));
    }

    #[test]
    fn the_slot_freed_first_is_reused_first() {
        let (mut table, id) = table(3);
        let handles = ['a', 'b', 'c'].map(|value| table.insert(id, |_| Ok(value)).unwrap());
        for index in [1, 2, 0] {
            table.remove(handles[index]).unwrap();
        }
        assert_eq!([(); 3].map(|()| table.insert(id, |_| Ok('d')).unwrap().index()), [1, 2, 0]);
    }

    #[test]
    fn a_failed_insert_keeps_the_slot_free() {
        let (mut table, id) = table(1);
        let error = Error::new(Status::NoMemory, "test");
        assert_eq!(table.insert(id, |_| Err(error)), Err(error));
        assert!(table.insert(id, |_| Ok('a')).is_ok());
    }

    #[test]
    fn a_slot_retires_after_its_last_generation() {
        let (mut table, id) = table(1);
        table.slots[0].generation = u32::MAX;
        let last = table.insert(id, |_| Ok('a')).unwrap();
        table.remove(last).unwrap();
        assert!(table.is_full());
        assert!(table.get(last).is_err());
    }
}
