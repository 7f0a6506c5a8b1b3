//! A device that a thread of its own keeps going.
//!
//! Whoever has used the device sets the descriptor's alarm before letting go of it, so the thread
//! always sleeps on the present deadline and needs no other signal.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::task::Waker;
use std::thread::{self, JoinHandle};
use std::time::Duration;
use std::{fmt, io};

use bareverbs::{Provider, Result, Shared, SharedDevice};

use super::changes::Changes;
use super::clock::{end_of, has_come, now};
use super::descriptor::Descriptor;
use super::waits::{AnyDevice, TIMED_OUT, short_waits};

pub(super) type Locked = Shared<dyn Provider + Send, Mutex<()>>;

/// A handle to a device with a progress thread, from
/// [`HostDevice::into_threaded`](crate::HostDevice::into_threaded).
///
/// Peers are answered and timers run whatever the program is doing. Clone the handle for each
/// thread. Dropping the last one ends the progress thread and closes the device.
///
/// ```
/// # use std::net::Ipv4Addr;
/// # let [_, _, high, low] = std::process::id().to_be_bytes();
/// # let address = Ipv4Addr::new(127, 2, high, low);
/// let options = bareverbs_shim::Options::new().with_address(address);
/// let device = options.open("bareverbs0")?.into_threaded()?;
///
/// let other = device.clone();
/// let pd = std::thread::spawn(move || other.with(|device| device.create_pd())).join().unwrap()?;
/// device.with(|device| device.destroy_pd(pd))?;
/// # Ok::<(), std::io::Error>(())
/// ```
#[derive(Clone)]
pub struct ThreadedDevice(Arc<Owner>);

/// What the handles share, and the thread does not.
struct Owner {
    state: Arc<State>,
    spin: Duration,
    thread: Option<JoinHandle<()>>,
}

struct State {
    device: Box<Locked>,
    descriptor: Descriptor,
    changes: Arc<Changes>,
    is_stopping: AtomicBool,
}

impl ThreadedDevice {
    pub(super) fn spawn(
        device: Box<Locked>,
        descriptor: Descriptor,
        spin: Duration,
    ) -> io::Result<Self> {
        let (changes, is_stopping) = Default::default();
        let state = Arc::new(State { device, descriptor, changes, is_stopping });
        let theirs = Arc::clone(&state);
        let thread = thread::Builder::new().name("bareverbs".into()).spawn(move || theirs.run())?;
        Ok(Self(Arc::new(Owner { state, spin, thread: Some(thread) })))
    }

    /// Lends the device to `verbs`, and starts what that posted before it returns.
    ///
    /// The device is locked meanwhile: keep `verbs` short, and use no handle inside it.
    pub fn with<R>(&self, verbs: impl FnOnce(&mut AnyDevice) -> R) -> R {
        let (result, _) = self.0.state.lend(verbs);
        self.0.state.changes.announce();
        result
    }

    /// Blocks until `ready` gives a value or an error. A `timeout` of `None` is for ever.
    ///
    /// `ready` is called at once, and again after every poll, every [`with`](Self::with) and every
    /// wait that ends, under the same lock as they are. Any number of threads may wait.
    ///
    /// # Errors
    ///
    /// `Timeout`, with nothing taken from the device, and those of `ready`.
    pub fn wait<T>(
        &self,
        timeout: impl Into<Option<Duration>>,
        mut ready: impl FnMut(&mut AnyDevice) -> Result<Option<T>>,
    ) -> Result<T> {
        let Owner { state, spin, .. } = &*self.0;
        let (end, spin_end) = (end_of(timeout.into()), end_of(Some(*spin)));
        loop {
            let (seen, is_last) = (state.changes.count(), has_come(end));
            let (found, has_polled) = state.lend(&mut ready);
            let found = found.transpose();
            if has_polled || found.is_some() {
                state.changes.announce();
            }
            match found {
                Some(outcome) => return outcome,
                None if is_last => return Err(TIMED_OUT),
                None if has_come(spin_end) => state.changes.sleep(seen, end),
                None => state.poll(),
            }
        }
    }

    short_waits!();

    /// A waker that makes every [`wait`](Self::wait) call its closure again, for a closure that
    /// also looks at something outside the device. It does not keep the device open.
    pub fn waker(&self) -> Waker {
        Arc::clone(&self.0.state.changes).into()
    }
}

/// The progress thread runs the device, so the futures need no task of the executor's to.
impl SharedDevice for ThreadedDevice {
    type Provider = dyn Provider + Send;

    fn with<R>(&self, verbs: impl FnOnce(&mut AnyDevice) -> R) -> R {
        Self::with(self, verbs)
    }
}

impl State {
    /// Runs `verbs`, polls if that left work, and sets the alarm. Says whether it polled.
    fn lend<R>(&self, verbs: impl FnOnce(&mut AnyDevice) -> R) -> (R, bool) {
        self.device.with(|device| {
            let result = verbs(device);
            let is_due = has_come(device.deadline());
            if is_due {
                device.poll(now());
            }
            self.descriptor.set_alarm(device.prepare_sleep());
            (result, is_due)
        })
    }

    fn poll(&self) {
        self.lend(|device| device.poll(now()));
        self.changes.announce();
    }

    fn run(&self) {
        loop {
            // A handler or a waker that panics has been reported, and the other threads still need this.
            if catch_unwind(AssertUnwindSafe(|| self.poll())).is_err() {
                self.changes.announce();
            }
            // The poll may have silenced the alarm that said to stop, so this comes after it.
            if self.is_stopping.load(Ordering::Relaxed) {
                return;
            }
            self.descriptor.sleep();
        }
    }
}

impl Drop for Owner {
    fn drop(&mut self) {
        self.state.device.with(|_| {
            self.state.is_stopping.store(true, Ordering::Relaxed);
            self.state.descriptor.set_alarm(Some(now()));
        });
        // A task that the thread wakes may drop the last handle right there.
        let is_another = |thread: &JoinHandle<()>| thread.thread().id() != thread::current().id();
        if let Some(thread) = self.thread.take().filter(is_another) {
            // It catches its panics.
            let _ = thread.join();
        }
    }
}

impl fmt::Debug for ThreadedDevice {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("ThreadedDevice").finish_non_exhaustive()
    }
}
