//! `cargo xtask abi`

use anyhow::Result;

use crate::checks::abi;
use crate::dist::Dist;
use crate::project::Project;
use crate::setup::Pyverbs;

pub(crate) fn run(project: &Project) -> Result<()> {
    Pyverbs::prepare(project)?;
    let dist = Dist::dev(project)?;
    abi::symbols(project, &dist)?;
    abi::behaviour(project, &dist)?;
    abi::pyverbs(project, &dist)
}
