//! Names the linker scripts. Doing so in rustflags would lose them whenever `RUSTFLAGS` is set.

fn main() {
    let arch = std::env::var("CARGO_CFG_TARGET_ARCH").expect("cargo sets it");
    // The scripts of riscv-rt and cortex-m-rt include `memory.x` by that name.
    let scripts: &[&str] = match arch.as_str() {
        "aarch64" => &["memory.x", "image.ld", "defmt.x"],
        _ => &["link.x", "defmt.x"],
    };
    println!("cargo::rustc-link-search={}/link/{arch}", env!("CARGO_MANIFEST_DIR"));
    scripts.iter().for_each(|script| println!("cargo::rustc-link-arg=-T{script}"));
    println!("cargo::rerun-if-changed=link");
}
