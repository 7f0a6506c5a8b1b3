//! `cargo xtask fuzz`

use std::path::{self, PathBuf};

use anyhow::{Context, Result};
use clap::builder::PossibleValuesParser;
use xshell::{Shell, cmd};

use crate::project::Project;
use crate::report::Report;
use crate::setup;

const TARGETS: [&str; 8] =
    ["frames", "transport", "cm", "mad", "fabric", "connectx", "commands", "rings"];

/// Counters on every edge, which stable Rust has. Tracing comparisons too would take most of the time,
/// and find little: the messages come with their keys and magic numbers right.
const FLAGS: &str = "--cfg fuzzing -Cpasses=sancov-module -Cllvm-args=-sanitizer-coverage-level=3 \
    -Cllvm-args=-sanitizer-coverage-inline-8bit-counters -Cllvm-args=-sanitizer-coverage-pc-table";

#[derive(clap::Args)]
pub(crate) struct Options {
    /// Run only these.
    #[arg(value_parser = PossibleValuesParser::new(TARGETS))]
    targets: Vec<String>,
    /// How long each one runs.
    #[arg(long, default_value_t = 60, value_parser = clap::value_parser!(u32).range(1..))]
    seconds: u32,
    /// Run only this input, which an earlier run has saved.
    #[arg(long, value_name = "FILE", requires = "targets", conflicts_with = "seconds")]
    replay: Option<PathBuf>,
}

pub(crate) fn run(project: &Project, Options { targets, seconds, replay }: &Options) -> Result<()> {
    setup::prepare_fuzzing(project)?;
    let (sh, home) = (project.shell()?, project.target.join("fuzz"));
    sh.set_var("CARGO_TARGET_DIR", &home);
    let program = home.join(build(&sh)?);
    let (report, limit) = (Report::new(), format!("-max_total_time={seconds}"));
    for name in TARGETS
        .into_iter()
        .filter(|&it| targets.is_empty() || targets.iter().any(|name| name == it))
    {
        report.step(name, || {
            let input = match replay {
                Some(file) => path::absolute(file)?,
                None => sh.create_dir(home.join("corpus").join(name))?,
            };
            let findings = format!("-artifact_prefix={}-", home.join(name).display());
            let fuzz = cmd!(sh, "{program} {limit} -timeout=20 -max_len=1024 {findings} {input}");
            Ok(fuzz.env("FUZZ_TARGET", name).run()?)
        });
    }
    report.finish()
}

/// Says where in the target directory the program is.
fn build(sh: &Shell) -> Result<PathBuf> {
    // Naming the target keeps the flags from build scripts, which have no libFuzzer to call.
    let host = cmd!(sh, "rustc --print host-tuple").read().context("cannot name the host")?;
    let build = cmd!(sh, "cargo build -p bareverbs-fuzz --features program --profile fuzz");
    let build = build.args(["--target", &host]);
    build.env("RUSTFLAGS", FLAGS).env_remove("CARGO_ENCODED_RUSTFLAGS").run()?;
    Ok([&host, "fuzz", "fuzz"].iter().collect())
}
