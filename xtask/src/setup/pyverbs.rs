//! rdma-core's Python bindings and test suite. They are unpacked, since installing them would bring
//! rdma-core's services along.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use xshell::cmd;

use super::apt::Apt;
use super::cache::Cache;
use super::tools;
use crate::project::Project;

const PACKAGE: &str = "python3-pyverbs";
const TESTS: &str = "usr/share/doc/rdma-core/tests";

pub(crate) struct Pyverbs {
    pub(crate) modules: PathBuf,
    pub(crate) tests: PathBuf,
}

impl Pyverbs {
    /// The one that the bindings are built for.
    pub(crate) const PYTHON: &str = "/usr/bin/python3";

    pub(crate) fn prepare(project: &Project) -> Result<Self> {
        ensure!(Apt::is_present(), "the test suite comes from Debian's {PACKAGE}, so it needs apt");
        let (sh, cache) = (project.shell()?, Cache::open(project.target.join("xtask"))?);
        let apt = Apt::new(&sh);
        tools::install(&apt)?;
        let root = cache.get_or_fill(PACKAGE, |root| {
            apt.retry_with_fresh_lists(|| apt.unpack(&[PACKAGE.to_owned()], root))?;
            Ok(cmd!(sh, "gunzip --recursive").arg(root.join(TESTS)).quiet().run()?)
        })?;
        Ok(Self { modules: root.join("usr/lib/python3/dist-packages"), tests: root.join(TESTS) })
    }
}
