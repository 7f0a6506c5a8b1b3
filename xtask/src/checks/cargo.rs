//! The checks that cargo does.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use xshell::cmd;

use crate::process::Process;
use crate::project::Project;
use crate::setup::{CrossTarget, Lab};

const NO_STD_CRATES: [&str; 5] =
    ["bareverbs", "bareverbs-hal", "bareverbs-roce", "bareverbs-mlx5", "bareverbs-examples"];

const DENY_WARNINGS: [&str; 3] = ["--", "--deny", "warnings"];

/// For running the host tests, once they are built.
const TEST_LIMIT: Duration = Duration::from_secs(10 * 60);

pub(crate) fn format(project: &Project) -> Result<()> {
    for sh in [project.shell()?, project.firmware_shell()?] {
        cmd!(sh, "cargo fmt --check").run()?;
    }
    Ok(())
}

pub(crate) fn clippy(project: &Project) -> Result<()> {
    let sh = project.shell()?;
    Ok(cmd!(sh, "cargo clippy --workspace --all-targets --all-features {DENY_WARNINGS...}")
        .run()?)
}

pub(crate) fn doc(project: &Project) -> Result<()> {
    let sh = project.shell()?;
    sh.set_var("RUSTDOCFLAGS", "--deny warnings");
    Ok(cmd!(sh, "cargo doc --workspace --no-deps --all-features").run()?)
}

pub(crate) fn test(project: &Project) -> Result<()> {
    let sh = project.shell()?;
    let mut tests = Process::spawn(&mut cmd!(sh, "cargo test --workspace --no-fail-fast").into())?;
    let Some(status) = tests.wait(TEST_LIMIT)? else {
        tests.kill_tree();
        bail!("the tests were still running after {TEST_LIMIT:?}");
    };
    ensure!(status.success(), "cargo test ended with {status}");
    Ok(())
}

/// Needs a C compiler, and rdma-core's headers and Linux's.
pub(crate) fn c_headers(project: &Project) -> Result<()> {
    ["declarations_match_the_installed_rdma_core", "requests_match_the_installed_vfio_header"]
        .iter()
        .try_for_each(|test| ignored_test(project, "bareverbs_shim", test, None))
}

/// Needs a C compiler.
pub(crate) fn mlx5_header(project: &Project, lab: &Lab) -> Result<()> {
    let test = "offsets_and_opcodes_match_the_kernels_header";
    ignored_test(project, "model", test, Some(("MLX5_HEADERS", &lab.linux.mlx5_headers)))
}

/// Needs the log that Linux has left on the ConnectX model.
pub(crate) fn mlx5_commands(project: &Project, linux_log: &Path) -> Result<()> {
    let test = "our_commands_for_a_connection_are_linuxs_but_for_stated_reasons";
    ignored_test(project, "connectx", test, Some(("LINUX_COMMANDS", linux_log)))
}

/// Needs tshark.
pub(crate) fn hal_frames(project: &Project) -> Result<()> {
    ignored_test(
        project,
        "network",
        "tshark_finds_the_expected_fields_in_every_kind_of_frame",
        None,
    )
}

/// Needs tshark.
pub(crate) fn cnps(project: &Project) -> Result<()> {
    ignored_test(project, "wire", "tshark_finds_the_expected_fields_in_every_cnp", None)
}

/// Runs a test that plain `cargo test` skips. Through cargo it would wait for any other build.
fn ignored_test(
    project: &Project,
    target: &str,
    test: &str,
    variable: Option<(&str, &Path)>,
) -> Result<()> {
    let (sh, program) = (project.shell()?, project.test_program(target)?);
    let output = cmd!(sh, "{program} --ignored {test}").envs(variable).ignore_status().read()?;
    ensure!(output.contains(&format!("{test} ... ok")), "{output}");
    Ok(())
}

/// Checks each crate by itself, so that no other crate can turn a feature on for it: with no
/// feature, with each one but `std` alone, and with all of those.
pub(crate) fn no_std(project: &Project, target: &CrossTarget) -> Result<()> {
    let sh = project.shell()?;
    for package in NO_STD_CRATES {
        let mut choices = project.features(package)?;
        choices.retain(|feature| feature != "std");
        if choices.len() > 1 {
            choices.push(choices.join(","));
        }
        for features in [String::new()].iter().chain(&choices) {
            let clippy = cmd!(sh, "cargo clippy -p {package} --lib --no-default-features");
            target.apply(clippy).args(["--features", features]).args(DENY_WARNINGS).run()?;
        }
    }
    Ok(())
}

/// Checks all the crates at once with all those features, for the code that only `target` has.
pub(crate) fn no_std_together(project: &Project, target: &CrossTarget) -> Result<()> {
    let sh = project.shell()?;
    let mut clippy = target.apply(cmd!(sh, "cargo clippy --lib --no-default-features"));
    for package in NO_STD_CRATES {
        let features = project.features(package)?.into_iter().filter(|feature| feature != "std");
        clippy = clippy
            .args(["-p", package])
            .args(features.map(|feature| format!("--features={package}/{feature}")));
    }
    Ok(clippy.args(DENY_WARNINGS).run()?)
}

/// Checks the crates with no feature, and then with each feature alone in those that have it. With no
/// `target` that is for the host, which has `std` too.
pub(crate) fn each_feature(project: &Project, target: Option<&CrossTarget>) -> Result<()> {
    let mut rounds = BTreeMap::from([(String::new(), NO_STD_CRATES.to_vec())]);
    for package in NO_STD_CRATES {
        for feature in project.features(package)? {
            rounds.entry(feature).or_default().push(package);
        }
    }
    let sh = project.shell()?;
    for (feature, packages) in rounds.iter().filter(|(it, _)| *it != "std" || target.is_none()) {
        let packages = packages.iter().map(|package| format!("-p{package}"));
        let mut check =
            cmd!(sh, "cargo check --no-default-features {packages...} --features {feature}");
        if let Some(target) = target {
            check = target.apply(check);
        }
        check.run()?;
    }
    Ok(())
}

/// `--all-targets` would ask for the test harness, which needs an operating system. With the images'
/// profile, their build scripts and macros serve again.
pub(crate) fn firmware_clippy(project: &Project, target: &CrossTarget) -> Result<()> {
    let sh = project.firmware_shell()?;
    let (profile, features) = (target.arch.firmware_profile(), target.arch.firmware_features());
    let clippy = target.apply(cmd!(sh, "cargo clippy --profile {profile} {features...}"));
    Ok(clippy.args(DENY_WARNINGS).run()?)
}

pub(crate) fn firmware_doc(project: &Project, target: &CrossTarget) -> Result<()> {
    let sh = project.firmware_shell()?;
    let (profile, features) = (target.arch.firmware_profile(), target.arch.firmware_features());
    let doc = target.apply(cmd!(sh, "cargo doc --no-deps --profile {profile} {features...}"));
    Ok(doc.env("CARGO_ENCODED_RUSTDOCFLAGS", target.encode_flags(&["-Dwarnings"])).run()?)
}
