//! The conformance suite, on each of its back ends. docs/conformance.md is the manual.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use xshell::cmd;

use super::command::quoted;
use crate::project::Project;
use crate::qemu::{Cable, Guest, Mtu};
use crate::setup::Lab;
use crate::ui;

const PROGRAM: &str = "conformance";

/// Each back end on the simulated fabric, with its arguments.
const SIMULATED: [(&str, &[&str]); 4] = [
    ("software", &["simulated"]),
    ("ConnectX model", &["connectx", "cards"]),
    ("ConnectX asks software", &["connectx", "card-asks"]),
    ("software asks ConnectX", &["connectx", "software-asks"]),
];

/// Each back end that runs in the guest, with its arguments.
const IN_GUEST: [(&str, &str); 3] = [
    ("Soft-RoCE", "rdma-core rxe0"),
    ("software asks Soft-RoCE", "mixed rxe1 tap0 198.51.100.2"),
    ("Soft-RoCE asks software", "mixed rxe1 tap0 198.51.100.2 --swap"),
];

/// A second Soft-RoCE device, on a TAP whose other end the suite holds.
const ADD_TAP: &str = "set -e
    ip tuntap add tap0 mode tap
    ip link set tap0 mtu 4200 up
    ip address add 198.51.100.1/24 dev tap0
    rdma link add rxe1 type rxe netdev tap0";

/// For one back end: many times what an idle machine needs.
const RUN_LIMIT: Duration = Duration::from_secs(600);

/// The runs so far.
pub(crate) struct Suite<'a> {
    project: &'a Project,
    filters: &'a [String],
    /// Each back end, with its counts if its run finished.
    counts: Vec<(&'static str, Option<String>)>,
}

impl<'a> Suite<'a> {
    /// Runs only the cases whose names contain one of `filters`, if there are any.
    pub(crate) const fn new(project: &'a Project, filters: &'a [String]) -> Self {
        Self { project, filters, counts: Vec::new() }
    }

    pub(crate) fn run_simulated(&mut self) -> Result<()> {
        let (sh, program, filters) =
            (self.project.shell()?, self.project.program(PROGRAM)?, self.filters);
        let outcomes = SIMULATED.map(|(backend, arguments)| {
            self.record(backend, || {
                let limit = RUN_LIMIT.as_secs().to_string();
                let run = cmd!(sh, "timeout {limit} {program} {arguments...} {filters...}");
                let output = run.ignore_status().output()?;
                let text = [output.stdout, output.stderr].concat();
                Ok((output.status.success(), String::from_utf8_lossy(&text).into()))
            })
        });
        outcomes.into_iter().collect()
    }

    pub(crate) fn run_in_guest(&mut self, lab: &Lab) -> Result<()> {
        let program = quoted(&self.project.program(PROGRAM)?.to_string_lossy());
        let filters: Vec<_> = self.filters.iter().map(|filter| quoted(filter)).collect();
        // All traffic stays inside the guest, so the cable and its capture stay empty.
        let (cable, pcap) = (Cable::new()?, tempfile::NamedTempFile::new()?);
        let mut guest = Guest::boot(lab, &cable.guest_end(), Mtu::Jumbo, pcap.path())?;
        let output = guest.run(ADD_TAP)?;
        output.show();
        output.expect_success().context("cannot put Soft-RoCE on a TAP")?;

        let outcomes = IN_GUEST.map(|(backend, arguments)| {
            self.record(backend, || {
                let command = format!("{program} {arguments} {}", filters.join(" "));
                let output = guest.run_within(&command, RUN_LIMIT)?;
                Ok((output.status == 0, output.text))
            })
        });
        outcomes.into_iter().collect::<Result<()>>()?;
        guest.power_off()
    }

    pub(crate) fn show_counts(&self) {
        ui::heading("Conformance");
        for (backend, counts) in &self.counts {
            ui::note(&format!("{backend:<25}{}", counts.as_deref().unwrap_or("DID NOT FINISH")));
        }
    }

    /// Keeps the counts of a run, and shows all but the cases that plainly passed. `run` gives
    /// whether the program succeeded, and its output.
    fn record(
        &mut self,
        backend: &'static str,
        run: impl FnOnce() -> Result<(bool, String)>,
    ) -> Result<()> {
        let (_busy, start) = (ui::busy(&format!("Conformance: {backend}")), Instant::now());
        let outcome = run();
        let text = outcome.as_ref().map_or("", |(_, text)| text);
        text.lines().filter(|line| !line.ends_with(" ... ok")).for_each(ui::note);
        let counts = text.lines().find_map(|line| line.strip_prefix("result: "));
        let has_finished = counts.is_some();
        let counts = counts.map(|counts| format!("{counts} in {:.1?}", start.elapsed()));
        self.counts.push((backend, counts));

        let (has_succeeded, _) = outcome?;
        ensure!(has_finished, "{backend}: the run did not finish");
        ensure!(has_succeeded, "{backend}: some cases failed");
        Ok(())
    }
}
