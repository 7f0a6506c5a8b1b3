//! `cargo xtask dist`

use anyhow::Result;

use crate::dist::Dist;
use crate::project::Project;
use crate::ui;

#[derive(clap::Args)]
pub(crate) struct Options {
    /// Use the dev profile, build into target/dist-dev, and make no tarball.
    #[arg(long)]
    dev: bool,
}

pub(crate) fn run(project: &Project, options: &Options) -> Result<()> {
    let dist = if options.dev { Dist::dev(project) } else { Dist::release(project) }?;
    ui::note(&format!("Built {}", dist.command().display()));
    if !options.dev {
        ui::note(&format!("Packed {}", dist.pack(project, &project.target)?.display()));
    }
    Ok(())
}
