//! `cargo xtask abi`

use anyhow::Result;

use crate::checks::abi;
use crate::checks::programs::User;
use crate::dist::Dist;
use crate::project::Project;
use crate::setup::Pyverbs;

pub(crate) fn run(project: &Project) -> Result<()> {
    Pyverbs::prepare(project)?;
    let dist = Dist::dev(project)?;
    abi::symbols(project, &dist)?;
    let user = User::unpack(project, &dist)?;
    abi::behaviour(project, &user, &[])?;
    abi::pyverbs(project, &user)
}
