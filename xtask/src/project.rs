//! Where the checkout and its build products are.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use anyhow::{Context, Result};
use serde_json::{Map, Value};
use xshell::{Shell, cmd};

/// By the name of their target.
type TestPrograms = HashMap<String, PathBuf>;

pub(crate) struct Project {
    root: PathBuf,
    /// Cargo's target directory, which need not be inside the checkout.
    pub(crate) target: PathBuf,
    packages: Value,
    /// Set once everything has been built.
    tests: OnceLock<TestPrograms>,
}

impl Project {
    pub(crate) fn locate() -> Result<Self> {
        let sh = Shell::new()?;
        let metadata = cmd!(sh, "cargo metadata --no-deps --format-version 1").read()?;
        let metadata: Value = serde_json::from_str(&metadata)?;
        let path = |key: &str| {
            let path = metadata[key].as_str().map(PathBuf::from);
            path.with_context(|| format!("cargo metadata gave no {key}"))
        };
        let packages = metadata["packages"].clone();
        Ok(Self {
            root: path("workspace_root")?,
            target: path("target_directory")?,
            packages,
            tests: OnceLock::new(),
        })
    }

    /// The names of a member's features.
    pub(crate) fn features(&self, package: &str) -> Result<Vec<String>> {
        Ok(self.feature_table(package)?.keys().cloned().collect())
    }

    /// What each of a member's features turns on.
    pub(crate) fn feature_table(&self, package: &str) -> Result<&Map<String, Value>> {
        let found = self.packages.as_array().into_iter().flatten().find(|p| p["name"] == package);
        let features = found.and_then(|found| found["features"].as_object());
        features.with_context(|| format!("no package {package}"))
    }

    /// The names of the published members that are libraries.
    pub(crate) fn published_libraries(&self) -> impl Iterator<Item = &str> {
        let packages = self.packages.as_array().into_iter().flatten();
        packages
            .filter(|p| p["publish"].is_null() && p["targets"][0]["kind"][0] == "lib")
            .filter_map(|p| p["name"].as_str())
    }

    /// Builds every library, program, example and test at once, so with one choice of features.
    pub(crate) fn build_all(&self) -> Result<&TestPrograms> {
        if let Some(tests) = self.tests.get() {
            return Ok(tests);
        }
        let sh = self.shell()?;
        let build = cmd!(sh, "cargo build --workspace --lib --bins --tests --examples");
        let messages = build.arg("--message-format=json-render-diagnostics").read()?;
        let tests = messages.lines().filter_map(|line| {
            let message: Value = serde_json::from_str(line).ok()?;
            let (name, path) =
                (message["target"]["name"].as_str()?, message["executable"].as_str()?);
            (message["profile"]["test"] == true).then(|| (name.to_owned(), path.into()))
        });
        Ok(self.tests.get_or_init(|| tests.collect()))
    }

    /// The program that has the tests of a library, or of a target under `tests/`.
    pub(crate) fn test_program(&self, name: &str) -> Result<&Path> {
        Ok(self
            .build_all()?
            .get(name)
            .with_context(|| format!("cargo built no tests of {name}"))?)
    }

    /// Builds one of the workspace's programs, and says where it is.
    pub(crate) fn program(&self, name: &str) -> Result<PathBuf> {
        Ok(self.build(&["--workspace", "--bin", name])?.join(name))
    }

    /// The same for an example.
    pub(crate) fn example(&self, name: &str) -> Result<PathBuf> {
        Ok(self.build(&["--workspace", "--example", name])?.join("examples").join(name))
    }

    /// Builds the command and the C libraries' archive, and says in which directory they are.
    pub(crate) fn abi_and_command(&self) -> Result<PathBuf> {
        self.build(&["-pbareverbs-abi", "-pbareverbs-cli"])
    }

    /// Tests turn on more features of the dependencies, so after them this would compile everything again.
    fn build(&self, targets: &[&str]) -> Result<PathBuf> {
        if self.tests.get().is_none() {
            let sh = self.shell()?;
            cmd!(sh, "cargo build {targets...}").run()?;
        }
        Ok(self.target.join("debug"))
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
        Ok(sh)
    }

    pub(crate) fn firmware_target(&self) -> PathBuf {
        self.target.join("firmware")
    }
}
