//! Getting the kernel to send the queued frames, and waking the caller when it would not.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use bareverbs_hal::LinkBusy;
use rustix::io::Errno;
use rustix::time::{
    Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, Timespec, timerfd_create,
    timerfd_settime,
};

use crate::link::LinkCounters;
use crate::link::ethernet::MIN_FRAME;
use crate::link::sys::xsk::{Sender, XdpSocket};

/// The most frames that a system call copies before Linux 6.17.
const OLD_BUDGET: usize = 32;
const RETRY: Timespec = Timespec { tv_sec: 0, tv_nsec: 50_000 };

pub(super) struct Transmitter {
    sender: Sender,
    pub(super) is_zero_copy: bool,
    pub(super) counters: LinkCounters,
    /// Frames that are counted as dropped, and which the ring has yet to show as taken.
    failed: u64,
    /// A transmit was refused in this burst.
    was_busy: bool,
    /// The interface was down or gone at the last try. Only a change of carrier can help.
    is_cut_off: bool,
    /// The socket is writable whenever its ring has room, even if the interface has none or every
    /// chunk is still in use. So there is nothing to wait on but time.
    timer: OwnedFd,
    is_timing: bool,
}

impl Transmitter {
    pub(super) fn new(sender: Sender, is_zero_copy: bool) -> io::Result<Self> {
        Ok(Self {
            sender,
            is_zero_copy,
            counters: LinkCounters::default(),
            failed: 0,
            was_busy: false,
            is_cut_off: false,
            timer: timerfd_create(TimerfdClockId::Monotonic, TimerfdFlags::CLOEXEC)?,
            is_timing: false,
        })
    }

    /// `len` must be one that a frame may have.
    #[inline]
    pub(super) fn transmit(
        &mut self,
        socket: &XdpSocket,
        len: usize,
        fill: impl FnOnce(&mut [u8]),
    ) -> Result<(), LinkBusy> {
        if !self.sender.has_room() {
            self.send(socket, false);
            if !self.sender.has_room() {
                self.was_busy = true;
                self.counters.busy += 1;
                return Err(LinkBusy);
            }
        }
        self.sender.push(len.max(MIN_FRAME), |padded| {
            let (frame, pad) = padded.split_at_mut(len);
            fill(frame);
            pad.fill(0);
        });
        Ok(())
    }

    /// Ends a burst. `must_wake` says that the driver is to be woken even with nothing to send.
    #[inline]
    pub(super) fn flush(&mut self, socket: &XdpSocket, must_wake: bool) {
        self.send(socket, must_wake);
        // A zero-copy driver is always a little behind, which matters only to one who sleeps.
        let is_blocked =
            std::mem::take(&mut self.was_busy) || !self.is_zero_copy && self.is_behind();
        if is_blocked || self.is_timing {
            self.set_timer(is_blocked);
        }
    }

    pub(super) fn prepare_sleep(&mut self) {
        self.reclaim();
        if self.is_behind() && !self.is_timing {
            self.set_timer(true);
        }
    }

    #[inline]
    fn is_behind(&self) -> bool {
        self.sender.waiting() > 0 && !self.is_cut_off
    }

    #[inline]
    fn send(&mut self, socket: &XdpSocket, must_wake: bool) {
        let must_tell = self.sender.publish();
        if must_tell && !self.is_zero_copy {
            self.copy_out(socket);
        } else if must_wake {
            socket.wake_driver();
        } else if must_tell {
            self.is_cut_off = matches!(socket.send(), Err(Errno::NETDOWN | Errno::NXIO));
        }
        self.reclaim();
    }

    /// Sends until the ring is empty or the interface is full. An old kernel gives the same error for
    /// a full interface as for a spent budget, so that is tried as often as budgets could explain.
    fn copy_out(&mut self, socket: &XdpSocket) {
        let (mut budgets, mut frames) = (self.sender.waiting() / OLD_BUDGET, self.sender.waiting());
        loop {
            match socket.send() {
                Err(Errno::AGAIN) if budgets > 0 => budgets -= 1,
                Err(Errno::BUSY) if frames > 0 => {
                    frames -= 1;
                    self.failed += 1;
                    self.counters.dropped.refused += 1;
                }
                ended => {
                    self.is_cut_off = matches!(ended, Err(Errno::NETDOWN | Errno::NXIO));
                    return;
                }
            }
        }
    }

    #[inline]
    fn reclaim(&mut self) {
        let taken = self.sender.reclaim();
        let failed = taken.min(self.failed);
        self.failed -= failed;
        self.counters.sent += taken - failed;
    }

    /// Either way, the timer is not readable just after this.
    fn set_timer(&mut self, is_on: bool) {
        let never = Timespec::default();
        let times = Itimerspec { it_interval: never, it_value: if is_on { RETRY } else { never } };
        if timerfd_settime(&self.timer, TimerfdTimerFlags::empty(), &times).is_ok() {
            self.is_timing = is_on;
        }
    }
}

/// Readable when it is time to try again.
impl AsFd for Transmitter {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.timer.as_fd()
    }
}
