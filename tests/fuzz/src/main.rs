//! Runs the target that `FUZZ_TARGET` names: under libFuzzer if it is built with `--cfg fuzzing`, and
//! otherwise once on each file that it is given.

#![cfg_attr(fuzzing, no_main)]
#![allow(unexpected_cfgs, reason = "`cargo xtask fuzz` sets `fuzzing`")]

use std::sync::LazyLock;
use std::{env, fs};

use bareverbs_fuzz::Target;

static TARGET: LazyLock<&Target> = LazyLock::new(|| {
    let name = env::var("FUZZ_TARGET").unwrap_or_default();
    Target::named(&name).expect("FUZZ_TARGET names a target")
});

#[cfg(fuzzing)]
libfuzzer_sys::fuzz_target!(init: sow(), |bytes: &[u8]| drop(TARGET.run(bytes)));

/// Puts seeds in the corpus, which is the last argument, if that is an empty directory.
#[cfg(fuzzing)]
fn sow() {
    let corpus = std::path::PathBuf::from(env::args_os().next_back().unwrap_or_default());
    if fs::read_dir(&corpus).is_ok_and(|mut files| files.next().is_none()) {
        for number in 0..256 {
            let file = corpus.join(format!("seed-{number}"));
            fs::write(file, bareverbs_fuzz::seed(number)).expect("the corpus can be written");
        }
    }
}

#[cfg(not(fuzzing))]
fn main() -> std::io::Result<()> {
    for file in env::args_os().skip(1) {
        println!("{}: {:?}", file.display(), TARGET.run(&fs::read(&file)?));
    }
    Ok(())
}
