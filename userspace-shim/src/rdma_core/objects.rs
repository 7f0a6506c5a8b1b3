//! What the provider keeps for each object, by its handle's index.

use std::collections::VecDeque;
use std::os::fd::OwnedFd;
use std::ptr::NonNull;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use bareverbs::{
    Cq, Error, Gid, Lid, Pd, Qp, QpAttr, QpConfig, Result, Rkey, Srq, Status, WindowType,
    WorkCompletion,
};

use super::datagrams::{AddressHandle, Recent};
use super::ffi::{ibv_cq, ibv_mw, ibv_qp, ibv_srq};
use super::flow::Flow;

pub(super) const NO_MEMORY: Error = Error::new(Status::NoMemory, "sizes");

/// The room that every CQ has for the markers that [drain](super::drain) a QP.
pub(super) const MARKERS: u32 = 2;

pub(super) struct CqRecord {
    pub(super) raw: NonNull<ibv_cq>,
    pub(super) handle: Cq,
    /// Completions that were taken from the device ahead of a poll. They come first.
    pub(super) taken: VecDeque<WorkCompletion>,
    pub(super) armed: Armed,
    /// Shared with its lane.
    pub(super) has_overflowed: Arc<AtomicBool>,
    /// Another thread may be polling it.
    pub(super) is_in_lane: bool,
}

/// For whom a CQ will raise its next event.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Armed {
    No,
    /// It only makes the descriptor readable.
    ForSleep,
    ForProgram,
}

pub(super) struct QpRecord {
    pub(super) raw: NonNull<ibv_qp>,
    pub(super) handle: Qp,
    /// As it was created.
    pub(super) config: QpConfig,
    /// The attributes as they were set.
    pub(super) attr: QpAttr,
    /// Whether `raw` is an `ibv_qp_ex` that posts atomic writes.
    pub(super) is_extended: bool,
    /// Whether it has been in `Rts` since it was last reset.
    pub(super) was_ready: bool,
    pub(super) recent: Recent<Rc<AddressHandle>>,
    /// Its share of the room for binds and invalidations.
    pub(super) window_room: u32,
    /// The device has said that it takes no more from its SRQ, or has had long enough to.
    pub(super) has_left_srq: bool,
    /// The program has asked for an event when its drain ends, and has not had it.
    pub(super) awaits_drain: bool,
    pub(super) groups: Vec<Membership>,
    pub(super) flow: Option<Flow>,
}

impl QpRecord {
    pub(super) fn qpn(&self) -> u32 {
        // SAFETY: the QP lives as long as its record.
        unsafe { (*self.raw.as_ptr()).qp_num }
    }
}

/// A membership of an IP group, which lasts as long as its sockets.
pub(super) struct Membership {
    pub(super) group: (Gid, Lid),
    pub(super) _sockets: Vec<OwnedFd>,
}

pub(super) struct SrqRecord {
    pub(super) raw: NonNull<ibv_srq>,
    pub(super) handle: Srq,
}

pub(super) struct WindowRecord {
    /// `None` if the device could not make it anew.
    pub(super) raw: Option<NonNull<ibv_mw>>,
    /// The first key of `raw`.
    pub(super) key: Rkey,
    pub(super) pd: Pd,
    pub(super) window_type: WindowType,
}

pub(super) struct Slots<T>(Vec<Option<T>>);

const STALE: Error = Error::new(Status::InvalidHandle, "no such object");

impl<T> Slots<T> {
    pub(super) const fn new() -> Self {
        Self(Vec::new())
    }

    #[inline]
    pub(super) fn get(&self, index: usize) -> Result<&T> {
        self.0.get(index).and_then(Option::as_ref).ok_or(STALE)
    }

    #[inline]
    pub(super) fn get_mut(&mut self, index: usize) -> Result<&mut T> {
        self.0.get_mut(index).and_then(Option::as_mut).ok_or(STALE)
    }

    pub(super) fn insert(&mut self, index: usize, value: T) {
        if self.0.len() <= index {
            self.0.resize_with(index + 1, || None);
        }
        self.0[index] = Some(value);
    }

    pub(super) fn remove(&mut self, index: usize) -> Option<T> {
        self.0.get_mut(index)?.take()
    }

    pub(super) fn iter_mut(&mut self) -> impl Iterator<Item = &mut T> {
        self.0.iter_mut().flatten()
    }
}

/// The QPs' context words by their numbers, which is all that a completion carries. A word of 0
/// takes no room, so a program that uses none searches nothing.
#[derive(Default)]
pub(super) struct QpContexts(Vec<(u32, u64)>);

impl QpContexts {
    #[inline]
    pub(super) const fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    #[inline]
    pub(super) fn get(&self, qpn: u32) -> u64 {
        self.0.binary_search_by_key(&qpn, |entry| entry.0).map_or(0, |at| self.0[at].1)
    }

    pub(super) fn set(&mut self, qpn: u32, context: u64) {
        self.0.retain(|entry| entry.0 != qpn);
        if context != 0 {
            self.0.insert(self.0.partition_point(|entry| entry.0 < qpn), (qpn, context));
        }
    }
}
