//! `cargo xtask size`

use anyhow::Result;

use super::test;
use crate::checks::{interop, size};
use crate::image::Image;
use crate::project::Project;
use crate::qemu::Mtu;
use crate::report::Report;
use crate::setup::Lab;

#[derive(clap::Args)]
pub(crate) struct Options {
    /// Only the Cortex-M7 image.
    #[arg(long)]
    quick: bool,
}

/// The stack is measured in the runs that `test` makes of the images.
pub(crate) fn run(project: &Project, options: &Options) -> Result<()> {
    let lab = Lab::prepare(project)?;
    if options.quick {
        let [image] = Image::build(project, &lab.cortex_m7, test::CORTEX_M7_IMAGES)?;
        interop::run(&lab, &[&image], Mtu::Standard, &project.target.join("size.pcap"))?;
        return size::check(&[&image]);
    }
    let report = Report::new();
    if let Some(images) = test::build_images(project, &lab, &report) {
        test::firmware_steps(project, &lab, &images, &report);
    }
    report.finish()
}
