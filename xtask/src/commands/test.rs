//! `cargo xtask test`

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use crate::checks::conformance::Suite;
use crate::checks::{
    allocator, cargo, carrier, command, connectx, fabric, interop, management, packaging, pingpong,
    vfio,
};
use crate::image::{Image, Profile};
use crate::project::Project;
use crate::qemu::Mtu;
use crate::setup::{CrossTarget, Lab};
use crate::ui;

#[derive(clap::Args)]
pub(crate) struct Options {
    /// Leave out packaging, QEMU, the cross targets and their set-up.
    #[arg(long)]
    quick: bool,
}

pub(crate) fn run(project: &Project, options: &Options) -> Result<()> {
    let mut report = Report::default();
    report.step("rustfmt", || cargo::format(project));
    report.step("clippy", || cargo::clippy(project));
    report.step("documentation", || cargo::doc(project));
    report.step("host tests", || cargo::test(project));
    let mut suite = Suite::new(project, &[]);
    report.step("conformance, simulated", || suite.run_simulated());
    if !options.quick {
        report.step("packaging", || packaging::run(project));
        cross_steps(project, &mut report, &mut suite);
    }
    suite.show_counts();
    report.finish()
}

/// Stops early only at a failed step whose product the later ones need.
fn cross_steps(project: &Project, report: &mut Report, suite: &mut Suite<'_>) -> Option<()> {
    let lab = report.step("set-up", || Lab::prepare(project))?;
    report.step("C headers", || cargo::c_headers(project));
    report.step("mlx5_ifc.h", || cargo::mlx5_header(project, &lab));
    report.step("hal's frames in tshark", || cargo::hal_frames(project));
    report.step("fabrics on ibsim", || fabric::run(project));
    report.step("conformance, with Linux", || suite.run_in_guest(&lab));
    report.step("Linux on the ConnectX model", || connectx::run(project, &lab));
    report.step("the command over VFIO", || vfio::run(project, &lab));
    report.step("no_std crates, riscv32", || cargo::no_std(project, &lab.riscv32));
    report.step("no_std crates, aarch64", || cargo::no_std_together(project, &lab.aarch64));
    let riscv32 = firmware_steps(project, &lab.riscv32, ["rping", "pingpong"], report);
    let aarch64 = firmware_steps(project, &lab.aarch64, ["rping", "rping-connectx"], report);
    let ([rping, pingpong], [arm_rping, card_rping]) = riscv32.zip(aarch64)?;
    for (mtu, images) in [(Mtu::Standard, &[&rping, &arm_rping][..]), (Mtu::Jumbo, &[&rping])] {
        let pcap = project.target.join(format!("test-mtu{}.pcap", mtu.bytes()));
        let name = format!("rping with Linux, MTU {}", mtu.bytes());
        report.step(&name, || interop::run(&lab, images, mtu, &pcap));
    }
    let pcap = project.target.join("test-connectx-firmware.pcap");
    report.step("rping on the ConnectX model", || {
        interop::run_on_card(project, &lab, &card_rping, &pcap)
    });
    report.step("carrier on the firmware", || {
        [&rping, &arm_rping].into_iter().try_for_each(|image| carrier::on_firmware(&lab, image))
    });
    pingpong_steps(project, &lab, &pingpong, report);
    management_steps(project, &lab, report);
    command_steps(project, &lab, report)
}

/// Checks the firmware for one target, and gives its images.
fn firmware_steps<const N: usize>(
    project: &Project,
    target: &CrossTarget,
    images: [&'static str; N],
    report: &mut Report,
) -> Option<[Image; N]> {
    let name = |step| format!("{step}, {}", target.arch.name());
    report.step(&name("firmware clippy"), || cargo::firmware_clippy(project, target));
    report.step(&name("firmware docs"), || cargo::firmware_doc(project, target));
    let built = report.step(&name("firmware build"), || {
        Image::build(project, target, images, Profile::Release)
    })?;
    report.step(&name("no allocator"), || allocator::check_absent(project, target, images));
    Some(built)
}

/// These share one guest.
fn pingpong_steps(project: &Project, lab: &Lab, image: &Image, report: &mut Report) -> Option<()> {
    let mut rig = report.step("guest for pingpong", || pingpong::Rig::boot(project, lab, image))?;
    report.step("ICMP and ICMPv6 echo", || rig.ping());
    report.step("ibv_*_pingpong", || rig.play());
    report.step("IGMP and MLD snooping", || rig.snoop())
}

/// These share one guest.
fn management_steps(project: &Project, lab: &Lab, report: &mut Report) -> Option<()> {
    let mut rig = report.step("guest for management", || management::Rig::boot(project, lab))?;
    report.step("ucmatose", || rig.ucmatose());
    report.step("udaddy", || rig.udaddy());
    report.step("mckey", || rig.mckey());
    report.step("RMPP with libibumad", || rig.rmpp());
    report.step("management in tshark", || rig.check_capture())
}

/// These share one guest. Pulling its cable comes last, since Soft-RoCE may not recover.
fn command_steps(project: &Project, lab: &Lab, report: &mut Report) -> Option<()> {
    let mut rig = report.step("guest for the command", || command::Rig::boot(project, lab))?;
    report.step("devices and info on rxe", || rig.compare_listings());
    report.step("stat and query on rxe", || rig.stat_and_query());
    report.step("agents on rxe", || rig.test_agents(project));
    report.step("selftest on rxe", || rig.selftest());
    report.step("lanes on rxe", || rig.lanes(project));
    report.step("ping and perf on rxe", || rig.run_in_guest());
    report.step("host ping with Linux", || rig.ping_from_host());
    report.step("carrier on rxe", || carrier::in_guest(&mut rig))
}

/// The steps so far. A failure does not end the run, so one run shows all that is wrong.
#[derive(Default)]
struct Report(Vec<Step>);

struct Step {
    name: String,
    passed: bool,
    time: Duration,
}

impl Report {
    fn step<T>(&mut self, name: &str, work: impl FnOnce() -> Result<T>) -> Option<T> {
        ui::heading(&format!("Step: {name}"));
        let start = Instant::now();
        let product = work().inspect_err(ui::error).ok();
        let (passed, time) = (product.is_some(), start.elapsed());
        self.0.push(Step { name: name.to_owned(), passed, time });
        product
    }

    fn finish(self) -> Result<()> {
        ui::heading("Summary");
        let row = |verdict: &str, name: &str, time: Duration| {
            ui::note(&format!("{verdict:<7}{name:<28}{:>6.1} s", time.as_secs_f64()));
        };
        for step in &self.0 {
            row(if step.passed { "ok" } else { "FAILED" }, &step.name, step.time);
        }
        row("", "total", self.0.iter().map(|step| step.time).sum());
        let failed = self.0.iter().filter(|step| !step.passed).count();
        ensure!(failed == 0, "{failed} of {} steps failed", self.0.len());
        Ok(())
    }
}
