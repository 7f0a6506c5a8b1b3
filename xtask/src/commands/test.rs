//! `cargo xtask test`

use std::sync::OnceLock;

use anyhow::Result;

use crate::api;
use crate::checks::conformance::Suite;
use crate::checks::{
    abi, allocator, cargo, carrier, command, connectx, fabric, interop, kv, management, packaging,
    pingpong, programs, size, vfio,
};
use crate::dist::Dist;
use crate::image::Image;
use crate::project::Project;
use crate::qemu::Mtu;
use crate::report::Report;
use crate::schedule::{Schedule, side_by_side};
use crate::setup::{CrossTarget, Lab};

const RISCV32_IMAGES: [&str; 3] = ["rping", "pingpong", "kv-server"];
const AARCH64_IMAGES: [&str; 2] = ["rping", "rping-connectx"];
pub(super) const CORTEX_M7_IMAGES: [&str; 1] = ["rping-server"];

type Images = ([Image; 3], [Image; 2], [Image; 1]);

#[derive(clap::Args)]
pub(crate) struct Options {
    /// Leave out packaging, QEMU, the C libraries, the cross targets and their set-up.
    #[arg(long)]
    quick: bool,
}

pub(crate) fn run(project: &Project, options: &Options) -> Result<()> {
    let (report, mut suite) = (Report::new(), Suite::new(project, &[]));
    report.step("rustfmt", || cargo::format(project));
    report.step("frozen client", || api::frozen::check(project));
    let (lab, built) = side_by_side(
        || (!options.quick).then(|| report.step("set-up", || Lab::prepare(project)))?,
        || report.step("build", || project.build_all()),
    );
    let (lab, report, images) = (lab.as_ref(), &report, OnceLock::new());
    let images = |lab| images.get_or_init(|| build_images(project, lab, report)).as_ref();
    let mut jobs = Schedule::default();
    if built.is_some() {
        jobs.urgent(|| report.step("host tests", || cargo::test(project)));
        jobs.urgent(|| report.step("soak", || super::soak::run_short(project)));
        jobs.urgent(|| {
            report.step("conformance, simulated", || suite.run_simulated());
            lab.map(|lab| report.step("conformance, with Linux", || suite.run_in_guest(lab)))
        });
    }
    if let (Some(_), Some(lab)) = (built, lab) {
        jobs.urgent(|| host_steps(project, lab, report));
        jobs.urgent(|| firmware_steps(project, lab, images(lab)?, report));
        // These may run beside each other, so none of them needs two cores.
        jobs.urgent(|| report.step("Linux on the ConnectX model", || connectx::run(project, lab)));
        jobs.urgent(|| command_steps(project, lab, report));
        jobs.urgent(|| management_steps(project, lab, report));
        jobs.urgent(|| report.step("the command over VFIO", || vfio::run(project, lab)));
    }
    // The images come first, because another job runs them.
    jobs.patient(|| lab.map(images));
    jobs.patient(|| report.step("clippy", || cargo::clippy(project)));
    jobs.patient(|| report.step("documentation", || cargo::doc(project)));
    if let Some(lab) = lab {
        // These use different target directories, so they can run beside each other.
        jobs.patient(|| cross_checks(project, lab, report));
        jobs.patient(|| report.step("packaging", || packaging::run(project)));
        jobs.patient(|| firmware_checks(project, lab, report));
    }
    jobs.finish();
    suite.show_counts();
    report.finish()
}

fn cross_checks(project: &Project, lab: &Lab, report: &Report) {
    report.step("public API", || api::check(project));
    report.step("no_std crates, riscv32", || cargo::no_std(project, &lab.riscv32));
    report.step("no_std crates, aarch64", || cargo::no_std_together(project, &lab.aarch64));
    report.step("no_std crates, Cortex-M7", || cargo::no_std_together(project, &lab.cortex_m7));
    report.step("each feature", || {
        let targets = [None, Some(&lab.aarch64), Some(&lab.cortex_m7)];
        targets.into_iter().try_for_each(|target| cargo::each_feature(project, target))
    });
}

fn firmware_checks(project: &Project, lab: &Lab, report: &Report) {
    for target in [&lab.riscv32, &lab.aarch64, &lab.cortex_m7] {
        let name = |step| format!("{step}, {}", target.arch.name());
        report.step(&name("firmware clippy"), || cargo::firmware_clippy(project, target));
        report.step(&name("firmware docs"), || cargo::firmware_doc(project, target));
    }
}

pub(super) fn build_images(project: &Project, lab: &Lab, report: &Report) -> Option<Images> {
    let riscv32 = build(project, &lab.riscv32, RISCV32_IMAGES, report);
    let aarch64 = build(project, &lab.aarch64, AARCH64_IMAGES, report);
    let cortex_m7 = build(project, &lab.cortex_m7, CORTEX_M7_IMAGES, report);
    Some((riscv32?, aarch64?, cortex_m7?))
}

fn build<const N: usize>(
    project: &Project,
    target: &CrossTarget,
    names: [&'static str; N],
    report: &Report,
) -> Option<[Image; N]> {
    let step = format!("firmware build, {}", target.arch.name());
    report.step(&step, || Image::build(project, target, names))
}

fn host_steps(project: &Project, lab: &Lab, report: &Report) {
    report.step("C headers", || cargo::c_headers(project));
    report.step("mlx5_ifc.h", || cargo::mlx5_header(project, lab));
    report.step("hal's frames in tshark", || cargo::hal_frames(project));
    report.step("CNPs in tshark", || cargo::cnps(project));
    report.step("fabrics on ibsim", || fabric::run(project));
    library_steps(project, lab, report);
}

fn library_steps(project: &Project, lab: &Lab, report: &Report) -> Option<()> {
    let dist = report.step("linking the C libraries", || Dist::dev(project))?;
    report.step("their symbols", || abi::symbols(project, &dist));
    let user = report.step("their tarball", || programs::User::unpack(project, &dist))?;
    report.step("their behaviour", || abi::behaviour(project, &user, &[]));
    report.step("rdma-core's test suite", || abi::pyverbs(project, &user));
    report.step("Debian's programs on shm", || programs::on_shared_memory(&user));
    report.step("Debian's programs on UDP", || programs::on_udp(&user));
    report.step("perftest with Linux", || programs::with_linux(project, lab, &user))
}

pub(super) fn firmware_steps(
    project: &Project,
    lab: &Lab,
    images: &Images,
    report: &Report,
) -> Option<()> {
    let ([rping, pingpong, store], [arm_rping, card_rping], [server]) = images;
    let all = [server, rping, pingpong, store, arm_rping, card_rping];
    report.step("no allocator", || all.into_iter().try_for_each(allocator::check_absent));
    for (mtu, images) in [(Mtu::Standard, &[rping, arm_rping, server][..]), (Mtu::Jumbo, &[rping])]
    {
        let pcap = project.target.join(format!("test-mtu{}.pcap", mtu.bytes()));
        let name = format!("rping with Linux, MTU {}", mtu.bytes());
        report.step(&name, || interop::run(lab, images, mtu, &pcap));
    }
    let pcap = project.target.join("test-connectx-firmware.pcap");
    report.step("rping on the ConnectX model", || {
        interop::run_on_card(project, lab, card_rping, &pcap)
    });
    report.step("carrier on the firmware", || {
        [rping, arm_rping].into_iter().try_for_each(|image| carrier::on_firmware(lab, image))
    });
    pingpong_steps(project, lab, pingpong, report);
    report.step("key-value store with Linux", || kv::run(project, lab, store));
    report.step("sizes of the images", || size::check(&all))
}

/// These share one guest.
fn pingpong_steps(project: &Project, lab: &Lab, image: &Image, report: &Report) -> Option<()> {
    let mut rig = report.step("guest for pingpong", || pingpong::Rig::boot(project, lab, image))?;
    report.step("ICMP and ICMPv6 echo", || rig.ping());
    report.step("ibv_*_pingpong", || rig.play());
    report.step("IGMP and MLD snooping", || rig.snoop())
}

/// These share one guest.
fn management_steps(project: &Project, lab: &Lab, report: &Report) -> Option<()> {
    let mut rig = report.step("guest for management", || management::Rig::boot(project, lab))?;
    report.step("ucmatose", || rig.ucmatose());
    report.step("udaddy", || rig.udaddy());
    report.step("mckey", || rig.mckey());
    report.step("RMPP with libibumad", || rig.rmpp());
    report.step("management in tshark", || rig.check_capture())
}

/// These share one guest. Pulling its cable comes last, since Soft-RoCE may not recover.
fn command_steps(project: &Project, lab: &Lab, report: &Report) -> Option<()> {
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
