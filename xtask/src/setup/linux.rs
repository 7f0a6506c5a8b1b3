//! The guest's kernel, its initrd and its headers, made from Debian's packages without installing them.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use xshell::Shell;

use super::apt::Apt;
use super::cache::Cache;
use super::initrd;

/// Soft-RoCE has many more bugs in Debian 12's default kernel, 6.1.
const SERIES: &str = "6.12";

/// Unpacked as well, because installing it would remove the `busybox` that most systems have.
const BUSYBOX: &str = "busybox-static";

pub(crate) struct Linux {
    pub(crate) kernel: PathBuf,
    pub(crate) initrd: PathBuf,
    /// The directory with `mlx5_ifc.h`.
    pub(crate) mlx5_headers: PathBuf,
}

impl Linux {
    pub(super) fn prepare(sh: &Shell, apt: &Apt<'_>, cache: &Cache) -> Result<Self> {
        let root = cache.get_or_fill(&cache_entry(), |root| {
            apt.retry_with_fresh_lists(|| {
                let names = apt.names_starting_with(&format!("linux-image-{SERIES}."))?;
                let kernel = newest(names, "linux-image-", "-amd64").with_context(|| {
                    format!("apt has no Linux {SERIES}. Please provide {}", describe(cache))
                })?;
                apt.unpack(&[kernel, BUSYBOX.to_owned()], root)
            })
        })?;

        let all_modules = with_or_without_usr(&root, "lib/modules")?;
        let modules = sh.read_dir(&all_modules)?.pop().context("the kernel has no modules")?;
        let release = modules.strip_prefix(&all_modules)?.display();
        let busybox = with_or_without_usr(&root, "bin/busybox")?;
        Ok(Self {
            kernel: root.join(format!("boot/vmlinuz-{release}")),
            initrd: initrd::prepare(sh, cache, &busybox, &modules)?,
            mlx5_headers: mlx5_headers(sh, apt, cache)?,
        })
    }

    /// A command for the guest that loads one of the sets of modules that it does not boot with.
    pub(crate) fn load_command(&self, set: &str) -> String {
        let directory =
            self.initrd.with_file_name(set).display().to_string().replace('\'', r"'\''");
        format!(r#"for module in '{directory}'/*; do busybox insmod "$module" || exit; done"#)
    }
}

fn mlx5_headers(sh: &Shell, apt: &Apt<'_>, cache: &Cache) -> Result<PathBuf> {
    let root = cache.get_or_fill(&headers_entry(), |root| {
        apt.retry_with_fresh_lists(|| {
            let names = apt.names_starting_with(&format!("linux-headers-{SERIES}."))?;
            let package = newest(names, "linux-headers-", "-common");
            apt.unpack(
                &[package
                    .with_context(|| format!("please provide {}", describe_headers(cache)))?],
                root,
            )
        })
    })?;
    let tree = sh.read_dir(root.join("usr/src"))?.pop().context("the headers' package is empty")?;
    Ok(tree.join("include/linux/mlx5"))
}

pub(super) fn missing(cache: &Cache) -> Vec<String> {
    let needs = [(cache_entry(), describe(cache)), (headers_entry(), describe_headers(cache))];
    needs
        .into_iter()
        .filter(|(entry, _)| cache.get(entry).is_none())
        .map(|(_, need)| need)
        .collect()
}

fn describe_headers(cache: &Cache) -> String {
    let root = cache.path(&headers_entry());
    format!("Debian's package linux-headers-{SERIES}.*-common, unpacked into {}", root.display())
}

fn headers_entry() -> String {
    format!("linux-headers-{SERIES}")
}

fn describe(cache: &Cache) -> String {
    let root = cache.path(&cache_entry());
    let packages = format!("linux-image-{SERIES}.*-amd64 and {BUSYBOX}");
    format!("Debian's packages {packages}, both unpacked into {}", root.display())
}

fn cache_entry() -> String {
    format!("linux-{SERIES}")
}

/// Picks from names like `linux-image-6.12.57+deb13-amd64`. Other flavours and debug symbols have
/// more words in theirs.
fn newest(names: Vec<String>, prefix: &str, suffix: &str) -> Option<String> {
    let versions = names.into_iter().filter_map(|name| {
        let version = name.strip_prefix(prefix)?.strip_suffix(suffix)?;
        let numbers = version.split(|c: char| !c.is_ascii_digit()).filter_map(|n| n.parse().ok());
        let numbers: Vec<u32> = numbers.collect();
        (!version.contains('-')).then_some((numbers, name))
    });
    versions.max().map(|(_, name)| name)
}

/// Debian 13 moved these files under `/usr`.
fn with_or_without_usr(root: &Path, path: &str) -> Result<PathBuf> {
    let found = [root.join("usr").join(path), root.join(path)].into_iter().find(|at| at.exists());
    found.with_context(|| format!("{} has no {path}; delete it to start again", root.display()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_newest_kernel_is_chosen_by_number_among_the_generic_ones() {
        let names = [
            "linux-image-6.12.94+deb13-amd64",
            "linux-image-6.12.101+deb13-amd64",
            "linux-image-6.12.107+deb13-cloud-amd64",
            "linux-image-6.12.107+deb13-amd64-dbg",
        ];
        let newest = newest(names.map(str::to_owned).to_vec(), "linux-image-", "-amd64");
        assert_eq!(newest.as_deref(), Some(names[1]));
    }
}
