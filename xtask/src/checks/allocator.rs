//! Checks that an image has no heap.

use std::fs;

use anyhow::{Result, bail, ensure};
use object::{Object, ObjectSymbol};

use crate::image::{Image, Profile};
use crate::project::Project;
use crate::setup::CrossTarget;

/// Part of the name of each function that `#[global_allocator]` defines to get memory.
const ENTRY_POINT: &str = "__rust_alloc";

pub(crate) fn check_absent(
    project: &Project,
    target: &CrossTarget,
    name: &'static str,
) -> Result<()> {
    // Link-time optimisation can inline an allocator and leave no trace of its name.
    let image = Image::build(project, target, name, Profile::Debug)?;
    let bytes = fs::read(&image.elf)?;
    let elf = object::File::parse(&*bytes)?;
    ensure!(elf.symbol_by_name("main").is_some(), "{name} has no symbols to search");
    let mut symbols = elf.symbols().filter_map(|symbol| symbol.name().ok());
    if let Some(symbol) = symbols.find(|symbol| symbol.contains(ENTRY_POINT)) {
        bail!("{name} links a global allocator: {symbol}");
    }
    Ok(())
}
