//! Installs or unpacks Debian packages. Nothing here ever removes one.

use std::cell::Cell;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use xshell::{Shell, cmd};

use super::search;
use crate::ui;

const KEYRING: &str = "/usr/share/keyrings/debian-archive-keyring.gpg";

pub(super) struct Apt<'a> {
    sh: &'a Shell,
    lists_are_fresh: Cell<bool>,
}

impl<'a> Apt<'a> {
    pub(super) fn is_present() -> bool {
        search::find("apt-get").is_some() && search::find("dpkg-deb").is_some()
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

    /// Puts the files of `packages` under `root`, and leaves the system as it is.
    pub(super) fn unpack(&self, packages: &[String], root: &Path) -> Result<()> {
        ui::heading(&format!("Downloading, not installing: {}", packages.join(", ")));
        let sh = self.sh;
        let debs = tempfile::tempdir_in(root)?;
        let _cwd = sh.push_dir(debs.path());
        // Root's downloads are otherwise done by a user who may not be able to write here.
        cmd!(sh, "apt-get download -o APT::Sandbox::User=root {packages...}").quiet().run()?;
        self.extract(debs.path(), root)
    }

    /// As [`unpack`](Self::unpack), from the backports of a Debian `release`, and with all that the
    /// packages depend on. Apt gets lists of its own for that, from the mirror that the system uses.
    pub(super) fn unpack_backports(
        &self,
        release: &str,
        packages: &[&str],
        root: &Path,
    ) -> Result<()> {
        ui::heading(&format!(
            "Downloading from {release}-backports, not installing: {}",
            packages.join(", ")
        ));
        let (sh, state) = (self.sh, tempfile::tempdir_in(root)?);
        let mirrors =
            cmd!(sh, "apt-get indextargets --format $(REPO_URI) 'Label: Debian'").read()?;
        let mirror = mirrors.lines().next().context("apt has no Debian mirror")?;
        let source =
            |suite: &str| format!("deb [signed-by={KEYRING}] {mirror} {release}{suite} main\n");

        let _cwd = sh.push_dir(state.path());
        sh.write_file("sources.list", source("") + &source("-backports"))?;
        sh.write_file("status", "")?;
        ["none", "lists/partial", "debs/partial"]
            .iter()
            .try_for_each(|it| sh.create_dir(it).map(drop))?;
        let places = [
            ("Etc::SourceList", "sources.list"),
            ("Etc::SourceParts", "none"),
            ("State::Lists", "lists"),
            ("State::status", "status"),
            ("Cache", "."),
            ("Cache::archives", "debs"),
        ];
        let options = &places
            .map(|(key, name)| format!("-oDir::{key}={}", state.path().join(name).display()));
        let apt_get = || cmd!(sh, "apt-get -qq -oAPT::Sandbox::User=root {options...}").quiet();
        apt_get().args(["update", "--error-on=any"]).run()?;
        let download =
            ["install", "--download-only", "--no-install-recommends", "--target-release"];
        apt_get().args(download).arg(format!("{release}-backports")).args(packages).run()?;
        self.extract(&state.path().join("debs"), root)
    }

    fn extract(&self, debs: &Path, root: &Path) -> Result<()> {
        let _busy = ui::busy("Unpacking");
        let is_deb = |file: &PathBuf| file.extension().is_some_and(|it| it == "deb");
        for deb in self.sh.read_dir(debs)?.into_iter().filter(is_deb) {
            cmd!(self.sh, "dpkg-deb --extract {deb} {root}").quiet().run()?;
        }
        Ok(())
    }

    pub(super) fn names_starting_with(&self, prefix: &str) -> Result<Vec<String>> {
        let names = cmd!(self.sh, "apt-cache pkgnames {prefix}").read()?;
        Ok(names.lines().map(str::to_owned).collect())
    }
}

fn apt_get_as_root(args: &[&str]) -> Result<()> {
    let line = format!("apt-get {}", args.join(" "));
    let mut command = Command::new("env");
    if !rustix::process::geteuid().is_root() {
        let sudo =
            search::require("sudo").with_context(|| format!("please run `{line}` as root"))?;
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
