//! An open device that one thread owns.

use std::ops::{Deref, DerefMut};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, RawFd};
use std::sync::{Arc, Mutex};
use std::task::Waker;
use std::time::Duration;
use std::{fmt, io};

use bareverbs::{Device, DeviceAttr, Instant, Result, Shared};
use bareverbs_mlx5::ConnectXView;
use bareverbs_roce::{Adapter, AdapterView};

use super::bell::Bell;
use super::clock::{end_of, has_come, now};
use super::descriptor::{Descriptor, Source};
use super::threaded::{Locked, ThreadedDevice};
use super::waits::{AnyDevice, TIMED_OUT, short_waits};
use crate::link::HostLink;
use crate::rdma_core::umad::Management;
use crate::rdma_core::{self, RdmaCore};
use crate::vfio;

/// An open device of any provider, from [`open`](crate::open). It dereferences to a
/// [`Device`], which has the verbs.
///
/// The device runs only inside the waits and [`poll_now`](Self::poll_now): on the software adapter,
/// nothing is sent and no peer is answered in between. For a program that is often busy elsewhere,
/// there is [`into_threaded`](Self::into_threaded).
///
/// # In an event loop
///
/// The descriptor from `AsFd` is for epoll, mio or tokio to watch for reading, by level or by edge.
/// Never read it. It stays the same for as long as the device lives. Each round is:
///
/// 1. [`poll_now`](Self::poll_now).
/// 2. Take all the completions, events and requests that you wait for, and post.
/// 3. [`arm`](Self::arm), and again after any later verb.
/// 4. Sleep until the descriptor is readable. If the reactor keeps readiness, clear it now.
///
/// It becomes readable when something arrives or the device's deadline comes, and now and then for
/// no reason.
pub struct HostDevice {
    device: Kind,
    descriptor: Descriptor,
    bell: Arc<Bell>,
    spin: Duration,
    /// An event loop may have slept on the descriptor since the last `poll_now`.
    is_armed: bool,
}

pub(super) enum Kind {
    Software(Box<Device<Adapter<HostLink>>>),
    Kernel(Box<Device<RdmaCore>>),
    Management(Box<Device<Management>>),
    Card(Box<vfio::Card>, vfio::Identity),
}

impl HostDevice {
    pub(super) fn new(device: Kind, source: Source) -> io::Result<Self> {
        let (descriptor, bell) = (Descriptor::new(source)?, Bell::new()?.into());
        Ok(Self { device, descriptor, bell, spin: Duration::ZERO, is_armed: false })
    }

    /// [Polls](Device::poll) at the present time, which is that of [`now`](crate::now).
    #[inline]
    pub fn poll_now(&mut self) -> Option<Instant> {
        if std::mem::take(&mut self.is_armed) {
            self.descriptor.acknowledge();
        }
        self.poll(now())
    }

    /// Makes the descriptor readable as soon as the device needs a poll, which may be at once.
    pub fn arm(&mut self) {
        let deadline = self.prepare_sleep();
        self.descriptor.set_alarm(deadline);
        self.is_armed = true;
    }

    /// Runs the device until `ready` gives a value or an error. A `timeout` of `None` is for ever.
    ///
    /// `ready` is called after every poll, and so at least once. It may use any verb. Signals do
    /// not end the wait.
    ///
    /// # Errors
    ///
    /// `Timeout`, with nothing taken from the device, and those of `ready`.
    pub fn wait<T>(
        &mut self,
        timeout: impl Into<Option<Duration>>,
        mut ready: impl FnMut(&mut AnyDevice) -> Result<Option<T>>,
    ) -> Result<T> {
        let (end, mut last_busy) = (end_of(timeout.into()), now());
        loop {
            let time = now();
            self.poll(time);
            if let Some(found) = ready(self)? {
                return Ok(found);
            } else if end.is_some_and(|end| end <= time) {
                return Err(TIMED_OUT);
            } else if time.since(last_busy) < self.spin {
                continue;
            }
            let wake_at = Instant::earliest(self.prepare_sleep(), end);
            if !has_come(wake_at) && self.bell.sleep(self.descriptor.source(), wake_at)? {
                self.descriptor.acknowledge();
                last_busy = now();
            }
        }
    }

    short_waits!(mut);

    /// Makes each wait poll for this long before it sleeps, which spares a quick answer the delay
    /// of a wake-up. It is zero unless set. Spinning pays only with a core to spare.
    pub fn set_spin(&mut self, spin: Duration) {
        self.spin = spin;
    }

    /// A waker that makes the present or next [`wait`](Self::wait) call its closure again, for a
    /// closure that also looks at something outside the device. It does not keep the device open.
    pub fn waker(&self) -> Waker {
        Arc::clone(&self.bell).into()
    }

    /// The software adapter's counters and link; `None` for any other device.
    pub fn adapter(&mut self) -> Option<AdapterView<'_, HostLink>> {
        match &mut self.device {
            Kind::Software(device) => Some(device.view()),
            _ => None,
        }
    }

    /// The driver's view of a card from [`open_vfio`](crate::Options::open_vfio); `None` for any other
    /// device.
    pub fn card(&mut self) -> Option<ConnectXView<'_>> {
        match &mut self.device {
            Kind::Card(device, _) => Some(device.view()),
            _ => None,
        }
    }

    /// The device's attributes as its driver gives them, for showing to people. Programs go by
    /// [`query_device`](Device::query_device), which has what they can use.
    ///
    /// # Errors
    ///
    /// If the device has gone.
    pub fn driver_attr(&self) -> io::Result<DeviceAttr> {
        let attr = self.query_device()?;
        match self.device {
            Kind::Software(_) | Kind::Management(_) => Ok(attr),
            Kind::Kernel(_) => rdma_core::driver_attr(attr.name().as_str()),
            Kind::Card(_, vfio::Identity { part, revision }) => {
                Ok(attr.with_vendor_part_id(part).with_hardware_version(revision))
            }
        }
    }

    /// Starts a thread that keeps the device running, and gives a handle for any number of threads.
    ///
    /// # Errors
    ///
    /// If no thread can be started. The device is then closed.
    pub fn into_threaded(self) -> io::Result<ThreadedDevice> {
        let device: Box<Locked> = match self.device {
            Kind::Software(device) => Box::new(Shared::with_lock(*device, Mutex::new(()))),
            Kind::Kernel(device) => Box::new(Shared::with_lock(*device, Mutex::new(()))),
            Kind::Management(device) => Box::new(Shared::with_lock(*device, Mutex::new(()))),
            Kind::Card(device, _) => Box::new(Shared::with_lock(*device, Mutex::new(()))),
        };
        ThreadedDevice::spawn(device, self.descriptor, self.spin)
    }
}

impl Deref for HostDevice {
    type Target = AnyDevice;

    #[inline]
    fn deref(&self) -> &AnyDevice {
        match &self.device {
            Kind::Software(device) => &**device,
            Kind::Kernel(device) => &**device,
            Kind::Management(device) => &**device,
            Kind::Card(device, _) => &**device,
        }
    }
}

impl DerefMut for HostDevice {
    #[inline]
    fn deref_mut(&mut self) -> &mut AnyDevice {
        match &mut self.device {
            Kind::Software(device) => &mut **device,
            Kind::Kernel(device) => &mut **device,
            Kind::Management(device) => &mut **device,
            Kind::Card(device, _) => &mut **device,
        }
    }
}

impl AsFd for HostDevice {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.descriptor.as_fd()
    }
}

impl AsRawFd for HostDevice {
    fn as_raw_fd(&self) -> RawFd {
        self.as_fd().as_raw_fd()
    }
}

impl fmt::Debug for HostDevice {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_tuple("HostDevice").field(&&**self).finish()
    }
}
