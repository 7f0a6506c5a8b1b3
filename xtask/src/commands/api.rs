//! `cargo xtask api`

use anyhow::Result;

use crate::api;
use crate::project::Project;

#[derive(clap::Args)]
pub(crate) struct Options {
    /// Rewrite the listing, after an addition to the API.
    #[arg(long)]
    write: bool,
}

pub(crate) fn run(project: &Project, options: &Options) -> Result<()> {
    api::frozen::check(project)?;
    if options.write { api::write(project) } else { api::check(project) }
}
