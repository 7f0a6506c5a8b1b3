//! The listing of the public API in `api/`, a file for each published library, one of the C
//! libraries' symbols and one of the environment variables.
//!
//! It is made from rustdoc's JSON, which is read untyped: the crates that parse it each take one
//! version of the format, and so one or two releases of Rust.

mod attributes;
pub(crate) mod frozen;
mod listing;
mod promises;
mod syntax;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use xshell::{Shell, cmd};

use crate::dist;
use crate::project::Project;

const COMMITTED: &str = "api";

/// Rewrites the listing, and warns of what it no longer promises.
pub(crate) fn write(project: &Project) -> Result<()> {
    let sh = project.shell()?;
    let current = list(project, &sh)?;
    warn_of_breaks(&sh, &current)?;
    sh.remove_path(COMMITTED)?;
    sh.create_dir(COMMITTED)?;
    Ok(sh.read_dir(current)?.iter().try_for_each(|file| sh.copy_file(file, COMMITTED))?)
}

/// Shows how the API differs from its listing, if it does.
pub(crate) fn check(project: &Project) -> Result<()> {
    let sh = project.shell()?;
    let current = list(project, &sh)?;
    let same = cmd!(sh, "git --no-pager diff --no-index {COMMITTED} {current}").quiet().run();
    warn_of_breaks(&sh, &current)?;
    ensure!(
        same.is_ok(),
        "the public API is not as listed in {COMMITTED}/. If docs/stability.md allows the change, \
         run `cargo xtask api --write`"
    );
    Ok(())
}

fn warn_of_breaks(sh: &Shell, current: &Path) -> Result<()> {
    for file in sh.read_dir(COMMITTED)? {
        let name = file.file_name().unwrap_or_default();
        let now = sh.read_file(current.join(name)).unwrap_or_default();
        for promise in promises::lost(&sh.read_file(&file)?, &now) {
            eprintln!("warning: {} no longer has `{promise}`", name.display());
        }
    }
    Ok(())
}

/// Lists the API as it is now, and gives the directory.
fn list(project: &Project, sh: &Shell) -> Result<PathBuf> {
    let packages = project.published_libraries().map(|package| format!("-p{package}"));
    cmd!(sh, "cargo doc --quiet --lib --no-deps --all-features {packages...}")
        .env("RUSTDOC", sh.current_dir().join("xtask/rustdoc-json.sh"))
        .env("RUSTDOCFLAGS", "-Z unstable-options --output-format json")
        .run()?;
    let mut listings = Vec::new();
    for package in project.published_libraries() {
        let json = project.target.join(format!("doc/{}.json", package.replace('-', "_")));
        let listing = listing::render(&serde_json::from_str(&sh.read_file(json)?)?);
        let listing = listing.with_context(|| format!("cannot list {package}"))?;
        let features = features(project, package)?;
        listings.push((package, format!("public API of {package}"), features + &listing));
    }
    listings.push(("c-symbols", "symbols of the C libraries".into(), lines(dist::exports(sh)?)));
    listings.push(("variables", "environment variables that are read".into(), variables(sh)?));
    let directory = project.target.join("api");
    sh.remove_path(&directory)?;
    for (name, what, listing) in listings {
        let heading = format!("// The {what}, from `cargo xtask api --write`.");
        sh.write_file(directory.join(format!("{name}.txt")), format!("{heading}\n\n{listing}"))?;
    }
    Ok(directory)
}

/// Sorted, and each once.
fn lines(lines: impl IntoIterator<Item = String>) -> String {
    BTreeSet::from_iter(lines).into_iter().map(|line| line + "\n").collect()
}

/// A paragraph of the package's features, and of those that each turns on.
fn features(project: &Project, package: &str) -> Result<String> {
    let table = project.feature_table(package)?;
    let mut found = Vec::new();
    found.extend((!table.contains_key("default")).then(|| "no default features".to_owned()));
    for (name, enabled) in table {
        let enabled = syntax::list(enabled).map(syntax::text);
        let own = enabled.filter(|other| !other.contains([':', '/']));
        found.push(format!("feature {name}"));
        found.extend(own.map(|other| format!("feature {name} turns on {other}")));
    }
    Ok(lines(found) + "\n")
}

/// Those that the host crates have as a string.
fn variables(sh: &Shell) -> Result<String> {
    let pattern = r#""BAREVERBS_[A-Z0-9_]+""#;
    let folders = ["src", "abi/src", "cli/src"].map(|folder| format!("userspace-shim/{folder}"));
    let found = cmd!(sh, "git grep --no-index --no-color -ohE {pattern} {folders...}").read()?;
    Ok(lines(found.lines().filter_map(|line| Some(line.split('"').nth(1)?.to_owned()))))
}
