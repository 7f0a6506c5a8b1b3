//! Packs the guest's initrd: busybox, the scripts in `guest/`, and the kernel modules.

use std::fs::{self, Permissions};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use object::{Object, ObjectSection};
use xshell::{Shell, cmd};

use super::cache::Cache;
use crate::ui;

const SCRIPTS: [(&str, &str); 2] = [
    ("init", include_str!("../../guest/init.sh")),
    ("agent", include_str!("../../guest/agent.sh")),
];

/// The guest cannot load a module on demand, so this includes those that the kernel would ask for:
/// Soft-RoCE wants `crc32_generic`.
const MODULES: [&str; 13] = [
    "virtio_pci",
    "virtio_console",
    "virtio_net",
    "9pnet_virtio",
    "9p",
    "overlay",
    "crc32_generic",
    "rdma_rxe",
    "rdma_ucm",
    "ib_umad",
    "tun",
    "8021q",
    "bridge",
];

/// Sets of modules that only some runs load. Each gets a directory beside the initrd.
const LATER: [(&str, &[&str]); 2] =
    [("mlx5", &["mlx5_ib"]), ("vfio", &["vfio_iommu_type1", "vfio_pci"])];

pub(super) fn prepare(
    sh: &Shell,
    cache: &Cache,
    busybox: &Path,
    modules: &Path,
) -> Result<PathBuf> {
    let mut inputs = DefaultHasher::new();
    (SCRIPTS, MODULES, LATER, modules.file_name()).hash(&mut inputs);
    let entry = cache.get_or_fill(&format!("initrd-{:016x}", inputs.finish()), |entry| {
        let _busy = ui::busy("Packing the guest's initrd");
        let tree = tempfile::tempdir_in(entry)?;
        let _cwd = sh.push_dir(tree.path());

        sh.create_dir("bin")?;
        sh.copy_file(busybox, "bin/busybox")?;
        for (name, text) in SCRIPTS {
            sh.write_file(name, text)?;
            fs::set_permissions(tree.path().join(name), Permissions::from_mode(0o755))?;
        }
        let mut stager =
            Stager { sh, busybox, modules, into: "modules".into(), staged: Vec::new() };
        MODULES.iter().try_for_each(|name| stager.stage(name))?;
        for (set, names) in LATER {
            let mut stager =
                Stager { into: entry.join(set), staged: stager.staged.clone(), ..stager };
            names.iter().try_for_each(|name| stager.stage(name))?;
        }

        let files = cmd!(sh, "{busybox} find .").read()?;
        let archive = cmd!(sh, "{busybox} cpio -o -H newc").stdin(files).output()?.stdout;
        Ok(sh.write_file(entry.join("initrd"), archive)?)
    })?;
    Ok(entry.join("initrd"))
}

/// Copies modules into a directory, numbered in an order in which they can be loaded.
struct Stager<'a> {
    sh: &'a Shell,
    busybox: &'a Path,
    modules: &'a Path,
    into: PathBuf,
    staged: Vec<PathBuf>,
}

impl Stager<'_> {
    fn stage(&mut self, name: &str) -> Result<()> {
        if self.listed_in("modules.builtin", name)?.is_some() {
            return Ok(());
        }
        let path = self.listed_in("modules.order", name)?;
        let path = path.with_context(|| format!("the guest's kernel has no module {name}"))?;
        if self.staged.contains(&path) {
            return Ok(());
        }
        let module = self.read(&path)?;
        for dependency in dependencies(&module)? {
            self.stage(&dependency)?;
        }
        self.sh
            .write_file(self.into.join(format!("{:03}-{name}.ko", self.staged.len())), module)?;
        self.staged.push(path);
        Ok(())
    }

    fn listed_in(&self, list: &str, name: &str) -> Result<Option<PathBuf>> {
        // The kernel treats a hyphen and an underscore in a module's name alike.
        let ending = format!("/{name}.ko").replace('-', "_");
        let list = self.sh.read_file(self.modules.join(list))?;
        let path = list.lines().find(|path| path.replace('-', "_").ends_with(&ending));
        Ok(path.map(|path| self.modules.join(path)))
    }

    /// Decompresses here, where it is many times faster than under emulation.
    fn read(&self, path: &Path) -> Result<Vec<u8>> {
        if path.exists() {
            return Ok(self.sh.read_binary_file(path)?);
        }
        let (busybox, compressed) = (self.busybox, path.with_extension("ko.xz"));
        Ok(cmd!(self.sh, "{busybox} xzcat {compressed}").output()?.stdout)
    }
}

fn dependencies(module: &[u8]) -> Result<Vec<String>> {
    let elf = object::File::parse(module)?;
    let info = elf.section_by_name(".modinfo").context("a module has no .modinfo")?;
    let info = String::from_utf8_lossy(info.data()?);
    let lists = info.split('\0').filter_map(|field| field.strip_prefix("depends="));
    Ok(lists.flat_map(|list| list.split_terminator(',')).map(str::to_owned).collect())
}
