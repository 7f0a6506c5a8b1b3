//! The C libraries: their symbols, their behaviour, and rdma-core's own test suite on them.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Result, ensure};
use xshell::{Cmd, Shell, cmd};

use crate::dist::{Dist, LIBRARIES, PRIVATE_VERSION};
use crate::project::Project;
use crate::setup::Pyverbs;
use crate::ui;

/// Soft-RoCE passes 97.
const FEWEST_PASSES: usize = 105;
/// For all of one program, in seconds.
const TIME_LIMIT: &str = "300";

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
fn run<'a>(sh: &'a Shell, dist: &Dist) -> Cmd<'a> {
    let (command, fabric) = (dist.command(), format!("xtask-abi-{}", std::process::id()));
    cmd!(sh, "timeout {TIME_LIMIT} {command} run --fabric {fabric} --")
}

/// What no stock tool shows.
pub(crate) fn behaviour(project: &Project, dist: &Dist) -> Result<()> {
    let (sh, program) = (project.shell()?, project.target.join("abi-behaviour"));
    let mut sources = sh.read_dir("xtask/abi/behaviour")?;
    sources.retain(|path| path.extension().is_some_and(|it| it == "c"));
    let cc = cmd!(sh, "cc -Wall -Werror -pthread -o {program} {sources...}");
    cc.args(["-libverbs", "-lrdmacm", "-libumad"]).quiet().run()?;
    Ok(run(&sh, dist).arg(&program).run()?)
}

pub(crate) fn pyverbs(project: &Project, dist: &Dist) -> Result<()> {
    let (sh, suite) = (project.shell()?, Pyverbs::prepare(project)?);
    let python =
        run(&sh, dist).args([Pyverbs::PYTHON, "-B", "xtask/abi/run_suite.py"]).arg(&suite.tests);
    let output = python.env("PYTHONPATH", &suite.modules).read()?;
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
