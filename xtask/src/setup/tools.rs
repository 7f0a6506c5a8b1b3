//! Programs and libraries that must be installed, because the host or the guest runs them.

use std::path::Path;

use anyhow::{Result, ensure};

use super::apt::Apt;
use super::search::{find, find_in};

/// The guest's `PATH`. A program that is elsewhere is of no use to it.
const SYSTEM_PATH: &str = "/usr/sbin:/usr/bin:/sbin:/bin";

enum Need {
    HostProgram(&'static str),
    GuestProgram(&'static str),
    File(&'static str),
}

/// Each need, with the Debian package that meets it.
const NEEDS: [(Need, &str); 17] = [
    (Need::HostProgram("tshark"), "tshark"),
    (Need::GuestProgram("ip"), "iproute2"),
    (Need::GuestProgram("rdma"), "iproute2"),
    (Need::GuestProgram("bridge"), "iproute2"),
    (Need::GuestProgram("rping"), "rdmacm-utils"),
    (Need::GuestProgram("ib_write_bw"), "perftest"),
    (Need::GuestProgram("ibv_devinfo"), "ibverbs-utils"),
    (Need::File("/etc/libibverbs.d/rxe.driver"), "ibverbs-providers"),
    (Need::HostProgram("cc"), "gcc"),
    (Need::File("/usr/include/infiniband/verbs.h"), "libibverbs-dev"),
    (Need::File("/usr/include/rdma/rdma_cma.h"), "librdmacm-dev"),
    (Need::File("/usr/include/infiniband/umad.h"), "libibumad-dev"),
    (Need::File(super::Pyverbs::PYTHON), "python3"),
    // The bindings link libpython, and this brings the one of that version.
    (Need::File("/usr/share/doc/libpython3-dev"), "libpython3-dev"),
    (Need::HostProgram("ibsim-run"), "ibsim-utils"),
    (Need::GuestProgram("opensm"), "opensm"),
    (Need::GuestProgram("ibnetdiscover"), "infiniband-diags"),
];

/// What only the benchmarks need.
const PEERS: [(Need, &str); 4] = [
    (Need::GuestProgram("ib_write_bw"), "perftest"),
    (Need::HostProgram("ucx_perftest"), "ucx-utils"),
    (Need::HostProgram("fi_pingpong"), "libfabric-bin"),
    VALGRIND,
];

/// What only libFuzzer needs.
const FUZZING: [(Need, &str); 1] = [(Need::HostProgram("c++"), "g++")];

const VALGRIND: (Need, &str) = (Need::GuestProgram("valgrind"), "valgrind");

fn unmet(needs: &[(Need, &'static str)]) -> impl Iterator<Item = (String, &'static str)> {
    needs.iter().filter_map(|(need, package)| {
        let (met, what) = match need {
            Need::HostProgram(name) => (find(name).is_some(), format!("`{name}` on the PATH")),
            Need::GuestProgram(name) => {
                (find_in(SYSTEM_PATH, name).is_some(), format!("`{name}` in {SYSTEM_PATH}"))
            }
            Need::File(path) => (Path::new(path).exists(), (*path).to_owned()),
        };
        (!met).then_some((what, *package))
    })
}

pub(super) fn missing() -> Vec<String> {
    missing_of(&NEEDS)
}

fn missing_of(needs: &[(Need, &'static str)]) -> Vec<String> {
    unmet(needs).map(|(what, package)| format!("{what} (Debian has it in {package})")).collect()
}

pub(super) fn install(apt: &Apt<'_>) -> Result<()> {
    install_for(apt, &NEEDS)
}

pub(super) fn install_peers(apt: &Apt<'_>) -> Result<()> {
    install_for(apt, &PEERS)
}

pub(super) fn install_for_fuzzing(apt: &Apt<'_>) -> Result<()> {
    install_for(apt, &FUZZING)
}

pub(super) fn install_valgrind(apt: &Apt<'_>) -> Result<()> {
    install_for(apt, &[VALGRIND])
}

fn install_for(apt: &Apt<'_>, needs: &[(Need, &'static str)]) -> Result<()> {
    let mut packages: Vec<_> = unmet(needs).map(|(_, package)| package).collect();
    packages.dedup();
    if !packages.is_empty() {
        apt.retry_with_fresh_lists(|| apt.install(&packages))?;
    }
    let missing = missing_of(needs);
    ensure!(missing.is_empty(), "still missing after installing: {}", missing.join(", "));
    Ok(())
}
