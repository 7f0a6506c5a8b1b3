//! What each window is bound to, as far as completions have told. Linux cannot be asked.
//!
//! Every bind and invalidation is posted signalled and under a `wr_id` of ours, which its completion
//! swaps back. One that is flushed may have run all the same. That leaves its window *in doubt*, and
//! the one sure way out is to destroy the device's window and make another.

use std::collections::{HashMap, TryReserveError, VecDeque};

use bareverbs::raw::Binding;
use bareverbs::{
    CompletionFlags, Mr, Mw, Qp, Result, Rkey, Status, WindowAttr, WindowType, WorkCompletion,
};

/// The part of a key that says whose it is. Binds change only the rest.
const fn stem(key: Rkey) -> u32 {
    key.get() >> 8
}

/// A window of the device's.
struct Window {
    handle: Mw,
    window_type: WindowType,
    key: Rkey,
    /// With the QP that bound it.
    bound: Option<(Binding, Qp)>,
    /// The serial of the latest request that is accounted for. Those of two QPs can be seen in
    /// either order.
    settled: u64,
    /// A key that a peer was seen to invalidate before its bind was seen to complete.
    spent: Option<Rkey>,
    is_in_doubt: bool,
}

impl Window {
    /// The only QP that it serves.
    fn tie(&self) -> Option<Qp> {
        self.bound.filter(|_| self.window_type == WindowType::Two).map(|(_, qp)| qp)
    }
}

/// A bind or an invalidation that has been posted.
#[derive(Clone, Copy)]
pub(super) struct Posted {
    pub(super) qp: Qp,
    /// The caller's.
    pub(super) wr_id: u64,
    pub(super) is_signaled: bool,
    /// The key that it gives or ends.
    pub(super) key: Rkey,
    /// `None` for an invalidation.
    pub(super) binding: Option<Binding>,
}

pub(super) struct Book {
    /// By their keys' stems.
    windows: HashMap<u32, Window>,
    /// In the order of their serials.
    pending: VecDeque<(u64, Posted)>,
    /// How many may be pending: as many as all the send queues hold.
    room: usize,
    next_serial: u64,
    /// Turns a serial into a `wr_id` that no caller can come upon.
    secret: u64,
    has_doubts: bool,
}

impl Book {
    pub(super) fn new(secret: u64) -> Self {
        let (windows, pending) = Default::default();
        Self { windows, pending, room: 0, next_serial: 1, secret, has_doubts: false }
    }

    pub(super) fn reserve(&mut self, depth: u32) -> Result<(), TryReserveError> {
        let room = self.room + depth as usize;
        self.pending.try_reserve(room.saturating_sub(self.pending.len()))?;
        self.room = room;
        Ok(())
    }

    pub(super) const fn release(&mut self, depth: u32) {
        self.room -= depth as usize;
    }

    pub(super) fn insert(&mut self, handle: Mw, window_type: WindowType, key: Rkey) {
        let (bound, spent) = (None, None);
        let window =
            Window { handle, window_type, key, bound, settled: 0, spent, is_in_doubt: false };
        self.windows.insert(stem(key), window);
    }

    pub(super) fn remove(&mut self, key: Rkey) {
        self.windows.remove(&stem(key));
    }

    /// Makes a region or a window whose key no pending request names. A device may give a destroyed
    /// window's key out again, and a request for that one must not reach another.
    pub(super) fn unclaimed<T>(
        &self,
        mut make: impl FnMut() -> Result<(T, Rkey)>,
        destroy: impl FnMut(T),
    ) -> Result<(T, Rkey)> {
        let mut claimed = Vec::new();
        let made = loop {
            match make() {
                Ok((object, key)) if self.last_for(key).is_some() => claimed.push(object),
                made => break made,
            }
        };
        claimed.into_iter().for_each(destroy);
        made
    }

    pub(super) fn attr(&self, key: Rkey) -> Option<WindowAttr> {
        let window = self.windows.get(&stem(key))?;
        let attr = WindowAttr::ZERO.with_window_type(window.window_type).with_rkey(window.key);
        Some(window.bound.map_or(attr, |(binding, _)| {
            let attr = attr.with_bound(true).with_access(binding.access());
            attr.with_address(binding.at().address()).with_byte_len(binding.byte_len())
        }))
    }

    fn pending_for(&self, key: Rkey) -> impl DoubleEndedIterator<Item = &Posted> {
        let posted = self.pending.iter().map(|(_, posted)| posted);
        posted.filter(move |posted| stem(posted.key) == stem(key))
    }

    fn last_for(&self, key: Rkey) -> Option<&Posted> {
        self.pending_for(key).next_back()
    }

    /// The key that a window will have once its pending requests have run, and whether it will be
    /// bound. `key` is any of its keys.
    pub(super) fn outlook(&self, key: Rkey) -> Option<(WindowType, Rkey, bool)> {
        let window = self.windows.get(&stem(key))?;
        let last_bind = self.pending_for(key).rfind(|posted| posted.binding.is_some());
        let key = last_bind.map_or(window.key, |posted| posted.key);
        let is_bound = self.last_for(key).map_or(window.bound.is_some(), |posted| {
            posted.binding.is_some() && window.spent != Some(key)
        });
        Some((window.window_type, key, is_bound))
    }

    /// The `wr_id` for the request that is recorded next, if there is room for one.
    pub(super) fn next_wr_id(&self) -> Option<u64> {
        (self.pending.len() < self.room).then_some(self.next_serial ^ self.secret)
    }

    pub(super) fn record(&mut self, posted: Posted) {
        self.pending.push_back((self.next_serial, posted));
        self.next_serial += 1;
    }

    #[inline]
    pub(super) fn has_pending(&self) -> bool {
        !self.pending.is_empty()
    }

    /// Takes note of a completion, and says whether the caller is to get it.
    #[inline]
    pub(super) fn observe(&mut self, done: &mut WorkCompletion) -> bool {
        if done.flags().contains(CompletionFlags::INVALIDATED) {
            self.on_invalidated(done.invalidated());
        }
        self.pending.is_empty() || self.match_pending(done)
    }

    fn on_invalidated(&mut self, key: Rkey) {
        let is_early = self.pending_for(key).any(|it| it.binding.is_some() && it.key == key);
        let Some(window) = self.windows.get_mut(&stem(key)) else { return };
        if is_early {
            window.spent = Some(key);
        } else if window.key == key {
            window.bound = None;
            self.has_doubts |= window.is_in_doubt;
        }
    }

    fn match_pending(&mut self, done: &mut WorkCompletion) -> bool {
        let found = self.pending.binary_search_by_key(&(done.wr_id() ^ self.secret), |it| it.0);
        let Some((serial, posted)) = found.ok().and_then(|at| self.pending.remove(at)) else {
            return true;
        };
        self.settle(serial, posted, done.status());
        *done = done.with_wr_id(posted.wr_id);
        posted.is_signaled || done.status() != Status::Success
    }

    fn settle(&mut self, serial: u64, posted: Posted, status: Status) {
        let Some(window) = self.windows.get_mut(&stem(posted.key)) else { return };
        let is_spent = window.spent.take_if(|key| *key == posted.key).is_some();
        match (status, posted.binding) {
            _ if serial < window.settled => {}
            (Status::Success, Some(binding)) => {
                let opens = binding.byte_len() > 0 && !is_spent;
                window.bound = opens.then_some((binding, posted.qp));
                (window.key, window.settled, window.is_in_doubt) = (posted.key, serial, false);
            }
            (Status::Success, None) => {
                (window.key, window.settled, window.bound) = (posted.key, serial, None);
            }
            (Status::Flushed, Some(_)) => window.is_in_doubt = true,
            (Status::Flushed, None) if window.key == posted.key => {
                (window.bound, window.is_in_doubt) = (None, true);
            }
            _ => {}
        }
        self.has_doubts |= window.is_in_doubt;
    }

    #[inline]
    pub(super) const fn has_doubts(&self) -> bool {
        self.has_doubts
    }

    /// The windows to make anew now. A bind cannot have changed a type 2 window that is still bound,
    /// and a pending request may yet show how a window stands.
    pub(super) fn take_doubts(&mut self) -> Vec<Mw> {
        self.has_doubts = false;
        let is_due = |it: &&Window| it.is_in_doubt && it.tie().is_none();
        let due = self.windows.values().filter(is_due);
        due.filter(|it| self.last_for(it.key).is_none()).map(|it| it.handle).collect()
    }

    /// Whether a window is bound to `region`, or is about to be.
    pub(super) fn uses(&self, region: Mr) -> bool {
        let bound = self.windows.values().filter_map(|window| Some(window.bound?.0));
        let live = self.pending.iter().filter(|(_, it)| self.windows.contains_key(&stem(it.key)));
        bound.chain(live.filter_map(|(_, it)| it.binding)).any(|it| it.region() == region)
    }

    /// Whether a window is tied to `qp`, or may be, or the QP has a request for one.
    pub(super) fn involve(&self, qp: Qp) -> bool {
        self.pending.iter().any(|(_, posted)| posted.qp == qp)
            || self.windows.values().any(|it| it.is_in_doubt || it.tie() == Some(qp))
    }

    /// Forgets the requests of a QP that has been reset, and gives the windows to make anew.
    pub(super) fn untie(&mut self, qp: Qp) -> Vec<Mw> {
        let lost: Vec<_> = self.pending.iter().filter(|(_, it)| it.qp == qp).copied().collect();
        self.pending.retain(|(_, it)| it.qp != qp);
        for (serial, posted) in lost {
            self.settle(serial, posted, Status::Flushed);
        }
        let is_due = |it: &&Window| it.tie().map_or(it.is_in_doubt, |tie| tie == qp);
        self.windows.values().filter(is_due).map(|it| it.handle).collect()
    }
}
