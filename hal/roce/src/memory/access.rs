//! Reading and writing registered memory, once a key has been checked.

use core::marker::PhantomData;
use core::ops::Range;
use core::ptr::NonNull;

use bareverbs::provider::{read_shared, write_shared};
use bareverbs::raw::Sge;
use bareverbs::{Access, Atomicity, Pd, Qp, RemoteAddr};

use super::layout::Layout;
use super::records::{Region, WINDOW};
use super::state::Memory;

pub(crate) const ATOMICITY: Atomicity =
    if cfg!(target_has_atomic = "64") { Atomicity::Global } else { Atomicity::Device };

impl Memory {
    /// `len` bytes that a peer of `by` names, if it may use them for `access`. No bytes need no key.
    #[inline]
    fn find<A>(
        &self,
        by: (Pd, Qp),
        at: RemoteAddr,
        len: u32,
        access: Access,
    ) -> Option<Bytes<'_, A>> {
        let region = match at.rkey().get() {
            _ if len == 0 => return Some(Bytes::NONE),
            key if key & WINDOW == 0 => self.opened_by(key, by.0, access),
            _ => self.behind_window(by, at, len, access),
        };
        Bytes::within(region?, at.address(), len)
    }

    /// The bytes that a peer of `by` names, if it may use them as `A` says.
    #[inline]
    pub(crate) fn remote<A: Use>(
        &self,
        by: (Pd, Qp),
        at: RemoteAddr,
        len: u32,
    ) -> Option<Bytes<'_, A>> {
        self.find(by, at, len, A::REMOTE)
    }

    /// A request's segments, if all their keys allow this device to use them as `A` says.
    #[inline]
    pub(crate) fn local<'a, A: Use>(&'a self, pd: Pd, segments: &'a [Sge]) -> Option<List<'a, A>> {
        match segments {
            [only] => self.segment(pd, only).map(List::One),
            _ => Many { memory: self, pd, segments }.check(),
        }
    }

    #[inline]
    fn segment<A: Use>(&self, pd: Pd, sge: &Sge) -> Option<Bytes<'_, A>> {
        if sge.byte_len() == 0 {
            return Some(Bytes::NONE);
        }
        Bytes::within(
            self.opened_by(sge.lkey().get(), pd, A::LOCAL)?,
            sge.address(),
            sge.byte_len(),
        )
    }

    /// Runs an atomic operation for a peer of `by`, on a word that it may change by `access`. Gives
    /// the old value.
    pub(crate) fn atomic(
        &self,
        by: (Pd, Qp),
        at: RemoteAddr,
        access: Access,
        change: impl Fn(u64) -> Option<u64>,
    ) -> Option<u64> {
        let mut whole = None;
        self.find::<Writing>(by, at, 8, access)?.each_run(8, |start, run| {
            whole =
                Some(start).filter(|start| run.len() == 8 && start.addr().get().is_multiple_of(8));
        });
        let word = whole?;
        #[cfg(target_has_atomic = "64")]
        {
            use core::sync::atomic::{AtomicU64, Ordering::SeqCst};
            // SAFETY: the word is aligned, and registered for peers to change.
            let (Ok(old) | Err(old)) =
                unsafe { word.cast::<AtomicU64>().as_ref() }.fetch_update(SeqCst, SeqCst, change);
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

/// Some bytes of a region. The borrow keeps it registered.
pub(crate) struct Bytes<'a, A> {
    layout: Option<&'a Layout>,
    offset: usize,
    len: usize,
    usage: PhantomData<A>,
}

impl<'a, A> Bytes<'a, A> {
    const NONE: Self = Self { layout: None, offset: 0, len: 0, usage: PhantomData };

    #[inline]
    fn within(region: &'a Region, address: u64, len: u32) -> Option<Self> {
        let (offset, len) = (region.offset(address, len as usize)?, len as usize);
        Some(Self { layout: Some(&region.layout), offset, len, usage: PhantomData })
    }

    /// What is left after the first `count`.
    #[inline]
    fn skip(&self, count: u32) -> Self {
        let count = self.len.min(count as usize);
        Self { offset: self.offset.wrapping_add(count), len: self.len.wrapping_sub(count), ..*self }
    }

    /// Shows the first `len` of them, if there are that many, as contiguous runs in order: where each
    /// starts, and which of the `len` it has.
    #[inline]
    fn each_run(&self, len: usize, each: impl FnMut(NonNull<u8>, Range<usize>)) {
        if let Some(layout) = self.layout.filter(|_| len <= self.len) {
            // SAFETY: these bytes are within their region.
            unsafe { layout.each_run(self.offset, len, each) };
        }
    }
}

impl Bytes<'_, Reading> {
    /// Fills `to` from the first of the bytes.
    #[inline]
    pub(crate) fn read(&self, to: &mut [u8]) {
        self.each_run(to.len(), move |start, run| {
            if let Some(part) = to.get_mut(run) {
                // SAFETY: these bytes are registered, and a frame is no part of them.
                unsafe { read_shared(start, part) };
            }
        });
    }
}

impl Bytes<'_, Writing> {
    /// Copies `from` to the first of the bytes.
    #[inline]
    pub(crate) fn write(&self, from: &[u8]) {
        self.each_run(from.len(), move |start, run| {
            if let Some(part) = from.get(run) {
                // SAFETY: these bytes are registered for writing, and a frame is no part of them.
                unsafe { write_shared(part, start) };
            }
        });
    }
}

/// Segments whose keys have been checked, seen as one run of bytes.
pub(crate) enum List<'a, A> {
    One(Bytes<'a, A>),
    Many(Many<'a>),
}

#[derive(Clone, Copy)]
pub(crate) struct Many<'a> {
    memory: &'a Memory,
    pd: Pd,
    segments: &'a [Sge],
}

impl List<'_, Reading> {
    /// Fills `to` with the bytes from `offset` on.
    #[inline]
    pub(crate) fn read(&self, offset: u32, to: &mut [u8]) {
        match self {
            Self::One(bytes) => bytes.skip(offset).read(to),
            Self::Many(many) => many.read(offset, to),
        }
    }
}

impl List<'_, Writing> {
    /// Copies `from` to the bytes from `offset` on.
    #[inline]
    pub(crate) fn write(&self, offset: u32, from: &[u8]) {
        match self {
            Self::One(bytes) => bytes.skip(offset).write(from),
            Self::Many(many) => many.write(offset, from),
        }
    }
}

impl<'a> Many<'a> {
    #[inline(never)]
    fn check<A: Use>(self) -> Option<List<'a, A>> {
        let is_open = |sge| self.memory.segment::<A>(self.pd, sge).is_some();
        self.segments.iter().all(is_open).then_some(List::Many(self))
    }

    /// What is left of each segment after the first `skip` bytes.
    fn pieces<A: Use>(self, mut skip: u32) -> impl Iterator<Item = Bytes<'a, A>> {
        self.segments.iter().filter_map(move |sge| {
            let skipped = skip.min(sge.byte_len());
            skip = skip.wrapping_sub(skipped);
            let whole = (skipped < sge.byte_len()).then(|| self.memory.segment(self.pd, sge))??;
            Some(whole.skip(skipped))
        })
    }

    #[inline(never)]
    fn read(self, offset: u32, mut to: &mut [u8]) {
        for piece in self.pieces::<Reading>(offset) {
            let Some(part) = to.split_off_mut(..piece.len.min(to.len())) else { break };
            piece.read(part);
            if to.is_empty() {
                break;
            }
        }
    }

    #[inline(never)]
    fn write(self, offset: u32, mut from: &[u8]) {
        for piece in self.pieces::<Writing>(offset) {
            let Some(part) = from.split_off(..piece.len.min(from.len())) else { break };
            piece.write(part);
            if from.is_empty() {
                break;
            }
        }
    }
}
