//! Checks that an image has no heap.

use std::fs;

use anyhow::{Context, Result, bail};
use object::{Object, ObjectSection};

use crate::image::Image;

/// Part of the name of each function that `#[global_allocator]` defines to get memory.
const ENTRY_POINT: &str = "__rust_alloc";

pub(crate) fn check_absent(image: &Image) -> Result<()> {
    let bytes = fs::read(&image.elf)?;
    let elf = object::File::parse(&*bytes)?;
    // An inlined allocator has no symbol, but the debug information still names it.
    for table in [".strtab", ".debug_str"] {
        let names = elf.section_by_name(table);
        let names = names.with_context(|| format!("{} has no {table} to search", image.name))?;
        let names = names.uncompressed_data()?;
        let names = String::from_utf8_lossy(&names);
        if let Some(name) = names.split('\0').find(|name| name.contains(ENTRY_POINT)) {
            bail!("{} links a global allocator: its {table} has {name}", image.name);
        }
    }
    Ok(())
}
