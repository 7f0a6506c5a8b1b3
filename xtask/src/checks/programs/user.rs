//! Somebody with no privileges, who has unpacked the tarball and runs programs with it.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use tempfile::{NamedTempFile, TempDir};
use xshell::cmd;

use crate::dist::Dist;
use crate::process::Process;
use crate::project::Project;
use crate::qemu::Output;
use crate::ui;

/// The user and group that stand in for root.
const NOBODY: u32 = 65534;
const TIME_LIMIT: Duration = Duration::from_secs(60);
const LOG_PREFIX: &str = "bareverbs[";

pub(crate) struct User {
    home: TempDir,
}

/// A program under `bareverbs run`.
pub(super) struct Running {
    line: String,
    process: Process,
    output: NamedTempFile,
}

impl User {
    pub(crate) fn unpack(project: &Project, dist: &Dist) -> Result<Self> {
        // The checkout, or `TMPDIR`, may be closed to other users.
        let user = Self { home: TempDir::with_prefix_in("bareverbs-user-", "/tmp")? };
        let (sh, home) = (project.shell()?, user.home());
        let tarball = dist.pack(project, home)?;
        cmd!(sh, "tar -xzf {tarball} --strip-components=1 -C {home}").quiet().run()?;
        fs::set_permissions(home, Permissions::from_mode(0o755))?;
        Ok(user)
    }

    pub(crate) fn home(&self) -> &Path {
        self.home.path()
    }

    /// The option for a shared-memory fabric that no other test run has.
    pub(crate) fn fabric(&self) -> String {
        format!("--fabric={}", self.home().file_name().unwrap_or_default().display())
    }

    /// `bareverbs run` with `options`, and the program still to be added.
    pub(crate) fn command(&self, options: &str) -> Command {
        let mut command = Command::new(self.home().join("bin/bareverbs"));
        command.arg("run").args(options.split_whitespace()).arg("--");
        command.env_clear().env("PATH", "/usr/sbin:/usr/bin:/sbin:/bin").current_dir(self.home());
        if rustix::process::geteuid().is_root() {
            command.uid(NOBODY).gid(NOBODY);
        }
        command
    }

    pub(super) fn start(&self, options: &str, line: &str) -> Result<Running> {
        let (mut command, output) = (self.command(options), NamedTempFile::new()?);
        // With whole lines, the log's cannot land in the middle of one.
        command.args(["stdbuf", "-oL"]).args(line.split_whitespace()).env("BAREVERBS_LOG", "info");
        let file = || output.as_file().try_clone();
        let process = Process::spawn(command.stdin(Stdio::null()).stdout(file()?).stderr(file()?))?;
        Ok(Running { line: line.to_owned(), process, output })
    }
}

impl Running {
    /// Waits until the program listens on a TCP port, or through librdmacm, or has joined a group.
    pub(super) fn wait_until_ready(&mut self, tcp_port: u16) -> Result<()> {
        let deadline = Instant::now() + TIME_LIMIT;
        let is_logged =
            |text: &str| text.contains("]: listening on ") || text.contains("]: joined ");
        while !is_logged(&self.text()) && !is_listening(tcp_port) {
            if self.process.wait(Duration::from_millis(10))?.is_some() || Instant::now() > deadline
            {
                bail!("`{}` never became ready:\n{}", self.line, self.text());
            }
        }
        Ok(())
    }

    /// Waits for the end, and has `check` judge it. All the output is shown only if that fails.
    pub(super) fn finish(mut self, check: impl FnOnce(&Output) -> Result<()>) -> Result<()> {
        let (status, all) = (self.process.wait(TIME_LIMIT)?, self.text());
        let own = all.split_inclusive('\n').filter(|line| !line.starts_with(LOG_PREFIX));
        let verdict = status.context("it did not end").and_then(|status| {
            let code = status.code().with_context(|| format!("it ended with {status}"))?;
            check(&Output { status: code.try_into()?, text: own.collect() })
        });
        verdict.inspect_err(|_| show("program", &all)).with_context(|| format!("`{}`", self.line))
    }

    /// The same for a server, which is not waited for if its client has failed.
    pub(super) fn conclude(
        self,
        client: Result<()>,
        check: impl FnOnce(&Output) -> Result<()>,
    ) -> Result<()> {
        client.inspect_err(|_| show("server", &self.text()))?;
        self.finish(check)
    }

    fn text(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.output.path()).unwrap_or_default()).into_owned()
    }
}

fn show(name: &str, text: &str) {
    text.lines().for_each(|line| ui::log(name, &ui::abbreviate(line)));
}

fn is_listening(port: u16) -> bool {
    const LISTEN: &str = "0A";
    let tables = ["/proc/net/tcp", "/proc/net/tcp6"].map(fs::read_to_string);
    let (mut rows, port) =
        (tables.iter().flatten().flat_map(|it| it.lines()), format!(":{port:04X}"));
    rows.any(|row| {
        matches!(Vec::from_iter(row.split_whitespace())[..], [_, local, _, LISTEN, ..] if local.ends_with(&port))
    })
}
