//! Installs or unpacks Debian packages. Nothing here ever removes one.

use std::cell::Cell;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use xshell::{Shell, cmd};

use super::tools;
use crate::ui;

pub(super) struct Apt<'a> {
    sh: &'a Shell,
    lists_are_fresh: Cell<bool>,
}

/// What installing some packages would do.
pub(super) struct Plan {
    pub(super) installs: Vec<String>,
    pub(super) removes: Vec<String>,
}

impl<'a> Apt<'a> {
    pub(super) fn is_present() -> bool {
        tools::find("apt-get").is_some() && tools::find("dpkg-deb").is_some()
    }

    pub(super) fn new(sh: &'a Shell) -> Self {
        Self { sh, lists_are_fresh: Cell::new(false) }
    }

    /// Runs `work`, and once more after `apt-get update` if it fails. Package lists are often
    /// absent or stale, but updating them needs root, which unpacking does not.
    pub(super) fn retry_with_fresh_lists<T>(&self, work: impl Fn() -> Result<T>) -> Result<T> {
        match work() {
            Err(error) if !self.lists_are_fresh.replace(true) => {
                ui::note(&format!("{error:#}"));
                ui::heading("Updating the package lists, to try again");
                apt_get_as_root(&["update"])?;
                work()
            }
            result => result,
        }
    }

    pub(super) fn install(&self, packages: &[&str]) -> Result<()> {
        ui::heading(&format!("Installing {}", packages.join(", ")));
        let install = ["install", "--yes", "--no-remove", "--no-install-recommends"];
        apt_get_as_root(&[&install, packages].concat())
    }

    pub(super) fn plan(&self, packages: &[&str]) -> Result<Plan> {
        let simulate = cmd!(self.sh, "apt-get install --simulate --no-install-recommends");
        let steps = simulate.args(packages).env("LC_ALL", "C").read()?;
        let named_by = |verb: &str| {
            let names = steps.lines().filter_map(|line| line.strip_prefix(verb)?.split(' ').next());
            names.map(str::to_owned).collect()
        };
        Ok(Plan { installs: named_by("Inst "), removes: named_by("Remv ") })
    }

    /// Puts the files of `packages` under `root`, and leaves the system as it is.
    pub(super) fn unpack(&self, packages: &[String], root: &Path) -> Result<()> {
        ui::heading(&format!("Downloading, not installing: {}", packages.join(", ")));
        let sh = self.sh;
        let debs = tempfile::tempdir_in(root)?;
        let _cwd = sh.push_dir(debs.path());
        // Root's downloads are otherwise done by a user who may not be able to write here.
        cmd!(sh, "apt-get download -o APT::Sandbox::User=root {packages...}").quiet().run()?;
        let _busy = ui::busy("Unpacking");
        for deb in sh.read_dir(".")? {
            cmd!(sh, "dpkg-deb --extract {deb} {root}").quiet().run()?;
        }
        Ok(())
    }

    pub(super) fn names_starting_with(&self, prefix: &str) -> Result<Vec<String>> {
        let names = cmd!(self.sh, "apt-cache pkgnames {prefix}").read()?;
        Ok(names.lines().map(str::to_owned).collect())
    }

    /// The version of `package` that apt would choose.
    pub(super) fn candidate(&self, package: &str) -> Result<Option<String>> {
        let policy = cmd!(self.sh, "apt-cache policy {package}").env("LC_ALL", "C").read()?;
        let version = policy.lines().find_map(|line| line.trim().strip_prefix("Candidate: "));
        Ok(version.filter(|&version| version != "(none)").map(str::to_owned))
    }
}

fn apt_get_as_root(args: &[&str]) -> Result<()> {
    let line = format!("apt-get {}", args.join(" "));
    let mut command = Command::new("env");
    if !rustix::process::geteuid().is_root() {
        let sudo =
            tools::require("sudo").with_context(|| format!("please run `{line}` as root"))?;
        command = Command::new(sudo);
        command.arg("env");
    }
    // tshark's package would stop to ask who may capture.
    command.args(["DEBIAN_FRONTEND=noninteractive", "apt-get", "-o", "DPkg::Lock::Timeout=120"]);
    // Not a `Process`: killing dpkg half way would leave the system's packages broken.
    let status = command.args(args).status()?;
    ensure!(status.success(), "`{line}` ended with {status}");
    Ok(())
}
