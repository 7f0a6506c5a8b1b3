//! The model in real time: its wire, its interrupts and its reports.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{self, Duration};

use anyhow::Result;
use bareverbs::Instant;
use bareverbs_connectx_model::Model;
use bareverbs_shim::link::HostLink;
use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::Errno;

/// The longest sleep. Nothing wakes the wire for a timer that a doorbell has started, or for a
/// receive that is posted to a failed QP.
const TICK: Duration = Duration::from_millis(5);

#[derive(Default)]
pub(crate) struct Outputs {
    /// The eventfd of each MSI-X vector.
    pub(crate) vectors: BTreeMap<u32, File>,
    commands: Option<File>,
    violations: usize,
    error: Option<io::Error>,
}

pub(crate) struct Runner {
    pub(crate) model: Model<HostLink>,
    outputs: Mutex<Outputs>,
    start: time::Instant,
    is_stopped: AtomicBool,
}

impl Runner {
    pub(crate) fn new(model: Model<HostLink>, commands: Option<File>) -> Self {
        let outputs = Mutex::new(Outputs { commands, ..Outputs::default() });
        Self { model, outputs, start: time::Instant::now(), is_stopped: AtomicBool::new(false) }
    }

    pub(crate) fn outputs(&self) -> MutexGuard<'_, Outputs> {
        self.outputs.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Brings the model up to the present, and says how long it can then be left alone.
    pub(crate) fn poll(&self) -> Duration {
        let now = Instant::ZERO.after(self.start.elapsed());
        self.model.poll(now).map_or(TICK, |due| due.since(now).min(TICK))
    }

    /// Passes on what the model has to say.
    pub(crate) fn report(&self) {
        let outputs = &mut *self.outputs();
        let fired = self.model.take_interrupts();
        let mut fired = outputs.vectors.iter().filter(|(vector, _)| fired >> **vector & 1 != 0);
        let mut outcome =
            fired.try_for_each(|(_, mut eventfd)| eventfd.write_all(&1u64.to_ne_bytes()));
        for command in self.model.take_commands() {
            if let Some(file) = &mut outputs.commands {
                outcome = outcome.and(file.write_all(format!("{command}\n").as_bytes()));
            }
        }
        for violation in self.model.take_violations() {
            println!("violation: {violation}");
            outputs.violations += 1;
        }
        outputs.error = outputs.error.take().or(outcome.err());
    }

    pub(crate) fn run_wire(&self) -> Result<()> {
        let link = self.model.with_link(|link| link.as_fd().try_clone_to_owned())?;
        while !self.is_stopped.load(Ordering::Relaxed) {
            let sleep = self.poll();
            self.report();
            match poll(&mut [PollFd::new(&link, PollFlags::IN)], Some(&sleep.try_into()?)) {
                Ok(_) | Err(Errno::INTR) => {}
                Err(error) => return Err(error.into()),
            }
        }
        Ok(())
    }

    pub(crate) fn stop(&self) {
        self.is_stopped.store(true, Ordering::Relaxed);
    }

    /// Gives the number of violations, or the first output that failed.
    pub(crate) fn finish(&self) -> io::Result<usize> {
        self.report();
        self.model.with_link(HostLink::end_capture)?;
        let mut outputs = self.outputs();
        outputs.error.take().map_or(Ok(outputs.violations), Err)
    }
}
