//! Memory keys, and the only code that touches registered memory.
//!
//! Every access looks its key up afresh, so a region that is revoked in the middle of a message is
//! out of reach from the next packet on.

#![allow(unsafe_code)]

use core::marker::PhantomData;
use core::ptr::NonNull;

use bareverbs::provider::{Block, read_shared, write_shared};
use bareverbs::raw::{Keys, Sge};
use bareverbs::{Access, Arena, Atomicity, Error, Lkey, Mr, Pd, RemoteAddr, Result, Rkey, Status};

use crate::random::Random;

const STALE: Error = Error::new(Status::InvalidHandle, "mr");

pub(crate) const ATOMICITY: Atomicity =
    if cfg!(target_has_atomic = "64") { Atomicity::Global } else { Atomicity::Device };

/// The registered regions. A key is a slot's number under random bits.
pub(crate) struct Regions {
    slots: Block<Slot>,
    slot_mask: u32,
}

struct Slot {
    /// The region's key, or the last one if there is no region.
    key: u32,
    region: Option<Region>,
}

struct Region {
    pd: Pd,
    memory: NonNull<[u8]>,
    access: Access,
}

// SAFETY: registered memory is promised to the adapter, not to a thread.
unsafe impl Send for Region {}

impl Regions {
    pub(crate) const fn bytes(count: u32) -> usize {
        Arena::bytes_for::<Slot>(count as usize)
    }

    pub(crate) fn new(arena: Arena, count: u32) -> Result<Self> {
        let slots = arena.block(count as usize, |_| Slot { key: 0, region: None })?;
        Ok(Self { slots, slot_mask: count.next_power_of_two().wrapping_sub(1) })
    }

    /// # Safety
    ///
    /// As for [`Provider::register`](bareverbs::Provider::register).
    pub(crate) unsafe fn register(
        &mut self,
        mr: Mr,
        pd: Pd,
        memory: NonNull<[u8]>,
        access: Access,
        random: &mut Random,
    ) -> Result<Keys> {
        let slot =
            self.slots.get_mut(mr.index()).filter(|slot| slot.region.is_none()).ok_or(STALE)?;
        slot.region = Some(Region { pd, memory, access });
        // SAFETY: the caller vouches for `access`.
        unsafe { self.reregister(mr, access, random) }
    }

    /// # Safety
    ///
    /// As for [`Provider::reregister`](bareverbs::Provider::reregister).
    pub(crate) unsafe fn reregister(
        &mut self,
        mr: Mr,
        access: Access,
        random: &mut Random,
    ) -> Result<Keys> {
        let index = u32::try_from(mr.index()).map_err(|_| STALE)?;
        let slot = self.slots.get_mut(mr.index()).ok_or(STALE)?;
        slot.region.as_mut().ok_or(STALE)?.access = access;
        let old = slot.key;
        // Programs use 0 for "no key".
        while slot.key == old || slot.key == 0 {
            slot.key = random.next() & !self.slot_mask | index;
        }
        Ok(Keys::new(Lkey::new(slot.key), Rkey::new(slot.key)))
    }

    pub(crate) fn deregister(&mut self, mr: Mr) -> Result<()> {
        self.slots.get_mut(mr.index()).and_then(|slot| slot.region.take()).map(drop).ok_or(STALE)
    }

    /// The start of `len` bytes at `address`, if `key` opens them all to `pd` for `access`. No bytes
    /// need no key.
    #[inline]
    fn find(
        &self,
        pd: Pd,
        key: u32,
        address: u64,
        len: u32,
        access: Access,
    ) -> Option<NonNull<u8>> {
        if len == 0 {
            return Some(NonNull::dangling());
        }
        let slot =
            self.slots.get((key & self.slot_mask) as usize).filter(|slot| slot.key == key)?;
        let region = slot
            .region
            .as_ref()
            .filter(|region| region.pd == pd && region.access.contains(access))?;
        let offset =
            usize::try_from(address.checked_sub(region.memory.addr().get() as u64)?).ok()?;
        let inside = offset.checked_add(len as usize)? <= region.memory.len();
        // SAFETY: `offset` is within the region.
        inside.then(|| unsafe { region.memory.cast::<u8>().add(offset) })
    }

    /// The bytes that a peer names, if it may use them as `A` says.
    #[inline]
    pub(crate) fn remote<A: Use>(&self, pd: Pd, at: RemoteAddr, len: u32) -> Option<Bytes<'_, A>> {
        let start = self.find(pd, at.rkey().get(), at.address(), len, A::REMOTE)?;
        Some(Bytes { start, len: len as usize, borrow: PhantomData })
    }

    /// A request's segments, if all their keys allow this device to use them as `A` says.
    #[inline]
    pub(crate) fn local<'a, A: Use>(&'a self, pd: Pd, segments: &'a [Sge]) -> Option<List<'a, A>> {
        let list = List { regions: self, pd, segments, usage: PhantomData };
        segments.iter().all(|sge| list.start(sge).is_some()).then_some(list)
    }

    /// Runs an atomic operation for a peer, on a word that it may change. Gives the old value.
    pub(crate) fn atomic(
        &self,
        pd: Pd,
        at: RemoteAddr,
        change: impl Fn(u64) -> Option<u64>,
    ) -> Option<u64> {
        let word = self.find(pd, at.rkey().get(), at.address(), 8, Access::REMOTE_ATOMIC)?;
        #[cfg(target_has_atomic = "64")]
        {
            use core::sync::atomic::{AtomicU64, Ordering::SeqCst};
            let word = Some(word.cast::<AtomicU64>()).filter(|word| word.is_aligned())?;
            // SAFETY: the word is aligned, and registered for peers to change.
            let (Ok(old) | Err(old)) =
                unsafe { word.as_ref() }.fetch_update(SeqCst, SeqCst, change);
            Some(old)
        }
        #[cfg(not(target_has_atomic = "64"))]
        {
            let mut old = [0; 8];
            // SAFETY: the word is registered for peers to change.
            unsafe { read_shared(word, &mut old) };
            if let Some(new) = change(u64::from_ne_bytes(old)) {
                // SAFETY: as above.
                unsafe { write_shared(&new.to_ne_bytes(), word) };
            }
            Some(u64::from_ne_bytes(old))
        }
    }
}

/// What memory was checked for.
pub(crate) trait Use {
    const LOCAL: Access;
    const REMOTE: Access;
}

pub(crate) enum Reading {}
pub(crate) enum Writing {}

impl Use for Reading {
    const LOCAL: Access = Access::empty();
    const REMOTE: Access = Access::REMOTE_READ;
}

impl Use for Writing {
    const LOCAL: Access = Access::LOCAL_WRITE;
    const REMOTE: Access = Access::REMOTE_WRITE;
}

/// A run of registered bytes. The borrow keeps it registered.
pub(crate) struct Bytes<'a, A> {
    start: NonNull<u8>,
    len: usize,
    borrow: PhantomData<(&'a Regions, A)>,
}

impl Bytes<'_, Reading> {
    /// Fills `to` from the first of the bytes.
    #[inline]
    pub(crate) fn read(&self, to: &mut [u8]) {
        if to.len() <= self.len {
            // SAFETY: these bytes are registered, and a frame is no part of them.
            unsafe { read_shared(self.start, to) };
        }
    }
}

impl Bytes<'_, Writing> {
    /// Copies `from` to the first of the bytes.
    #[inline]
    pub(crate) fn write(&self, from: &[u8]) {
        if from.len() <= self.len {
            // SAFETY: these bytes are registered for writing, and a frame is no part of them.
            unsafe { write_shared(from, self.start) };
        }
    }
}

/// Segments whose keys have been checked, seen as one run of bytes.
pub(crate) struct List<'a, A> {
    regions: &'a Regions,
    pd: Pd,
    segments: &'a [Sge],
    usage: PhantomData<A>,
}

impl<A: Use> List<'_, A> {
    #[inline]
    fn start(&self, sge: &Sge) -> Option<NonNull<u8>> {
        self.regions.find(self.pd, sge.lkey().get(), sge.address(), sge.byte_len(), A::LOCAL)
    }

    /// What is left of each segment after the first `skip` bytes.
    #[inline]
    fn pieces(&self, mut skip: u32) -> impl Iterator<Item = Bytes<'_, A>> {
        self.segments.iter().filter_map(move |sge| {
            let skipped = skip.min(sge.byte_len());
            skip = skip.wrapping_sub(skipped);
            let len = sge.byte_len().checked_sub(skipped).filter(|&len| len > 0)? as usize;
            // SAFETY: `skipped` is within the segment, which is within its region.
            let start = unsafe { self.start(sge)?.add(skipped as usize) };
            Some(Bytes { start, len, borrow: PhantomData })
        })
    }
}

impl List<'_, Reading> {
    /// Fills `to` with the bytes from `offset` on.
    #[inline]
    pub(crate) fn read(&self, offset: u32, mut to: &mut [u8]) {
        for piece in self.pieces(offset) {
            let Some(part) = to.split_off_mut(..piece.len.min(to.len())) else { break };
            piece.read(part);
            if to.is_empty() {
                break;
            }
        }
    }
}

impl List<'_, Writing> {
    /// Copies `from` to the bytes from `offset` on.
    #[inline]
    pub(crate) fn write(&self, offset: u32, mut from: &[u8]) {
        for piece in self.pieces(offset) {
            let Some(part) = from.split_off(..piece.len.min(from.len())) else { break };
            piece.write(part);
            if from.is_empty() {
                break;
            }
        }
    }
}
