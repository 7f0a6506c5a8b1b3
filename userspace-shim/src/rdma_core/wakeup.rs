//! The one descriptor that a program sleeps on, and when it is worth asking what is behind it.

use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use bareverbs::provider::Notice;
use bareverbs::{EventKind, Instant, Qp};
use rustix::event::{EventfdFlags, Timespec, epoll, eventfd};

/// What can make the descriptor readable.
#[derive(Clone, Copy)]
pub(super) enum Source {
    Deferred,
    Async,
    Completions,
    Connections,
    Mads,
    DeviceNode,
}

/// The sources that have something to read.
#[derive(Clone, Copy, Default)]
pub(super) struct Ready(u64);

impl Ready {
    pub(super) const fn has(self, source: Source) -> bool {
        self.0 & 1 << source as u64 != 0
    }
}

pub(super) struct Wakeup {
    epoll: OwnedFd,
    /// Notices that came up outside a poll. The bell is readable while there are any.
    deferred: Vec<Notice>,
    shared: Arc<Shared>,
}

struct Shared {
    bell: OwnedFd,
    /// QPs that a data path has found broken, on any thread.
    broken: Mutex<Vec<Qp>>,
}

impl Shared {
    fn ring(&self) {
        let _ = rustix::io::write(&self.bell, &1u64.to_ne_bytes());
    }

    fn broken(&self) -> MutexGuard<'_, Vec<Qp>> {
        self.broken.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// How a data path has one of its QPs failed.
#[derive(Clone)]
pub(super) struct Alarm(Arc<Shared>);

impl Alarm {
    /// Has the provider's next poll report `QpFatal`.
    pub(super) fn raise(&self, qp: Qp) {
        self.0.broken().push(qp);
        self.0.ring();
    }
}

const fn fatal(qp: Qp) -> Notice {
    Notice::Object(EventKind::QpFatal(qp))
}

impl Wakeup {
    pub(super) fn new() -> io::Result<Self> {
        let bell = eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?;
        let wakeup = Self {
            epoll: epoll::create(epoll::CreateFlags::CLOEXEC)?,
            deferred: Vec::new(),
            shared: Arc::new(Shared { bell, broken: Mutex::default() }),
        };
        wakeup.watch(&wakeup.shared.bell, Source::Deferred)?;
        Ok(wakeup)
    }

    pub(super) fn alarm(&self) -> Alarm {
        Alarm(Arc::clone(&self.shared))
    }

    pub(super) fn descriptor(&self) -> io::Result<OwnedFd> {
        self.epoll.try_clone()
    }

    /// Also makes `fd` non-blocking, which is how rdma-core's functions learn not to wait.
    pub(super) fn watch(&self, fd: impl AsFd, source: Source) -> io::Result<()> {
        rustix::io::ioctl_fionbio(&fd, true)?;
        let data = epoll::EventData::new_u64(1 << source as u64);
        Ok(epoll::add(&self.epoll, fd, data, epoll::EventFlags::IN)?)
    }

    pub(super) fn unwatch(&self, fd: impl AsFd) {
        let _ = epoll::delete(&self.epoll, fd);
    }

    pub(super) fn ready(&self) -> Ready {
        let mut events = [MaybeUninit::uninit(); 8];
        match epoll::wait(&self.epoll, &mut events, Some(&Timespec::default())) {
            Ok((events, _)) => Ready(events.iter().fold(0, |bits, event| bits | event.data.u64())),
            // Asking every source does no harm.
            Err(_) => Ready(u64::MAX),
        }
    }

    pub(super) fn defer(&mut self, notice: Notice) {
        if self.deferred.is_empty() {
            self.shared.ring();
        }
        self.deferred.push(notice);
    }

    pub(super) fn has_deferred(&self) -> bool {
        !self.deferred.is_empty()
    }

    /// Drops the deferred notices about an object that is gone.
    pub(super) fn forget(&mut self, is_stale: impl Fn(Notice) -> bool) {
        self.deferred.retain(|&notice| !is_stale(notice));
        self.shared.broken().retain(|&qp| !is_stale(fatal(qp)));
    }

    pub(super) fn take_deferred(&mut self) -> impl Iterator<Item = Notice> {
        let _ = rustix::io::read(&self.shared.bell, &mut [0; 8]);
        self.deferred.extend(self.shared.broken().drain(..).map(fatal));
        self.deferred.drain(..)
    }
}

/// Keeps a busy loop from making a system call on every poll.
#[derive(Default)]
pub(super) struct Pace {
    next_look: Option<Instant>,
    skipped: u32,
}

impl Pace {
    const INTERVAL: Duration = Duration::from_micros(100);
    /// For a caller whose clock is coarse.
    const MOST_SKIPPED: u32 = 4096;

    /// `None` if this poll should look at the descriptor. Otherwise the time at which one will,
    /// which as a deadline keeps any sleep from outlasting work that this poll did not see.
    #[inline]
    pub(super) fn skip_until(&mut self, now: Instant) -> Option<Instant> {
        if self.next_look.is_some_and(|at| now < at) && self.skipped < Self::MOST_SKIPPED {
            self.skipped += 1;
            return self.next_look;
        }
        *self = Self { next_look: Some(now.after(Self::INTERVAL)), skipped: 0 };
        None
    }

    /// Makes the next poll look.
    pub(super) fn hasten(&mut self) {
        self.next_look = None;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_poll_that_does_not_look_names_a_time_at_which_one_does() {
        let mut pace = Pace::default();
        assert_eq!(pace.skip_until(Instant::ZERO), None);
        let deadline = pace.skip_until(Instant::from_nanos(1)).unwrap();
        assert_eq!(pace.skip_until(deadline), None);
        pace.hasten();
        assert_eq!(pace.skip_until(deadline), None);
    }

    #[test]
    fn a_clock_that_stands_still_does_not_stop_the_looking() {
        let mut pace = Pace::default();
        let looks = (0..10_000).filter(|_| pace.skip_until(Instant::ZERO).is_none());
        assert_eq!(looks.count(), 3);
    }

    #[test]
    fn a_deferred_notice_keeps_the_descriptor_readable_until_it_is_taken() {
        let mut wakeup = Wakeup::new().unwrap();
        assert!(!wakeup.ready().has(Source::Deferred));
        wakeup.defer(Notice::Removed);
        assert!(wakeup.ready().has(Source::Deferred));
        assert_eq!(wakeup.take_deferred().collect::<Vec<_>>(), [Notice::Removed]);
        assert!(!wakeup.ready().has(Source::Deferred));
    }
}
