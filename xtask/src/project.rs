//! Where the checkout and its build products are.

use std::path::PathBuf;
use std::sync::OnceLock;

use anyhow::{Context, Result};
use xshell::{Shell, cmd};

pub(crate) struct Project {
    root: PathBuf,
    /// Cargo's target directory, which need not be inside the checkout.
    pub(crate) target: PathBuf,
    packages: serde_json::Value,
    /// Set once every program has been built along with the tests.
    is_built: OnceLock<()>,
}

impl Project {
    pub(crate) fn locate() -> Result<Self> {
        let sh = Shell::new()?;
        let metadata = cmd!(sh, "cargo metadata --no-deps --format-version 1").read()?;
        let metadata: serde_json::Value = serde_json::from_str(&metadata)?;
        let path = |key: &str| {
            let path = metadata[key].as_str().map(PathBuf::from);
            path.with_context(|| format!("cargo metadata gave no {key}"))
        };
        let packages = metadata["packages"].clone();
        Ok(Self {
            root: path("workspace_root")?,
            target: path("target_directory")?,
            packages,
            is_built: OnceLock::new(),
        })
    }

    /// The names of a member's features.
    pub(crate) fn features(&self, package: &str) -> Result<Vec<String>> {
        let found = self.packages.as_array().into_iter().flatten().find(|p| p["name"] == package);
        let features = found.and_then(|found| found["features"].as_object());
        Ok(features.with_context(|| format!("no package {package}"))?.keys().cloned().collect())
    }

    /// Builds the tests, and with them every program and example.
    pub(crate) fn build_all(&self) -> Result<()> {
        let sh = self.shell()?;
        cmd!(sh, "cargo test --workspace --no-run").run()?;
        self.is_built.get_or_init(|| ());
        Ok(())
    }

    /// Builds one of the workspace's programs, and says where it is.
    pub(crate) fn program(&self, name: &str) -> Result<PathBuf> {
        self.build("--bin", name).map(|()| self.target.join("debug").join(name))
    }

    /// The same for an example.
    pub(crate) fn example(&self, name: &str) -> Result<PathBuf> {
        self.build("--example", name).map(|()| self.target.join("debug/examples").join(name))
    }

    /// Builds the command and the C libraries' archive, and says in which directory they are.
    pub(crate) fn abi_and_command(&self) -> Result<PathBuf> {
        // The tests leave the archive out. Naming the examples picks the features that they had.
        let targets = match self.is_built.get() {
            Some(()) => ["--workspace", "--lib", "--examples"].as_slice(),
            None => &["-pbareverbs-abi", "-pbareverbs-cli"],
        };
        let sh = self.shell()?;
        cmd!(sh, "cargo build {targets...}").run()?;
        Ok(self.target.join("debug"))
    }

    /// Tests turn on more features of the dependencies, so this would compile everything again.
    fn build(&self, kind: &str, name: &str) -> Result<()> {
        if self.is_built.get().is_none() {
            let sh = self.shell()?;
            cmd!(sh, "cargo build --workspace {kind} {name}").run()?;
        }
        Ok(())
    }

    /// A shell in the root workspace.
    pub(crate) fn shell(&self) -> Result<Shell> {
        let sh = Shell::new()?;
        sh.change_dir(&self.root);
        // The user's setting may be relative to another directory.
        sh.set_var("CARGO_TARGET_DIR", &self.target);
        Ok(sh)
    }

    /// A shell in the firmware's workspace.
    pub(crate) fn firmware_shell(&self) -> Result<Shell> {
        let sh = self.shell()?;
        sh.change_dir("examples/firmware");
        sh.set_var("CARGO_TARGET_DIR", self.firmware_target());
        // Only the symbols of an unoptimised image are ever looked at.
        sh.set_var("CARGO_PROFILE_DEV_DEBUG", "false");
        Ok(sh)
    }

    pub(crate) fn firmware_target(&self) -> PathBuf {
        self.target.join("firmware")
    }
}
