//! `cargo xtask memcheck`

use std::path::Path;

use anyhow::{Context, Result};
use xshell::cmd;

use crate::checks::abi;
use crate::checks::programs::User;
use crate::dist::Dist;
use crate::project::Project;
use crate::report::Report;
use crate::setup;

/// Leaks are not errors, because many tests forget things on purpose. Threads that spin need their turns
/// to be fair.
const OPTIONS: [&str; 5] =
    ["--quiet", "--error-exitcode=99", "--leak-check=no", "--fair-sched=yes", "--vgdb=no"];

const FALSE_ALARMS: &str = "xtask/valgrind.supp";

/// The first only runs the compiler. The others move too much data for valgrind.
const SKIPPED: [&str; 2] = ["unsound_programs_do_not_compile", "congestion::goodput::"];

/// `--lib` overrides `test = false`, and the model cannot build the tests of the files that it borrows.
const LIBRARIES: [&str; 3] = ["--lib", "--exclude", "bareverbs-connectx-model"];

/// The name by which the C libraries' cases are chosen.
const C_CASES: &str = "abi";

#[derive(clap::Args)]
pub(crate) struct Options {
    /// Run only these: `lib` for the libraries' own tests, `abi` for the cases in C, or the name of a
    /// target under a `tests` directory, such as `safety`.
    parts: Vec<String>,
}

pub(crate) fn run(project: &Project, Options { parts }: &Options) -> Result<()> {
    setup::prepare_valgrind(project)?;
    let report = Report::new();
    if parts.is_empty() {
        report.step("host tests", || host_tests(project, &["--tests"]));
    }
    for part in parts.iter().filter(|part| *part != C_CASES) {
        let targets = if part == "lib" { &LIBRARIES[..] } else { &["--test", part] };
        report.step(part, || host_tests(project, targets));
    }
    if parts.is_empty() || parts.iter().any(|part| part == C_CASES) {
        report.step("the C libraries", || c_cases(project));
    }
    report.finish()
}

fn valgrind(false_alarms: &Path) -> Vec<String> {
    let mut words = vec!["valgrind".into(), format!("--suppressions={}", false_alarms.display())];
    words.extend(OPTIONS.map(String::from));
    words
}

fn c_cases(project: &Project) -> Result<()> {
    let user = User::unpack(project, &Dist::dev(project)?)?;
    // The checkout may be closed to that user.
    let copy = user.home().join("valgrind.supp");
    project.shell()?.copy_file(FALSE_ALARMS, &copy)?;
    abi::behaviour(project, &user, &valgrind(&copy))
}

/// Valgrind runs one thread at a time, so tests side by side would only use up each other's timeouts.
fn host_tests(project: &Project, targets: &[&str]) -> Result<()> {
    let sh = project.shell()?;
    let runner = serde_json::to_string(&valgrind(&sh.current_dir().join(FALSE_ALARMS)))?;
    let runner = format!("target.'cfg(unix)'.runner = {runner}");
    let tests = cmd!(sh, "cargo test --workspace --no-fail-fast --config {runner} {targets...}");
    let tests =
        tests.args(["--", "--test-threads=1"]).args(SKIPPED.map(|it| format!("--skip={it}")));
    tests.run().context("a test failed, or valgrind found an error in one")
}
