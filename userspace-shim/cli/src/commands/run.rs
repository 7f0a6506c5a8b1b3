//! `bareverbs run`

use std::env;
use std::ffi::OsString;
use std::io::{self, ErrorKind};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{self, Command};

use anyhow::{Context, Result, anyhow, ensure};
use bareverbs_shim::SOFTWARE_ADAPTER;

use crate::output;
use crate::target::{Target, refuse};

/// The others depend on this one, and come with it.
const LIBRARY: &str = "libibverbs.so.1";
const SEARCH_PATH: &str = "LD_LIBRARY_PATH";

/// What shells give for a program that cannot be run, and for one that is not there.
const CANNOT_RUN: i32 = 126;
const NOT_FOUND: i32 = 127;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// Lose each frame that arrives with this probability, from 0 to 1.
    #[arg(long, value_name = "P")]
    loss: Option<f64>,
    /// Which frames are lost [default: 0].
    #[arg(long, value_name = "N", requires = "loss")]
    seed: Option<u64>,
    /// The program.
    program: OsString,
    /// Its arguments.
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    arguments: Vec<OsString>,
}

/// Becomes the program, whose exit status and signals are thus this process's own.
pub(super) fn run(target: &Target, arguments: &Arguments) -> Result<()> {
    if let Some(name) = target.device.as_ref().filter(|name| *name != SOFTWARE_ADAPTER) {
        return refuse(format!("run gives programs {SOFTWARE_ADAPTER}, not {name}"));
    } else if target.is_card() {
        return refuse(format!("run gives programs {SOFTWARE_ADAPTER}, not a card"));
    }
    let mut options = target.options(target.addr);
    if let Some(loss) = arguments.loss {
        options = options.with_loss(loss, arguments.seed.unwrap_or(0));
    }
    let mut command = Command::new(&arguments.program);
    command.args(&arguments.arguments).env(SEARCH_PATH, search_path()?);
    options.pass_to(&mut command).or_else(|error| match error.kind() {
        ErrorKind::InvalidInput => refuse(error.to_string()),
        _ => Err(error.into()),
    })?;
    let error: io::Error = command.exec();
    let code = if error.kind() == ErrorKind::NotFound { NOT_FOUND } else { CANNOT_RUN };
    output::complain(&anyhow!("cannot run {:?}: {error}", arguments.program));
    process::exit(code)
}

/// Our libraries, and then whatever was to be searched already.
fn search_path() -> Result<OsString> {
    let ours = libraries()?;
    // The loader splits at both of these.
    let is_usable = !ours.to_string_lossy().contains([':', ';']);
    ensure!(is_usable, "{ours:?} cannot be on {SEARCH_PATH}: move it to a path with no : or ;");
    let mut path = ours.into_os_string();
    if let Some(theirs) = env::var_os(SEARCH_PATH).filter(|theirs| !theirs.is_empty()) {
        path.extend([":".into(), theirs]);
    }
    Ok(path)
}

fn libraries() -> Result<PathBuf> {
    let binary = env::current_exe().context("cannot find this program's own path")?;
    let prefix = binary.ancestors().nth(2).unwrap_or("/".as_ref());
    let directory = prefix.join("lib/bareverbs");
    ensure!(
        directory.join(LIBRARY).exists(),
        "{LIBRARY} is not in {directory:?}: build the libraries with `cargo xtask dist` in \
         bareverbs' source, and use target/dist/bin/bareverbs"
    );
    Ok(directory)
}
