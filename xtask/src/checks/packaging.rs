//! The crates work as a user gets them: from git, and from their packages.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use xshell::{Shell, cmd};

use super::program::{Program, came_back};
use super::programs::reserve_udp_port;
use crate::project::Project;
use crate::ui;

const METADATA: [&str; 6] =
    ["description", "license", "readme", "keywords", "categories", "rust_version"];
const LICENCES: [&str; 2] = ["LICENSE-APACHE", "LICENSE-MIT"];
const VERSION: &str = env!("CARGO_PKG_VERSION");
const HELLO_SAYS: &str = "B has: hello, RDMA";

pub(crate) fn run(project: &Project) -> Result<()> {
    let (sh, work) = (project.shell()?, project.target.join("packaging"));
    // The builds share a target directory and a profile, so each dependency is compiled once.
    sh.set_var("CARGO_TARGET_DIR", work.join("target"));
    sh.set_var("CARGO_PROFILE_DEV_OPT_LEVEL", "0");
    sh.set_var("CARGO_PROFILE_DEV_DEBUG", "false");
    sh.set_var("CARGO_INCREMENTAL", "0");
    let repository = work.join("repository");
    snapshot(&sh, &repository)?;
    sh.change_dir(&repository);

    let user = User { sh: &sh, url: format!("file://{}", repository.display()), repository };
    user.forget_other_commits(&work.join("built"))?;
    user.depend_on_git().context("a git dependency")?;
    user.install().context("cargo install")?;
    user.depend_on_packages(&work.join("target/package")).context("the packages")
}

/// Makes a repository of the files as they are now, committed or not. The same files give the same
/// commit, so that cargo has nothing to rebuild.
fn snapshot(sh: &Shell, repository: &Path) -> Result<()> {
    sh.remove_path(repository)?;
    let files = cmd!(sh, "git ls-files -z --cached --others --exclude-standard").read()?;
    for file in files.split_terminator('\0').filter(|file| sh.path_exists(file)) {
        let (from, to) = (sh.current_dir().join(file), repository.join(file));
        sh.create_dir(to.parent().unwrap_or(repository))?;
        match fs::read_link(&from) {
            Ok(link) => std::os::unix::fs::symlink(link, to)?,
            Err(_) => sh.copy_file(from, to)?,
        }
    }
    let _cwd = sh.push_dir(repository);
    for words in ["init --quiet", "add --all", "commit --quiet --message snapshot"] {
        let mut git = cmd!(sh, "git").args(words.split(' ')).env("GIT_CONFIG_GLOBAL", "/dev/null");
        // A hook that runs the tests has these set for the real repository.
        git = git.env_remove("GIT_DIR").env_remove("GIT_INDEX_FILE").env_remove("GIT_WORK_TREE");
        for who in ["AUTHOR", "COMMITTER"] {
            let fields = [("NAME", "xtask"), ("EMAIL", "xtask@localhost"), ("DATE", "@0 +0000")];
            git = git.envs(fields.map(|(field, value)| (format!("GIT_{who}_{field}"), value)));
        }
        git.quiet().run()?;
    }
    Ok(())
}

struct User<'a> {
    /// It is in `repository`.
    sh: &'a Shell,
    repository: PathBuf,
    url: String,
}

impl User<'_> {
    /// `cargo install --git` takes what it built from another commit for up to date. `record` is a
    /// file that names the commit of the last builds.
    fn forget_other_commits(&self, record: &Path) -> Result<()> {
        let sh = self.sh;
        let commit = cmd!(sh, "git --git-dir=.git rev-parse HEAD").read()?;
        if sh.read_file(record).ok().as_ref() != Some(&commit) {
            let published = self.published_flags()?;
            cmd!(sh, "cargo clean --quiet {published...}").run()?;
            sh.write_file(record, commit)?;
        }
        Ok(())
    }

    fn depend_on_git(&self) -> Result<()> {
        ui::heading("A new crate with a git dependency");
        let outside = self.sh.create_temp_dir()?;
        self.run_hello(outside.path(), &format!("{{ git = {:?} }}", self.url), "[workspace]")
    }

    fn install(&self) -> Result<()> {
        ui::heading("Installing the command from git");
        let Self { sh, url, .. } = self;
        let outside = sh.create_temp_dir()?;
        let (root, _cwd) = (outside.path(), sh.push_dir(outside.path()));
        cmd!(sh, "cargo install --debug --locked --root {root} --git {url} bareverbs-cli").run()?;
        ping_itself(&root.join("bin/bareverbs"))
    }

    fn depend_on_packages(&self, packages: &Path) -> Result<()> {
        ui::heading("A new crate on the output of cargo package");
        let (sh, outside) = (self.sh, self.sh.create_temp_dir()?);
        sh.remove_path(packages)?;
        // Building them below verifies them.
        let published = self.published_flags()?;
        cmd!(sh, "cargo package --no-verify --quiet {published...}").run()?;
        let (crates, mut patches) = (sh.create_dir(outside.path().join("crates"))?, String::new());
        for (name, version) in self.published()? {
            let package = packages.join(format!("{name}-{version}.crate"));
            // With the archive's fixed times, cargo would take changed files for unchanged.
            cmd!(sh, "tar --touch -xzf {package} -C {crates}").quiet().run()?;
            for licence in LICENCES {
                let packaged = sh.read_file(crates.join(format!("{name}-{version}/{licence}")));
                ensure!(packaged.ok() == Some(sh.read_file(licence)?), "{name} lacks {licence}");
            }
            patches += &format!("{name} = {{ path = \"crates/{name}-{version}\" }}\n");
        }
        // With the same members for both runs, features are chosen once and nothing is built again.
        let members = format!("[\".\", \"crates/bareverbs-cli-{VERSION}\"]");
        let tables = format!(
            "[workspace]\nmembers = [\"crates/*\"]\ndefault-members = {members}\n\
             [patch.crates-io]\n{patches}"
        );
        self.run_hello(outside.path(), &format!("{VERSION:?}"), &tables)?;
        let _cwd = sh.push_dir(outside.path());
        let devices = cmd!(sh, "cargo run --bin bareverbs -- devices").read()?;
        ensure!(devices.contains("bareverbs0"), "the packaged command printed {devices:?}");
        Ok(())
    }

    /// The name and version of each crate that is published, which must have its metadata.
    fn published(&self) -> Result<Vec<(String, String)>> {
        let metadata = cmd!(self.sh, "cargo metadata --no-deps --format-version 1").read()?;
        let metadata: Value = serde_json::from_str(&metadata)?;
        let packages = metadata["packages"].as_array().context("cargo gave no packages")?;
        let mut published = Vec::new();
        for package in packages.iter().filter(|package| package["publish"].is_null()) {
            let text = |key: &str| package[key].as_str().unwrap_or_default().to_owned();
            for key in METADATA {
                let is_empty = text(key).is_empty() && package[key].get(0).is_none();
                ensure!(!is_empty, "{} has no {key}", text("name"));
            }
            published.push((text("name"), text("version")));
        }
        Ok(published)
    }

    fn published_flags(&self) -> Result<Vec<String>> {
        Ok(self.published()?.into_iter().map(|(name, _)| format!("-p{name}")).collect())
    }

    /// Makes `hello` a crate in `directory`, with our crates from `source`, and runs it.
    fn run_hello(&self, directory: &Path, source: &str, tables: &str) -> Result<()> {
        let (sh, _cwd) = (self.sh, self.sh.push_dir(directory));
        let manifest = format!(
            "[package]\nname = \"hello\"\nedition = \"2024\"\n\
             [dependencies]\nbareverbs = {source}\nbareverbs-shim = {source}\n{tables}\n"
        );
        sh.write_file("Cargo.toml", manifest)?;
        sh.write_file("src/main.rs", sh.read_file(self.repository.join("examples/hello.rs"))?)?;
        // Others' releases must not decide whether this passes.
        sh.copy_file(self.repository.join("Cargo.lock"), "Cargo.lock")?;
        let output = cmd!(sh, "cargo run --bin hello").read()?;
        ensure!(output == HELLO_SAYS, "hello printed {output:?}");
        ui::log("hello", &output);
        Ok(())
    }
}

/// Two processes over UDP.
fn ping_itself(binary: &Path) -> Result<()> {
    let reserved = reserve_udp_port()?;
    let link = format!("--link=udp:{}", reserved.local_addr()?.port());
    let mut server = Program::start(Program::ping(binary, "--server --once").arg(&link))?;
    server.wait_for("listening on 127.0.0.1")?;
    let client = Program::start(Program::ping(binary, "127.0.0.1").arg(&link))?;
    client.expect_success(&came_back(5, 64))?;
    server.expect_success("served 5 pings")
}
