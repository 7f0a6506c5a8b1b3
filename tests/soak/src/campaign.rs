//! A run of episodes: their sum, and what is said of one that fails.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::rc::Rc;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::time::Duration;
use std::{fmt, process, thread};

use anyhow::{Context, Result, anyhow, ensure};

use crate::episode;
use crate::estate::Estate;
use crate::tally::Tally;
use crate::trace::Trace;

/// An episode takes about a second. One that takes this long is in a loop.
const PATIENCE: Duration = Duration::from_secs(300);

pub(crate) struct Campaign {
    estate: Rc<Estate>,
    tally: Rc<Tally>,
    trace: Trace,
    episodes: u64,
}

impl Campaign {
    pub(crate) fn new() -> Self {
        Self { estate: Rc::default(), tally: Rc::default(), trace: Trace::default(), episodes: 0 }
    }

    pub(crate) fn play(&mut self, seed: u64, capture: Option<&Path>) -> Result<()> {
        let _watchdog = watchdog(seed);
        let run = || episode::run(seed, (&self.estate, &self.tally), &self.trace, capture);
        let outcome = catch_unwind(AssertUnwindSafe(run));
        outcome.unwrap_or_else(|_| Err(anyhow!("it panicked"))).with_context(|| blame(seed))?;
        self.episodes += 1;
        Ok(())
    }

    pub(crate) fn progress(&self) -> String {
        format!("{} requests in {} episodes", self.tally.requests(), self.episodes)
    }

    pub(crate) fn check_coverage(&self) -> Result<()> {
        let missed = self.tally.missed();
        ensure!(missed.is_empty(), "these never happened: {}", missed.join("; "));
        Ok(())
    }
}

impl fmt::Display for Campaign {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}\n{}, trace {}", self.tally, self.progress(), self.trace)
    }
}

fn blame(seed: u64) -> String {
    format!("the episode with seed {seed} failed. To replay it: cargo xtask soak --replay {seed}")
}

/// Ends the process, unless what it gives is dropped in time.
fn watchdog(seed: u64) -> Sender<()> {
    let (leash, dropped) = mpsc::channel();
    thread::spawn(move || {
        if dropped.recv_timeout(PATIENCE) == Err(RecvTimeoutError::Timeout) {
            eprintln!("Error: {}\n\nIt was still running after {PATIENCE:?}.", blame(seed));
            process::exit(1);
        }
    });
    leash
}
