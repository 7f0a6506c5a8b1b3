//! The software adapter's connection manager and agents against Linux's.

use std::net::{IpAddr, Ipv4Addr};
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use xshell::cmd;

use super::capture::Capture;
use super::command::quoted;
use super::program::Program;
use crate::project::Project;
use crate::qemu::{Cable, Firmware, Guest, Mtu, Output};
use crate::setup::Lab;
use crate::ui;

const MTU: Mtu = Mtu::Standard;
const CONNECTIONS: usize = 4;
const GROUP: Ipv4Addr = Ipv4Addr::new(239, 1, 2, 3);

/// One segment, just two, exactly ten, and several windows of either side.
const SIZES: [usize; 4] = [100, 217, 2160, 40_001];

/// A guest, with `tests/src/bin/peer` in the board's place.
pub(crate) struct Rig<'a> {
    lab: &'a Lab,
    guest: Guest,
    cable: Cable,
    peer: PathBuf,
    rmpp: PathBuf,
    pcap: PathBuf,
}

impl<'a> Rig<'a> {
    pub(crate) fn boot(project: &Project, lab: &'a Lab) -> Result<Self> {
        let sh = project.shell()?;
        let [rmpp, pcap] = ["rmpp", "test-management.pcap"].map(|name| project.target.join(name));
        let peer = project.program("peer")?;
        cmd!(sh, "cc -Wall -Wextra -Werror -o {rmpp} xtask/guest/rmpp.c -libumad").run()?;
        let cable = Cable::new()?;
        let guest = Guest::boot(lab, &cable.guest_end(), MTU, &pcap)?;
        Ok(Self { lab, guest, cable, peer, rmpp, pcap })
    }

    pub(crate) fn ucmatose(&mut self) -> Result<()> {
        let (ours, theirs) = (Firmware::ADDRESS, Guest::ADDRESS);
        let done = format!("done with {CONNECTIONS} connections");

        ui::heading("ucmatose connects to the software adapter");
        let mut server = self.peer(&format!("ucmatose-server 7471 {CONNECTIONS}"))?;
        server.wait_for("listening")?;
        self.expect_refusal(&format!("ucmatose -s {ours} -p 7000"))?;
        check_transfers(&self.run(&format!("ucmatose -s {ours} -c {CONNECTIONS}"))?)?;
        server.expect_success(&done)?;

        ui::heading("The software adapter connects to ucmatose");
        let server = format!("ucmatose -b {theirs} -p 7472 -c {CONNECTIONS}");
        let client = format!("ucmatose-client {theirs}:7472 {CONNECTIONS}");
        check_transfers(&self.serve(&server, &is_listening(7472), &client, &done)?)
    }

    /// Linux would report a silent peer as unreachable, not as a rejection with reason 8.
    fn expect_refusal(&mut self, command: &str) -> Result<()> {
        let output = self.run(command)?;
        let is_refused = output.text.contains("RDMA_CM_EVENT_REJECTED, error: 8");
        ensure!(is_refused && output.status != 0, "a port with no listener did not refuse");
        Ok(())
    }

    pub(crate) fn udaddy(&mut self) -> Result<()> {
        let (ours, theirs) = (Firmware::ADDRESS, Guest::ADDRESS);
        ui::heading("udaddy looks the software adapter up");
        let mut server = self.peer("udaddy-server 7174")?;
        server.wait_for("listening")?;
        check_transfers(&self.run(&format!("udaddy -s {ours}"))?)?;
        server.expect_success("done")?;

        ui::heading("The software adapter looks udaddy up");
        let server = format!("udaddy -b {theirs}");
        let client = format!("udaddy-client {theirs}:7174");
        check_transfers(&self.serve(&server, &is_listening(7174), &client, "done")?)
    }

    pub(crate) fn mckey(&mut self) -> Result<()> {
        let mckey = format!("stdbuf -oL mckey -m {GROUP} -b {}", Guest::ADDRESS);
        ui::heading("mckey sends to the software adapter");
        let mut receiver = self.peer(&format!("mckey-receiver {GROUP}"))?;
        receiver.wait_for("joined")?;
        // It destroys its QP as soon as it has posted, so Soft-RoCE's worker must run before it does.
        check_transfers(&self.run(&format!("chrt --idle 0 {mckey} -s"))?)?;
        receiver.expect_success("done")?;

        ui::heading("The software adapter sends to mckey");
        let job = self.guest.start(&mckey)?;
        let verdict = self
            .guest
            .wait_for_text(&job, "joined dgid")
            .and_then(|()| self.peer(&format!("mckey-sender {GROUP}"))?.expect_success("done"));
        check_transfers(&self.guest.conclude(job, verdict)?)
    }

    pub(crate) fn rmpp(&mut self) -> Result<()> {
        let rmpp = quoted(&self.rmpp.to_string_lossy());
        let address = Firmware::LINK_LOCAL.into();
        let sizes = SIZES.map(|size| size.to_string()).join(" ");
        let check = |output: &Output, verb: &str| {
            output.expect_success()?;
            let mut lines = SIZES.iter().map(|size| format!("{verb} {size} bytes"));
            ensure!(lines.all(|line| output.text.contains(&line)), "a message is missing");
            Ok(())
        };
        self.guest.wait_until("ip -6 address show dev eth0 -tentative | busybox grep -q fe80")?;

        ui::heading("libibumad asks the software adapter");
        let mut server = self.peer_at(address, &format!("rmpp-server {}", SIZES.len()))?;
        server.wait_for("listening")?;
        check(&self.run(&format!("{rmpp} ask {address} {sizes}"))?, "asked")?;
        server.expect_success("done")?;

        ui::heading("The software adapter asks libibumad");
        let job = self.guest.start(&format!("{rmpp} serve {}", SIZES.len()))?;
        let verdict = self.guest.wait_for_text(&job, "listening").and_then(|()| {
            self.peer_at(address, &format!("rmpp-client {} {sizes}", Guest::LINK_LOCAL))?
                .expect_success("done")
        });
        check(&self.guest.conclude(job, verdict)?, "answered")
    }

    /// The capture is complete only once the guest's QEMU has stopped.
    pub(crate) fn check_capture(self) -> Result<()> {
        self.guest.power_off()?;
        Capture::new(&self.lab.tshark, self.pcap).check_sound()
    }

    fn peer(&self, words: &str) -> Result<Program> {
        self.peer_at(Firmware::ADDRESS.into(), words)
    }

    fn peer_at(&self, address: IpAddr, words: &str) -> Result<Program> {
        let mut command = Command::new(&self.peer);
        command.arg(format!("--link={}", self.cable.board_end().link()));
        command.arg(format!("--addr={address}"));
        Program::start(command.args(words.split_whitespace()))
    }

    fn run(&mut self, command: &str) -> Result<Output> {
        self.guest.run(command).inspect(Output::show)
    }

    fn serve(&mut self, server: &str, is_ready: &str, client: &str, done: &str) -> Result<Output> {
        let job = self.guest.start(server)?;
        let verdict =
            self.guest.wait_until(is_ready).and_then(|()| self.peer(client)?.expect_success(done));
        self.guest.conclude(job, verdict)
    }
}

pub(super) fn is_listening(port: u16) -> String {
    format!("rdma resource show cm_id | busybox grep -q 'LISTEN.*:{port} '")
}

/// The tools go on after some errors, and then exit with 0.
pub(super) fn check_transfers(output: &Output) -> Result<()> {
    output.expect_success()?;
    for wanted in ["data transfers complete", "return status 0"] {
        output.text.find(wanted).with_context(|| format!("the tool never said `{wanted}`"))?;
    }
    ensure!(!["fail", "error"].iter().any(|bad| output.text.contains(bad)), "the tool complained");
    Ok(())
}
