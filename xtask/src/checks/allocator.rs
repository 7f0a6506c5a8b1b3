//! Checks that images have no heap.

use std::fs;

use anyhow::{Result, bail, ensure};
use object::{Object, ObjectSymbol};

use crate::image::{Image, Profile};
use crate::project::Project;
use crate::setup::CrossTarget;

/// Part of the name of each function that `#[global_allocator]` defines to get memory.
const ENTRY_POINT: &str = "__rust_alloc";

pub(crate) fn check_absent<const N: usize>(
    project: &Project,
    target: &CrossTarget,
    names: [&'static str; N],
) -> Result<()> {
    // Link-time optimisation can inline an allocator and leave no trace of its name.
    Image::build(project, target, names, Profile::Debug)?.iter().try_for_each(search)
}

fn search(Image { name, elf, .. }: &Image) -> Result<()> {
    let bytes = fs::read(elf)?;
    let elf = object::File::parse(&*bytes)?;
    ensure!(elf.symbol_by_name("image_main").is_some(), "{name} has no symbols to search");
    let mut symbols = elf.symbols().filter_map(|symbol| symbol.name().ok());
    if let Some(symbol) = symbols.find(|symbol| symbol.contains(ENTRY_POINT)) {
        bail!("{name} links a global allocator: {symbol}");
    }
    Ok(())
}
