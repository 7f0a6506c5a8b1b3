//! `cargo xtask programs`

use anyhow::Result;

use crate::checks::programs::{self, User};
use crate::dist::Dist;
use crate::project::Project;
use crate::setup::Lab;
use crate::ui;

pub(crate) fn run(project: &Project) -> Result<()> {
    let lab = Lab::prepare(project)?;
    let user = User::unpack(project, &Dist::dev(project)?)?;
    ui::heading("On shared memory");
    programs::on_shared_memory(&user)?;
    ui::heading("On UDP");
    programs::on_udp(&user)?;
    programs::with_linux(project, &lab, &user)?;
    ui::heading("Every program passed");
    Ok(())
}
