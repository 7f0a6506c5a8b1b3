//! The C libraries: their symbols, their behaviour, and rdma-core's own test suite on them.

use std::collections::BTreeSet;
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Result, ensure};
use xshell::{Shell, cmd};

use super::programs::User;
use crate::dist::{Dist, LIBRARIES, PRIVATE_VERSION};
use crate::project::Project;
use crate::setup::Pyverbs;
use crate::ui;

/// Soft-RoCE passes 97.
const FEWEST_PASSES: usize = 105;
/// For all of one program, in seconds.
const TIME_LIMIT: &str = "300";
const SLOW_TIME_LIMIT: &str = "1800";

/// Each library has the same names, versions and kinds of symbols as the installed one.
pub(crate) fn symbols(project: &Project, dist: &Dist) -> Result<()> {
    let sh = project.shell()?;
    for library in LIBRARIES {
        let installed = cmd!(sh, "cc -print-file-name={library}").read()?;
        let (theirs, ours) =
            (exports(&sh, installed.as_ref())?, exports(&sh, &dist.libraries().join(library))?);
        let (missing, extra) =
            (Vec::from_iter(theirs.difference(&ours)), Vec::from_iter(ours.difference(&theirs)));
        ensure!(!theirs.is_empty() && missing.is_empty(), "{library} lacks {missing:?}");
        ensure!(extra.is_empty(), "{library} also has {extra:?}");
        ui::note(&format!("{library}: {} symbols and versions", ours.len()));
    }
    Ok(())
}

fn exports(sh: &Shell, library: &Path) -> Result<BTreeSet<String>> {
    let list = cmd!(sh, "nm --dynamic --defined-only {library}").read()?;
    let symbols = list.lines().filter_map(|line| Some(line.split_once(' ')?.1));
    Ok(symbols.filter(|symbol| !symbol.ends_with(PRIVATE_VERSION)).map(str::to_owned).collect())
}

/// A command that runs its further arguments on a shared-memory fabric of this run's own.
fn run(user: &User, time_limit: &str) -> Command {
    let mut command = user.command(&user.fabric());
    command.args(["timeout", time_limit]);
    command
}

/// What no stock tool shows. The cases run `under` that command, if there is one.
pub(crate) fn behaviour(project: &Project, user: &User, under: &[String]) -> Result<()> {
    let (sh, program) = (project.shell()?, user.home().join("behaviour"));
    let mut sources = sh.read_dir("xtask/abi/behaviour")?;
    sources.retain(|path| path.extension().is_some_and(|it| it == "c"));
    let cc = cmd!(sh, "cc -Wall -Werror -pthread -o {program} {sources...}");
    cc.args(["-libverbs", "-lrdmacm", "-libumad"]).quiet().run()?;
    let limit = if under.is_empty() { TIME_LIMIT } else { SLOW_TIME_LIMIT };
    let status = run(user, limit).args(under).arg(&program).status()?;
    ensure!(status.success(), "the cases ended with {status}");
    Ok(())
}

pub(crate) fn pyverbs(project: &Project, user: &User) -> Result<()> {
    let (sh, Pyverbs { modules, tests }) = (project.shell()?, Pyverbs::prepare(project)?);
    let home = user.home();
    cmd!(sh, "cp --recursive {modules}/pyverbs {tests} xtask/abi/run_suite.py {home}")
        .quiet()
        .run()?;
    let mut python = run(user, TIME_LIMIT);
    python.args([Pyverbs::PYTHON, "-B", "run_suite.py"]).arg(home.join("tests"));
    let ended = python.stderr(Stdio::inherit()).output()?;
    ensure!(ended.status.success(), "the suite's runner ended with {}", ended.status);
    let output = String::from_utf8(ended.stdout)?;
    let log = project.target.join("test-pyverbs.txt");
    sh.write_file(&log, &output)?;
    let [passed, skipped, failed] = ["pass ", "skip ", "fail "]
        .map(|verdict| output.lines().filter(|it| it.starts_with(verdict)).count());
    ui::note(&format!(
        "{passed} passed, {skipped} skipped, {failed} failed; see {}",
        log.display()
    ));
    let is_failure = |line: &&str| !line.starts_with("pass ") && !line.starts_with("skip ");
    ensure!(failed == 0, "{}", Vec::from_iter(output.lines().filter(is_failure)).join("\n"));
    ensure!(passed >= FEWEST_PASSES, "fewer than {FEWEST_PASSES} passed");
    Ok(())
}
