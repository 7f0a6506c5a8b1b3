//! `cargo xtask conformance`

use anyhow::Result;

use crate::checks::conformance::Suite;
use crate::project::Project;
use crate::setup::Lab;

#[derive(clap::Args)]
pub(crate) struct Options {
    /// Run only the cases whose names contain one of these.
    filters: Vec<String>,
}

pub(crate) fn run(project: &Project, options: &Options) -> Result<()> {
    let lab = Lab::prepare(project)?;
    let mut suite = Suite::new(project, &options.filters);
    let (simulated, in_guest) = (suite.run_simulated(), suite.run_in_guest(&lab));
    suite.show_counts();
    simulated.and(in_guest)
}
