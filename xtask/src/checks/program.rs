//! One of our programs as a process on the host.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};

use crate::process::{Inbox, Process};
use crate::ui;

/// For each wait.
const TIME_LIMIT: Duration = Duration::from_secs(30);

/// Keeps either side from giving up on a peer that is emulated, or on a busy machine.
pub(super) const PATIENCE: &str = "--timeout=25";

pub(super) struct Program {
    process: Process,
    output: Inbox<String>,
}

impl Program {
    pub(super) fn start(command: &mut Command) -> Result<Self> {
        let (process, _, output) = Process::spawn_piped(command.arg(PATIENCE))?;
        let output = Inbox::fed_by(|deliver| {
            for line in BufReader::new(output).lines() {
                let line = line?;
                ui::log("host", &line);
                deliver(line);
            }
            Ok(())
        });
        Ok(Self { process, output })
    }

    /// `bareverbs ping` with these words.
    pub(super) fn ping(binary: &Path, words: &str) -> Command {
        let mut command = Command::new(binary);
        command.arg("ping").args(words.split_whitespace());
        command
    }

    /// Reads up to and including a line that starts with `wanted`.
    pub(super) fn wait_for(&mut self, wanted: &str) -> Result<()> {
        let deadline = Instant::now() + TIME_LIMIT;
        let waiting = || format!("waiting for the command to print `{wanted}`");
        while let Some(line) = self.output.next(deadline).with_context(waiting)? {
            if line.starts_with(wanted) {
                return Ok(());
            }
        }
        bail!("the command exited and never printed `{wanted}`")
    }

    /// Waits for a line that starts with `summary`, and then for an exit with status 0.
    pub(super) fn expect_success(mut self, summary: &str) -> Result<()> {
        self.wait_for(summary)?;
        let status = self.process.wait(TIME_LIMIT)?.context("the command did not exit")?;
        ensure!(status.success(), "the command ended with {status}");
        Ok(())
    }
}

/// How a client's summary starts.
pub(super) fn came_back(count: usize, size: usize) -> String {
    format!("{count} pings of {size} bytes came back intact")
}
