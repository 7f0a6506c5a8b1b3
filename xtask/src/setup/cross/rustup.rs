//! Asks rustup for a target, without waiting long on a server that it cannot reach.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use xshell::{Shell, cmd};

use crate::process::Process;
use crate::ui;

const STALL_LIMIT: Duration = Duration::from_secs(15);
const TOTAL_LIMIT: Duration = Duration::from_secs(600);

pub(super) fn add_target(sh: &Shell, triple: &str) -> Result<()> {
    ui::heading(&format!("Installing Rust's {triple} target with rustup"));
    let home = PathBuf::from(cmd!(sh, "rustup show home").read()?);
    // Away from a terminal rustup prints no progress, but its files grow.
    let progress = || bytes_under(&home.join("downloads")) + bytes_under(&home.join("tmp"));

    let (start, mut seen) = (Instant::now(), progress());
    let mut command = Command::new("rustup");
    let mut rustup =
        Process::spawn(command.args(["target", "add", triple]).current_dir(sh.current_dir()))?;
    while start.elapsed() < TOTAL_LIMIT {
        if let Some(status) = rustup.wait(STALL_LIMIT)? {
            ensure!(status.success(), "rustup ended with {status}");
            return Ok(());
        }
        let now = progress();
        ensure!(now != seen, "rustup made no progress for {STALL_LIMIT:?}");
        seen = now;
    }
    bail!("rustup did not finish in {TOTAL_LIMIT:?}")
}

fn bytes_under(dir: &Path) -> u64 {
    let entries = fs::read_dir(dir).into_iter().flatten().flatten();
    let sizes = entries.map(|entry| match entry.metadata() {
        Ok(metadata) if metadata.is_dir() => bytes_under(&entry.path()),
        Ok(metadata) => metadata.len(),
        // rustup has just moved it.
        Err(_) => 0,
    });
    sizes.sum()
}
