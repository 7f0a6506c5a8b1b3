//! ibsim and opensm, with sockets and files of their own.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;
use tempfile::TempDir;

use super::plans::{CLIENT, MANAGER};
use crate::process::Process;

const TIME_LIMIT: Duration = Duration::from_secs(30);

/// Dropping it ends both programs, the manager first.
pub(super) struct Simulator {
    manager: Option<Process>,
    _fabric: Process,
    directory: TempDir,
    binary: PathBuf,
}

pub(super) struct Ended {
    pub(super) code: Option<i32>,
    pub(super) output: String,
    pub(super) errors: String,
}

/// `env`, and what gives a program the fabric in `directory`. ibsim's clients leave files where they run.
fn environment(directory: &Path, host: &str) -> Vec<String> {
    let (path, name) = (directory.display(), directory.file_name().unwrap_or_default().display());
    vec![
        "env".into(),
        format!("--chdir={path}"),
        format!("PATH={}:/usr/sbin", std::env::var("PATH").unwrap_or_default()),
        format!("IBSIM_SOCKNAME={name}"),
        format!("OSM_TMP_DIR={path}"),
        format!("OSM_CACHE_DIR={path}"),
        format!("SIM_HOST={host}"),
    ]
}

/// Its output goes to the files `name.out` and `name.err`.
fn spawn(directory: &Path, name: &str, host: &str, words: &[&str]) -> Result<Process> {
    let file = |extension| File::create(directory.join(name).with_extension(extension));
    let mut command = Command::new("env");
    command.args(&environment(directory, host)[1..]).args(words);
    Process::spawn(command.stdin(Stdio::null()).stdout(file("out")?).stderr(file("err")?))
}

fn read(path: impl AsRef<Path>) -> String {
    String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into_owned()
}

/// Waits until a file has some text, for as long as `process` lives.
fn wait_for(process: &mut Process, file: &Path, wanted: &str, errors: &Path) -> Result<()> {
    let deadline = Instant::now() + TIME_LIMIT;
    while !read(file).contains(wanted) {
        if process.wait(Duration::from_millis(10))?.is_some() || Instant::now() > deadline {
            bail!("{} never had `{wanted}`:\n{}", file.display(), read(errors));
        }
    }
    Ok(())
}

impl Simulator {
    pub(super) fn start(binary: &Path, plan: &str) -> Result<Self> {
        let directory = TempDir::with_prefix("bareverbs-fabric-")?;
        let path = directory.path();
        fs::write(path.join("plan.net"), plan)?;
        let mut fabric = spawn(path, "ibsim", CLIENT, &["ibsim", "-s", "-n", "plan.net"])?;
        let socket = format!("{}:ctl", path.file_name().unwrap_or_default().display());
        wait_for(&mut fabric, Path::new("/proc/net/unix"), &socket, &path.join("ibsim.err"))?;
        Ok(Self { manager: None, _fabric: fabric, directory, binary: binary.to_owned() })
    }

    pub(super) fn start_manager(&mut self) -> Result<()> {
        let path = self.directory.path();
        // No sweeps after the first, and a log that is written at once.
        let words = ["ibsim-run", "opensm", "--sweep", "0", "-d2", "--log_file", "opensm.log"];
        let (manager, log) = (spawn(path, "opensm", MANAGER, &words)?, path.join("opensm.log"));
        wait_for(self.manager.insert(manager), &log, "SUBNET UP", &log)
    }

    /// The words that run a program on the fabric.
    pub(super) fn runner(&self) -> Vec<String> {
        [environment(self.directory.path(), CLIENT), vec!["ibsim-run".into()]].concat()
    }

    /// Runs a command line on the fabric. `bareverbs` is the one that was built.
    pub(super) fn run(&self, line: &str) -> Result<Ended> {
        let (path, binary) = (self.directory.path(), self.binary.to_string_lossy());
        let words =
            line.split_whitespace().map(|word| if word == "bareverbs" { &binary } else { word });
        let mut client =
            spawn(path, "client", CLIENT, &Vec::from_iter(["ibsim-run"].into_iter().chain(words)))?;
        let status = client.wait(TIME_LIMIT)?.with_context(|| format!("`{line}` hangs"))?;
        let [output, errors] = ["client.out", "client.err"].map(|file| read(path.join(file)));
        Ok(Ended { code: status.code(), output, errors })
    }

    pub(super) fn read(&self, line: &str) -> Result<String> {
        let Ended { code, output, errors } = self.run(line)?;
        ensure!(code == Some(0), "`{line}` ended with {code:?}:\n{output}{errors}");
        Ok(output)
    }

    pub(super) fn json(&self, line: &str) -> Result<Value> {
        serde_json::from_str(&self.read(line)?).with_context(|| format!("`{line}` gave no JSON"))
    }
}
