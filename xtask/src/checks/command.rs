//! The `bareverbs` command against Debian's tools: on Soft-RoCE in the guest, and from the host.

use std::net::SocketAddrV4;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::program::{PATIENCE, Program, came_back};
use super::rping::{Role, Rping};
use super::{capture, devinfo};
use crate::project::Project;
use crate::qemu::{Cable, Firmware, Guest, Mtu, Output};
use crate::setup::Lab;
use crate::ui;

const PINGS: usize = 3;
const MTU: Mtu = Mtu::Standard;

/// A guest with the host at the other end of its cable.
pub(crate) struct Rig<'a> {
    pub(super) guest: Guest,
    lab: &'a Lab,
    cable: Cable,
    binary: PathBuf,
    target: &'a Path,
    /// Each server has a port of its own, so that none meets what an earlier one left behind.
    last_port: u16,
}

/// One word for the guest's shell.
pub(crate) fn quoted(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}

/// Builds the shim's tests, and gives the word for the guest's shell that runs them.
pub(super) fn shim_tests(project: &Project) -> Result<String> {
    Ok(quoted(&project.test_program("host")?.to_string_lossy()))
}

impl<'a> Rig<'a> {
    pub(crate) fn boot(project: &'a Project, lab: &'a Lab) -> Result<Self> {
        let binary = project.program("bareverbs")?;
        let (cable, target) = (Cable::new()?, &*project.target);
        let guest = Guest::boot(lab, &cable.guest_end(), MTU, &target.join("test-command.pcap"))?;
        Ok(Self { guest, lab, cable, binary, target, last_port: 8000 })
    }

    /// The guest's shell command for `bareverbs` with these arguments.
    pub(super) fn bareverbs(&self, arguments: &str) -> String {
        format!("{} {arguments}", quoted(&self.binary.to_string_lossy()))
    }

    pub(crate) fn compare_listings(&mut self) -> Result<()> {
        let ours = self.read(&self.bareverbs("devices --device rxe0"))?;
        let theirs = self.read("ibv_devices")?;
        ensure!(ours == theirs, "`devices` shows\n{ours}and ibv_devices shows\n{theirs}");
        let all = self.read(&self.bareverbs("devices"))?;
        ensure!(all.contains("bareverbs0") && all.contains("rxe0"), "`devices` shows\n{all}");

        let guid = theirs.split_whitespace().last().unwrap_or_default();
        for (option, is_whole) in [("", true), ("--verbose", false)] {
            let ours = self.read(&self.bareverbs(&format!("info --device {guid} {option}")))?;
            let theirs = self.read(&format!("ibv_devinfo {option}"))?;
            let lines = devinfo::compare(&ours, &theirs, is_whole)?;
            ui::note(&format!("{lines} lines are those of ibv_devinfo {option}"));
        }
        self.check_refusals()
    }

    /// Linux gives Soft-RoCE no QP 0, so its node is asked through the local agent.
    pub(crate) fn stat_and_query(&mut self) -> Result<()> {
        let ours = self.read(&self.bareverbs("stat --device rxe0"))?;
        let theirs = self.read("ibstat rxe0")?;
        ensure!(ours == theirs, "`stat` shows\n{ours}and ibstat shows\n{theirs}");
        let guid = self.read("cat /sys/class/infiniband/rxe0/node_guid")?;
        let node = self.read(&self.bareverbs("query node --device rxe0"))?;
        ensure!(node.contains(&guid), "`query node` shows\n{node}and the GUID is {guid}");
        let walk = self.guest.run(&self.bareverbs("discover --device rxe0"))?;
        let is_refused = walk.status == 1 && walk.text.contains("the port has no such class");
        ensure!(is_refused, "`discover` was not refused:\n{}", walk.text);
        Ok(())
    }

    pub(crate) fn test_agents(&mut self, project: &Project) -> Result<()> {
        self.test_shim(project, "soft_roce", 1)
    }

    /// Runs the shim's `count` tests in `module`, which need Soft-RoCE, so plain `cargo test` skips them.
    fn test_shim(&mut self, project: &Project, module: &str, count: u32) -> Result<()> {
        let test = shim_tests(project)?;
        let output = self.read(&format!("{test} --ignored {module}::"))?;
        ensure!(output.contains(&format!("ok. {count} passed")), "{output}");
        Ok(())
    }

    /// Soft-RoCE has all that the self-test asks about, so nothing may be skipped.
    pub(crate) fn selftest(&mut self) -> Result<()> {
        let output = self.guest.run(&self.bareverbs(&format!("selftest -d rxe0 {PATIENCE}")))?;
        output.show();
        output.expect_success()?;
        ensure!(output.text.contains(" passed, 0 skipped, 0 failed"), "a check was skipped");
        Ok(())
    }

    pub(crate) fn lanes(&mut self, project: &Project) -> Result<()> {
        self.test_shim(project, "lanes", 2)?;
        let example = quoted(&project.example("lanes")?.to_string_lossy());
        let output = self.guest.run(&format!("{example} rxe0"))?;
        output.show();
        expect(&output, "4 threads sent and checked")
    }

    fn check_refusals(&mut self) -> Result<()> {
        for (arguments, wanted) in [
            ("info --pcap /run/unused", "--pcap is for bareverbs0"),
            ("events --link udp", "--link is for bareverbs0"),
            ("ping --server", "needs --addr"),
        ] {
            let output = self.guest.run(&self.bareverbs(&format!("{arguments} --device rxe0")))?;
            output.show();
            let is_refused = output.status == 2 && output.text.lines().count() == 1;
            ensure!(is_refused && output.text.contains(wanted), "`{arguments}` was not refused");
        }
        Ok(())
    }

    pub(crate) fn run_in_guest(&mut self) -> Result<()> {
        for size in [23, 65_535] {
            self.rxe_serves(size).with_context(|| format!("as server, {size} bytes"))?;
            self.rxe_pings(size).with_context(|| format!("as client, {size} bytes"))?;
        }
        self.perf_from_host().context("perf")
    }

    pub(crate) fn ping_from_host(&mut self) -> Result<()> {
        // Several packets, the last of which needs padding.
        let size = 4099;
        let captures = ["server", "client"].map(|role| format!("test-host-{role}.pcap"));
        let [served, pinged] = captures.map(|name| self.target.join(name));
        self.host_serves(size, &served).context("as server")?;
        self.host_pings(size, &pinged).context("as client")?;
        [served, pinged].iter().try_for_each(|pcap| capture::check(&self.lab.tshark, pcap, MTU))
    }

    fn rxe_serves(&mut self, size: usize) -> Result<()> {
        ui::heading(&format!("rping pings the command on rxe0 with {size} bytes"));
        let rping = self.rping(Role::Client, Guest::ADDRESS, size);
        let server = format!("ping --server --once --port {}", rping.server.port());
        let server = self.while_rxe_serves(&server, |rig| rig.run_rping(&rping))?;
        expect(&server, &format!("served {PINGS} pings"))
    }

    fn rxe_pings(&mut self, size: usize) -> Result<()> {
        ui::heading(&format!("The command on rxe0 pings rping with {size} bytes"));
        let rping = self.rping(Role::Server, Guest::ADDRESS, size);
        let client = self.bareverbs(&format!("ping {} -d rxe0 {PATIENCE}", client_words(&rping)));
        self.while_rping_serves(&rping, |rig| {
            let output = rig.guest.run(&client)?;
            output.show();
            expect(&output, &came_back(PINGS, size))
        })
    }

    fn perf_from_host(&mut self) -> Result<()> {
        ui::heading("The command on the host measures the command on rxe0");
        let server = self.while_rxe_serves("perf --server --once --spin 0", |rig| {
            let mut client = std::process::Command::new(&rig.binary);
            client.args(["perf", &Guest::ADDRESS.to_string()]).args(rig.host_link());
            client.args(["--count=20", "--size=4099", "--depth=4", "--spin=0"]);
            Program::start(&mut client)?.expect_success("bandwidth")
        })?;
        expect(&server, "served 6 tests")
    }

    fn host_serves(&mut self, size: usize, pcap: &Path) -> Result<()> {
        ui::heading("rping pings the command on the host");
        let rping = self.rping(Role::Client, Firmware::ADDRESS, size);
        let words = format!("--server --once --port {}", rping.server.port());
        let mut server = self.ping_on_host(&words, pcap)?;
        server.wait_for(&format!("listening on {}", rping.server))?;
        self.run_rping(&rping)?;
        server.expect_success(&format!("served {PINGS} pings"))
    }

    fn host_pings(&mut self, size: usize, pcap: &Path) -> Result<()> {
        ui::heading("The command on the host pings rping");
        let rping = self.rping(Role::Server, Guest::ADDRESS, size);
        self.while_rping_serves(&rping, |rig| {
            rig.ping_on_host(&client_words(&rping), pcap)?.expect_success(&came_back(PINGS, size))
        })
    }

    fn ping_on_host(&self, words: &str, pcap: &Path) -> Result<Program> {
        let mut command = Program::ping(&self.binary, words);
        Program::start(command.args(self.host_link()).arg("--pcap").arg(pcap))
    }

    /// The host takes the board's place.
    fn host_link(&self) -> [String; 2] {
        [
            format!("--link={}", self.cable.board_end().link()),
            format!("--addr={}", Firmware::ADDRESS),
        ]
    }

    fn rping(&mut self, role: Role, server: std::net::Ipv4Addr, size: usize) -> Rping {
        self.last_port += 1;
        Rping { role, server: SocketAddrV4::new(server, self.last_port), size, count: PINGS }
    }

    fn run_rping(&mut self, rping: &Rping) -> Result<()> {
        let output = self.guest.run(&rping.command())?;
        output.show();
        rping.check(&output)
    }

    fn while_rping_serves(
        &mut self,
        rping: &Rping,
        client: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<()> {
        let job = self.guest.start(&rping.command())?;
        let verdict = self.guest.wait_until(&rping.is_listening()).and_then(|()| client(self));
        rping.check(&self.guest.conclude(job, verdict)?)
    }

    fn while_rxe_serves(
        &mut self,
        arguments: &str,
        client: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<Output> {
        let arguments = format!("{arguments} -d rxe0 --addr {} {PATIENCE}", Guest::ADDRESS);
        let job = self.guest.start(&self.bareverbs(&arguments))?;
        let verdict = self.guest.wait_for_text(&job, "listening on").and_then(|()| client(self));
        self.guest.conclude(job, verdict)
    }

    fn read(&mut self, command: &str) -> Result<String> {
        let output = self.guest.run(command)?;
        output.expect_success().inspect_err(|_| output.show()).context(command.to_owned())?;
        Ok(output.text)
    }
}

fn client_words(rping: &Rping) -> String {
    let Rping { server, size, count, .. } = rping;
    format!("{} --port {} --size {size} --count {count}", server.ip(), server.port())
}

fn expect(output: &Output, summary: &str) -> Result<()> {
    output.expect_success()?;
    let last = output.text.lines().last().unwrap_or_default();
    ensure!(last.starts_with(summary), "the command did not end with `{summary}`");
    Ok(())
}
