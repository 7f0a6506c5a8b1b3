//! Compiles `core` and `alloc` into a sysroot. Only this step uses unstable compiler options: the
//! project is then built against the result as plain stable Rust.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use xshell::{Shell, cmd};

use crate::setup::search;
use crate::ui;

/// Where a toolchain, or conda's `rust-src`, keeps the standard library's source.
const SOURCE_DIR: &str = "lib/rustlib/src/rust/library";

const LIBRARIES: [&str; 3] = ["libcore-", "liballoc-", "libcompiler_builtins-"];

/// An empty crate, built only for what cargo builds under it.
const MANIFEST: &str = r#"
[package]
name = "empty"
edition = "2021"

[workspace]
"#;

pub(super) fn build(sh: &Shell, release: &str, triple: &str, sysroot: &Path) -> Result<()> {
    let scratch = tempfile::tempdir_in(sysroot)?;
    let source = library_source(sh, release, &scratch.path().join("source"))?;

    ui::heading(&format!("Building core and alloc for {triple}"));
    let _cwd = sh.push_dir(scratch.path());
    sh.write_file("Cargo.toml", MANIFEST)?;
    sh.write_file("src/lib.rs", "#![no_std]")?;
    cmd!(sh, "cargo build --release --target {triple} --target-dir build")
        .args(["-Zbuild-std=core,alloc", "-Zbuild-std-features=compiler-builtins-mem"])
        .env("RUSTC_BOOTSTRAP", "1")
        .env("__CARGO_TESTS_ONLY_SRC_ROOT", source)
        // As in the official build: internals stay unstable, and link-time optimisation works.
        .env("CARGO_ENCODED_RUSTFLAGS", "-Zforce-unstable-if-unmarked\x1f-Cembed-bitcode=yes")
        .run()?;

    let libraries = sh.create_dir(sysroot.join(format!("lib/rustlib/{triple}/lib")))?;
    for file in sh.read_dir(format!("build/{triple}/release/deps"))? {
        let name = file.file_name().unwrap_or_default().to_string_lossy();
        if LIBRARIES.iter().any(|library| name.starts_with(library)) {
            sh.copy_file(&file, &libraries)?;
        }
    }
    Ok(())
}

fn library_source(sh: &Shell, release: &str, download_to: &Path) -> Result<PathBuf> {
    let local = Path::new(&cmd!(sh, "rustc --print sysroot").read()?).join(SOURCE_DIR);
    if local.is_dir() {
        return Ok(local);
    }
    let micromamba = search::require("micromamba")
        .context("the toolchain has no rust-src component, and nothing can fetch one")?;
    let _busy = ui::busy(&format!("Downloading rust-src {release} from conda-forge"));
    cmd!(sh, "{micromamba} create --yes --no-deps --prefix {download_to}")
        .args([
            "--quiet",
            "--override-channels",
            "--channel",
            "conda-forge",
            &format!("rust-src={release}"),
        ])
        .run()?;
    Ok(download_to.join(SOURCE_DIR))
}
