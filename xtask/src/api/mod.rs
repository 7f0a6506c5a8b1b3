//! The listing of the public API in `api/`, a file for each published library.
//!
//! It is made from rustdoc's JSON, which is read untyped: the crates that parse it each take one
//! version of the format, and so one or two releases of Rust.

pub(crate) mod frozen;
mod listing;
mod syntax;

use std::path::Path;

use anyhow::{Context, Result, ensure};
use xshell::{Shell, cmd};

use crate::project::Project;

const COMMITTED: &str = "api";

pub(crate) fn write(project: &Project) -> Result<()> {
    write_to(project, &project.shell()?, Path::new(COMMITTED))
}

/// Shows how the API differs from its listing, if it does.
pub(crate) fn check(project: &Project) -> Result<()> {
    let (sh, current) = (project.shell()?, project.target.join("api"));
    write_to(project, &sh, &current)?;
    let same = cmd!(sh, "git --no-pager diff --no-index {COMMITTED} {current}").quiet().run();
    ensure!(
        same.is_ok(),
        "the public API is not as listed in {COMMITTED}/. If docs/stability.md allows the change, \
         run `cargo xtask api --write`"
    );
    Ok(())
}

fn write_to(project: &Project, sh: &Shell, directory: &Path) -> Result<()> {
    let packages = project.published_libraries().map(|package| format!("-p{package}"));
    cmd!(sh, "cargo doc --quiet --lib --no-deps --all-features {packages...}")
        .env("RUSTDOC", sh.current_dir().join("xtask/rustdoc-json.sh"))
        .env("RUSTDOCFLAGS", "-Z unstable-options --output-format json")
        .run()?;
    let mut listings = Vec::new();
    for package in project.published_libraries() {
        let json = project.target.join(format!("doc/{}.json", package.replace('-', "_")));
        let listing = listing::render(&serde_json::from_str(&sh.read_file(json)?)?);
        listings.push((package, listing.with_context(|| format!("cannot list {package}"))?));
    }
    sh.remove_path(directory)?;
    for (package, listing) in listings {
        let heading = format!("// The public API of {package}, from `cargo xtask api --write`.");
        sh.write_file(directory.join(format!("{package}.txt")), format!("{heading}\n\n{listing}"))?;
    }
    Ok(())
}
