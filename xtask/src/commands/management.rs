//! `cargo xtask management`

use anyhow::Result;

use crate::checks::management::Rig;
use crate::project::Project;
use crate::setup::Lab;
use crate::ui;

pub(crate) fn run(project: &Project) -> Result<()> {
    let lab = Lab::prepare(project)?;
    let mut rig = Rig::boot(project, &lab)?;
    rig.ucmatose()?;
    rig.udaddy()?;
    rig.mckey()?;
    rig.rmpp()?;
    rig.check_capture()?;
    ui::heading("The software adapter passed every tool in both roles");
    Ok(())
}
