//! `cargo xtask soak`

use anyhow::Result;
use xshell::{Shell, cmd};

use crate::project::Project;

#[derive(clap::Args)]
pub(crate) struct Options {
    /// For the simulation, which has its own `--help`.
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    arguments: Vec<String>,
}

pub(crate) fn run(project: &Project, Options { arguments }: &Options) -> Result<()> {
    let (sh, here) = (project.shell()?, Shell::new()?);
    cmd!(sh, "cargo build --profile soak -p bareverbs-soak").run()?;
    let program = project.target.join("soak/soak");
    // Not in the workspace's shell, so that a capture goes where the user means it to.
    Ok(cmd!(here, "{program} {arguments...}").run()?)
}

/// The same episodes each time, from the test build.
pub(super) fn run_short(project: &Project) -> Result<()> {
    let (sh, program) = (project.shell()?, project.program("soak")?);
    Ok(cmd!(sh, "{program} --seed 1 --episodes 4").run()?)
}
