//! Checks that images have no heap.

use std::fs;

use anyhow::{Context, Result, bail, ensure};
use object::{Object, ObjectSection};

use crate::image::Image;

/// Part of the name of each function that `#[global_allocator]` defines to get memory.
const ENTRY_POINT: &str = "__rust_alloc";

/// Link-time optimisation can inline an allocator and leave it no symbol, but the debugging
/// information still names it.
pub(crate) fn check_absent(Image { name, elf, .. }: &Image) -> Result<()> {
    let bytes = fs::read(elf)?;
    let strings = object::File::parse(&*bytes)?.section_by_name(".debug_str").map(|s| s.data());
    let strings = strings.with_context(|| format!("{name} has no debugging information"))??;
    let strings = String::from_utf8_lossy(strings);
    let mut names = strings.split('\0');
    ensure!(names.clone().any(|name| name == "image_main"), "{name} has no names to search");
    if let Some(function) = names.find(|name| name.contains(ENTRY_POINT)) {
        bail!("{name} links a global allocator: {function}");
    }
    Ok(())
}
