//! `cargo xtask programs`

use anyhow::Result;

use crate::checks::programs::{self, User};
use crate::dist::Dist;
use crate::project::Project;
use crate::setup::Lab;
use crate::ui;

#[derive(clap::Args)]
pub(crate) struct Options {
    /// Use the optimised build, as `cargo xtask dist` makes it.
    #[arg(long)]
    release: bool,
}

pub(crate) fn run(project: &Project, options: &Options) -> Result<()> {
    let lab = Lab::prepare(project)?;
    let dist = if options.release { Dist::release(project) } else { Dist::dev(project) }?;
    let user = User::unpack(project, &dist)?;
    ui::heading("On shared memory");
    programs::on_shared_memory(&user)?;
    ui::heading("On UDP");
    programs::on_udp(&user)?;
    programs::with_linux(project, &lab, &user)?;
    ui::heading("Every program passed");
    Ok(())
}
