//! One file descriptor that stands for a provider's own and for its device's deadline.

use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use bareverbs::Instant;
use rustix::event::epoll;
use rustix::time::{
    Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, timerfd_create, timerfd_settime,
};

use super::clock::{now, timespec};

const NEVER: u64 = u64::MAX;

/// A provider's descriptor, which is readable when it has work.
#[derive(Debug)]
pub(super) enum Source {
    /// A poll clears it.
    Level(OwnedFd),
    /// An eventfd of interrupts, of which the provider knows nothing.
    Counter(OwnedFd),
}

impl AsFd for Source {
    fn as_fd(&self) -> BorrowedFd<'_> {
        let (Self::Level(descriptor) | Self::Counter(descriptor)) = self;
        descriptor.as_fd()
    }
}

/// An epoll set of the provider's descriptor and a timer.
#[derive(Debug)]
pub(super) struct Descriptor {
    set: OwnedFd,
    source: Source,
    timer: OwnedFd,
    /// When the timer rings, in nanoseconds. Only whoever holds the device changes it.
    alarm: AtomicU64,
}

impl Descriptor {
    pub(super) fn new(source: Source) -> io::Result<Self> {
        let set = epoll::create(epoll::CreateFlags::CLOEXEC)?;
        let timer = timerfd_create(TimerfdClockId::Monotonic, TimerfdFlags::CLOEXEC)?;
        for member in [source.as_fd(), timer.as_fd()] {
            epoll::add(&set, member, epoll::EventData::new_u64(0), epoll::EventFlags::IN)?;
        }
        Ok(Self { set, source, timer, alarm: AtomicU64::new(NEVER) })
    }

    /// The provider's descriptor alone.
    pub(super) fn source(&self) -> BorrowedFd<'_> {
        self.source.as_fd()
    }

    /// Forgets the interrupts so far. Call it after a sleep, and before the poll that serves them.
    pub(super) fn acknowledge(&self) {
        if let Source::Counter(counter) = &self.source {
            // This fails only if the count is zero already.
            let _ = rustix::io::read(counter, &mut [0; 8]);
        }
    }

    /// Makes the set readable no later than `deadline`, and silences an alarm that has rung.
    pub(super) fn set_alarm(&self, deadline: Option<Instant>) {
        // To the kernel, a time of zero means never.
        let wanted = deadline.map_or(NEVER, |deadline| deadline.as_nanos().max(1));
        // Each request puts its QP's timeout off. One early wake-up costs less than a system call
        // for every request.
        let alarm = self.alarm.load(Relaxed);
        if alarm <= wanted && alarm > now().as_nanos() {
            return;
        }
        let time = Duration::from_nanos(if wanted == NEVER { 0 } else { wanted });
        let once = Itimerspec { it_interval: timespec(Duration::ZERO), it_value: timespec(time) };
        // This fails only for a bad descriptor or time, and these are neither.
        let _ = timerfd_settime(&self.timer, TimerfdTimerFlags::ABSTIME, &once);
        self.alarm.store(wanted, Relaxed);
    }

    /// Sleeps until the set is readable, or a signal comes.
    pub(super) fn sleep(&self) {
        let _ = epoll::wait(&self.set, &mut [MaybeUninit::uninit()], None);
        self.acknowledge();
    }
}

impl AsFd for Descriptor {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.set.as_fd()
    }
}
