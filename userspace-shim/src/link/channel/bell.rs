//! One descriptor that is readable whenever a link has work.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::event::epoll::{self, CreateFlags, EventData, EventFlags};
use rustix::event::{EventfdFlags, eventfd};

const UNUSED: EventData = EventData::new_u64(0);

/// An epoll set. Nobody takes events from it: it is only waited on.
pub(super) struct Bell {
    set: OwnedFd,
    /// Stands for the work that the kernel cannot see.
    event: OwnedFd,
    is_ringing: bool,
    /// A descriptor of its own, so that it has an entry of its own in the set.
    sink: OwnedFd,
    awaits_room: bool,
}

impl Bell {
    pub(super) fn new(sink: BorrowedFd<'_>) -> io::Result<Self> {
        let bell = Self {
            set: epoll::create(CreateFlags::CLOEXEC)?,
            event: eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?,
            is_ringing: false,
            sink: sink.try_clone_to_owned()?,
            awaits_room: false,
        };
        bell.watch(bell.event.as_fd())?;
        Ok(bell)
    }

    pub(super) fn watch(&self, source: BorrowedFd<'_>) -> io::Result<()> {
        Ok(epoll::add(&self.set, source, UNUSED, EventFlags::IN)?)
    }

    pub(super) fn forget(&self, source: BorrowedFd<'_>) {
        _ = epoll::delete(&self.set, source);
    }

    /// Says whether there is work now, and whether room in the sink would be. Only a change costs a
    /// system call.
    #[inline]
    pub(super) fn set(&mut self, has_work: bool, wants_room: bool) {
        if wants_room != self.awaits_room {
            let changed = if wants_room {
                epoll::add(&self.set, &self.sink, UNUSED, EventFlags::OUT)
            } else {
                epoll::delete(&self.set, &self.sink)
            };
            self.awaits_room ^= changed.is_ok();
        }
        // If the sink cannot be watched, spinning is better than stalling.
        let ring = has_work || wants_room && !self.awaits_room;
        if ring != self.is_ringing {
            let changed = if ring {
                rustix::io::write(&self.event, &1u64.to_ne_bytes())
            } else {
                rustix::io::read(&self.event, &mut [0; 8])
            };
            self.is_ringing ^= changed.is_ok();
        }
    }
}

impl AsFd for Bell {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.set.as_fd()
    }
}
