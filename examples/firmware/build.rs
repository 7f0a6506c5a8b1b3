//! Names the linker scripts. Doing so in rustflags would lose them whenever `RUSTFLAGS` is set.

fn main() {
    // riscv-rt's script includes `memory.x` by that name.
    let scripts: &[&str] = match std::env::var("CARGO_CFG_TARGET_ARCH").as_deref() {
        Ok("aarch64") => &["aarch64.ld", "image.ld", "defmt.x"],
        _ => &["link.x", "defmt.x"],
    };
    println!("cargo::rustc-link-search={}", env!("CARGO_MANIFEST_DIR"));
    scripts.iter().for_each(|script| println!("cargo::rustc-link-arg=-T{script}"));
    println!("cargo::rerun-if-changed=memory.x");
    println!("cargo::rerun-if-changed=aarch64.ld");
}
