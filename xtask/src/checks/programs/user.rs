//! Somebody with no privileges, who has unpacked the tarball and runs programs with it.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use anyhow::Result;
use tempfile::TempDir;
use xshell::cmd;

use super::Running;
use crate::dist::Dist;
use crate::project::Project;

/// The user and group that stand in for root.
const NOBODY: u32 = 65534;

pub(crate) struct User {
    home: TempDir,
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

    pub(crate) fn start(&self, options: &str, line: &str) -> Result<Running> {
        let mut command = self.command(options);
        // With whole lines, the log's cannot land in the middle of one.
        Running::start(command.args(["stdbuf", "-oL"]).env("BAREVERBS_LOG", "info"), line)
    }
}
