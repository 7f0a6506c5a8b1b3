//! `bareverbs selftest`
//!
//! One thread runs the checks and another writes the report. So a driver call that never returns
//! still ends in a report, which names the check that made it.

mod bench;
mod checks;
mod facts;
mod report;

use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result};
use bareverbs::Port;
use bareverbs_shim::HostDevice;

use self::bench::{Bench, Setting};
use self::checks::CHECKS;
use self::report::{Journal, Report, Verdict};
use crate::output::{self, Usage};
use crate::peer::seconds;
use crate::target::{Purpose, Target};

/// What a check may take beyond its waits: stopping a QP that does not answer takes seconds.
const GRACE: Duration = Duration::from_secs(30);

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// The port to test.
    #[arg(short = 'P', long, default_value_t = 1, value_parser = clap::value_parser!(u8).range(1..))]
    port: u8,
    /// How many seconds each check may wait for the device.
    #[arg(long, default_value = "10", value_name = "SECONDS", value_parser = seconds)]
    timeout: Duration,
    /// Print JSON, once the last check has ended.
    #[arg(long)]
    json: bool,
}

pub(super) fn run(target: &Target, arguments: &Arguments) -> Result<()> {
    let (entries, written) = mpsc::channel();
    let (is_json, limit) = (arguments.json, arguments.timeout + GRACE);
    let write = move || {
        let mut report = Report::new(is_json);
        let has_ended = report.follow(&written, limit)?;
        let outcome = report.finish();
        if let (false, Err(error)) = (has_ended, &outcome) {
            // The other thread is stuck, so this one must end the process.
            output::complain(error);
            std::process::exit(1);
        }
        outcome
    };
    let writer = thread::Builder::new().spawn(write).context("cannot start a thread")?;

    let journal = Journal::new(entries);
    journal.describe(facts::of_machine());
    journal.begin("open");
    let outcome = target.run(Purpose::Inspect, |device| {
        examine(device, Port::new(arguments.port), arguments.timeout, &journal);
        journal.begin("close");
        Ok(())
    });
    match outcome {
        Err(error) if error.is::<Usage>() => return Err(error),
        outcome => journal.end(outcome.into()),
    }
    drop(journal);
    writer.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

/// Ends the check that opened `device`, and runs all the others.
fn examine(device: &mut HostDevice, port: Port, timeout: Duration, journal: &Journal) {
    let setting = Setting::find(device, port, timeout);
    journal.describe(facts::of_device(device, port));
    let setting = match setting {
        Ok(setting) => setting,
        Err(error) => return journal.end(Err(error).into()),
    };
    journal.end(Verdict::Passed);
    for (name, check) in CHECKS {
        if !journal.begin(name) {
            break;
        }
        journal.end(Bench::run(device, &setting, check).into());
    }
}

#[cfg(test)]
mod tests;
