//! `cargo xtask bench`

use std::ffi::OsString;

use anyhow::Result;
use xshell::cmd;

use crate::project::Project;

#[derive(clap::Args)]
pub(crate) struct Options {
    /// Passed on to the benchmark program.
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    args: Vec<OsString>,
}

pub(crate) fn run(project: &Project, Options { args }: &Options) -> Result<()> {
    let sh = project.shell()?;
    Ok(cmd!(sh, "cargo run --release -p bareverbs-tests --bin bench -- {args...}").run()?)
}
