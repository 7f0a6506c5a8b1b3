//! The checks that cargo does.

use anyhow::{Result, ensure};
use xshell::cmd;

use crate::project::Project;
use crate::setup::CrossTarget;

const NO_STD_CRATES: [&str; 4] =
    ["bareverbs", "bareverbs-hal", "bareverbs-roce", "bareverbs-examples"];

const DENY_WARNINGS: [&str; 3] = ["--", "--deny", "warnings"];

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
    Ok(cmd!(sh, "cargo test --workspace --no-fail-fast").run()?)
}

/// Runs the test that needs a C compiler and rdma-core's headers, which plain `cargo test` skips.
pub(crate) fn c_headers(project: &Project) -> Result<()> {
    let sh = project.shell()?;
    let test = "declarations_match_the_installed_rdma_core";
    let output =
        cmd!(sh, "cargo test --workspace --lib -- --ignored {test}").ignore_status().read()?;
    ensure!(output.contains(&format!("{test} ... ok")), "{output}");
    Ok(())
}

/// Checks each crate by itself, so that no other crate can turn a feature on for it.
pub(crate) fn no_std(project: &Project, target: &CrossTarget) -> Result<()> {
    let sh = project.shell()?;
    for package in NO_STD_CRATES {
        for features in [None, Some("--features=defmt")] {
            let clippy =
                cmd!(sh, "cargo clippy -p {package} --lib --no-default-features {features...}");
            target.apply(clippy).args(DENY_WARNINGS).run()?;
        }
    }
    Ok(())
}

/// `--all-targets` would ask for the test harness, which needs an operating system.
pub(crate) fn firmware_clippy(project: &Project, target: &CrossTarget) -> Result<()> {
    let sh = project.firmware_shell()?;
    Ok(target.apply(cmd!(sh, "cargo clippy --all-features")).args(DENY_WARNINGS).run()?)
}

pub(crate) fn firmware_doc(project: &Project, target: &CrossTarget) -> Result<()> {
    let sh = project.firmware_shell()?;
    let doc = target.apply(cmd!(sh, "cargo doc --no-deps --all-features"));
    Ok(doc.env("CARGO_ENCODED_RUSTDOCFLAGS", target.encode_flags(&["-Dwarnings"])).run()?)
}
