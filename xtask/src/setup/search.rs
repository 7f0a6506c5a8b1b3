//! Finds programs.

use std::env;
use std::path::PathBuf;

use anyhow::{Context, Result};

pub(super) fn find(program: &str) -> Option<PathBuf> {
    find_in(env::var_os("PATH")?, program)
}

pub(super) fn require(program: &str) -> Result<PathBuf> {
    find(program).with_context(|| format!("`{program}` is not on the PATH"))
}

pub(super) fn find_in(path: impl AsRef<std::ffi::OsStr>, program: &str) -> Option<PathBuf> {
    env::split_paths(&path).map(|dir| dir.join(program)).find(|file| file.is_file())
}
