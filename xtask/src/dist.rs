//! The command and the three C libraries, laid out to run from anywhere.

use std::collections::BTreeMap;
use std::env::consts::ARCH;
use std::fmt::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use xshell::{Shell, cmd};

use crate::project::Project;

/// The first has all of the code, and the others link to it.
pub(crate) const LIBRARIES: [&str; 3] = ["libibverbs.so.1", "librdmacm.so.1", "libibumad.so.3"];
/// The version of the functions that the first library has for the others.
pub(crate) const PRIVATE_VERSION: &str = "BAREVERBS_PRIVATE";
const SYMBOLS: &str = "userspace-shim/abi/symbols.txt";

pub(crate) struct Dist {
    pub(crate) root: PathBuf,
}

struct Symbol<'a> {
    library: &'a str,
    name: &'a str,
    version: &'a str,
    is_default: bool,
    target: &'a str,
}

impl Dist {
    /// `target/dist`, optimised.
    pub(crate) fn release(project: &Project) -> Result<Self> {
        let sh = project.shell()?;
        cmd!(sh, "cargo build --release -p bareverbs-abi -p bareverbs-cli").run()?;
        Self::lay_out(project, &project.target.join("release"), "dist")
    }

    /// `target/dist-dev`, from the build that the tests use.
    pub(crate) fn dev(project: &Project) -> Result<Self> {
        Self::lay_out(project, &project.abi_and_command()?, "dist-dev")
    }

    fn lay_out(project: &Project, products: &Path, name: &str) -> Result<Self> {
        let sh = project.shell()?;
        let dist = Self { root: project.target.join(name) };
        sh.remove_path(&dist.root)?;
        sh.create_dir(dist.libraries())?;
        sh.copy_file(products.join("bareverbs"), sh.create_dir(dist.root.join("bin"))?)?;
        for file in ["LICENSE-APACHE", "LICENSE-MIT"] {
            sh.copy_file(file, &dist.root)?;
        }
        let list = sh.read_file(SYMBOLS)?;
        let symbols = parse(&list).context(SYMBOLS)?;
        for library in LIBRARIES {
            dist.link(&sh, library, &symbols, &products.join("libbareverbs_abi.a"))?;
        }
        Ok(dist)
    }

    pub(crate) fn command(&self) -> PathBuf {
        self.root.join("bin/bareverbs")
    }

    pub(crate) fn libraries(&self) -> PathBuf {
        self.root.join("lib/bareverbs")
    }

    /// Makes a tarball in `directory`, with one directory in it.
    pub(crate) fn pack(&self, project: &Project, directory: &Path) -> Result<PathBuf> {
        let name = format!("bareverbs-{}-{ARCH}-linux", env!("CARGO_PKG_VERSION"));
        let (root, tarball) = (&self.root, directory.join(format!("{name}.tar.gz")));
        let rename = format!("--transform=s,^\\.,{name},S");
        let sh = project.shell()?;
        cmd!(sh, "tar -czf {tarball} --owner=0 --group=0 {rename} -C {root} .").run()?;
        Ok(tarball)
    }

    fn link(
        &self,
        sh: &Shell,
        library: &str,
        symbols: &[Symbol<'_>],
        archive: &Path,
    ) -> Result<()> {
        let work = sh.create_temp_dir()?;
        let (source, script) = (work.path().join("jumps.s"), work.path().join("versions.map"));
        sh.write_file(&source, jumps(library, symbols)?)?;
        sh.write_file(&script, versions(library, symbols)?)?;
        let output = self.libraries().join(library);
        let cc = cmd!(
            sh,
            "cc -shared -o {output} {source} -Wl,--version-script={script},-soname,{library}"
        )
        .args(["-Wl,--gc-sections,--no-undefined,--strip-debug", "-Wl,-z,noexecstack,-z,nodelete"]);
        let cc =
            if library == LIBRARIES[0] {
                let needed = symbols.iter().filter(|it| it.library != library);
                cc.args(needed.map(|it| format!("-Wl,-u,bareverbs_{}", it.target)))
                    .arg(archive)
                    .args(["-lpthread", "-ldl", "-lm"])
            } else {
                cc.arg(self.libraries().join(LIBRARIES[0])).arg("-Wl,-rpath,$ORIGIN")
            };
        cc.quiet().run()?;
        // Programs that load a library by its development name would get the system's otherwise.
        let (unversioned, _) = library.rsplit_once('.').context("a soname has a version")?;
        Ok(std::os::unix::fs::symlink(library, self.libraries().join(unversioned))?)
    }
}

/// What the libraries are linked to export, such as `libibverbs.so.1 ibv_open_device@IBVERBS_1.1`.
pub(crate) fn exports(sh: &Shell) -> Result<Vec<String>> {
    let list = sh.read_file(SYMBOLS)?;
    let symbols = parse(&list).context(SYMBOLS)?.into_iter();
    Ok(symbols.map(|it| format!("{} {}@{}", it.library, it.name, it.version)).collect())
}

fn parse(list: &str) -> Result<Vec<Symbol<'_>>> {
    let (mut symbols, mut heading) = (Vec::new(), "");
    for line in list.lines().filter(|line| !line.starts_with('#')) {
        if let Some(inside) = line.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) {
            heading = inside;
            continue;
        }
        for name in line.split_whitespace() {
            let (place, target) = heading.split_once(" -> ").unwrap_or((heading, name));
            let (library, version, is_default) = match Vec::from_iter(place.split(' '))[..] {
                [library, version] => (library, version, true),
                [library, version, "old"] => (library, version, false),
                _ => bail!("{name} is under the heading `{heading}`"),
            };
            symbols.push(Symbol { library, name, version, is_default, target });
        }
    }
    Ok(symbols)
}

/// Assembly, since only that can give one name several versions and pass any arguments on.
fn jumps(library: &str, symbols: &[Symbol<'_>]) -> Result<String> {
    let (jump, suffix) = match ARCH {
        "x86_64" => ("jmp", "@PLT"),
        "aarch64" => ("b", ""),
        "riscv64" => ("tail", "@plt"),
        _ => {
            bail!("the libraries can be linked for x86-64, AArch64 and RISC-V, and this is {ARCH}")
        }
    };
    let mut text = String::new();
    for (index, symbol) in symbols.iter().enumerate().filter(|(_, it)| it.library == library) {
        let Symbol { name, version, target, .. } = symbol;
        let (label, at) = (format!("entry{index}"), if symbol.is_default { "@@" } else { "@" });
        let (section, kind, body) = match *target {
            "data" => (".bss", "object", ".zero 1".to_owned()),
            _ => (".text", "function", format!("{jump} bareverbs_{target}{suffix}")),
        };
        writeln!(text, "{section}\n.globl {label}\n.type {label}, %{kind}\n{label}: {body}")?;
        writeln!(text, ".size {label}, . - {label}\n.symver {label}, {name}{at}{version}")?;
    }
    Ok(text)
}

fn versions(library: &str, symbols: &[Symbol<'_>]) -> Result<String> {
    let mut names = BTreeMap::<_, String>::new();
    for symbol in symbols {
        if symbol.library == library {
            write!(names.entry(symbol.version).or_default(), " {};", symbol.name)?;
        } else if library == LIBRARIES[0] {
            write!(names.entry(PRIVATE_VERSION).or_default(), " bareverbs_{};", symbol.target)?;
        }
    }
    let mut text = String::new();
    for (index, (version, names)) in names.iter().enumerate() {
        let rest = if index == 0 { "local: *;" } else { "" };
        writeln!(text, "{version} {{ global:{names} {rest} }};")?;
    }
    Ok(text)
}
