//! The management commands against infiniband-diags, on fabrics that ibsim simulates and opensm runs.

mod discovery;
mod plans;
mod queries;
mod simulator;

use anyhow::{Result, ensure};
use xshell::cmd;

use self::simulator::Simulator;
use crate::project::Project;
use crate::ui;

pub(crate) fn run(project: &Project) -> Result<()> {
    project.build_all()?;
    let binary = project.program("bareverbs")?;

    let mut small = Simulator::start(&binary, &plans::small())?;
    discovery::compare(&small, "the small fabric with no manager", plans::SMALL_NODES)?;
    small.start_manager()?;
    let nodes = discovery::compare(&small, "the small fabric", plans::SMALL_NODES)?;
    queries::compare(&small, &nodes)?;
    queries::check_failures(&small)?;
    library_tests(project, &small)?;
    drop(small);

    let mut large = Simulator::start(&binary, &plans::large())?;
    large.start_manager()?;
    let nodes = discovery::compare(&large, "the large fabric", plans::LARGE_NODES)?;
    queries::compare(&large, &Vec::from_iter(nodes.into_iter().step_by(33)))?;
    drop(large);

    discovery::check_faults(&Simulator::start(&binary, &plans::faulty())?)
}

/// Runs the shim's tests that need a fabric, which plain `cargo test` skips.
fn library_tests(project: &Project, simulator: &Simulator) -> Result<()> {
    let (sh, tests) = (project.shell()?, project.test_program("host")?);
    let runner = simulator.runner();
    let test = cmd!(sh, "env {runner...} {tests}");
    // ibsim gives each class to one agent of a process at a time.
    let output = test.args(["--ignored", "--test-threads=1", "ibsim::"]).ignore_status().read()?;
    let passed = output.matches("... ok").count();
    ensure!(passed > 0 && output.contains("test result: ok"), "{output}");
    ui::note(&format!("{passed} tests of the library pass on it"));
    Ok(())
}
