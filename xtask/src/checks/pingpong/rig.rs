//! One guest, against which the firmware is booted for each case.

use std::net::{Ipv6Addr, SocketAddr};
use std::path::PathBuf;

use anyhow::{Context, Result};

use super::network::{Host, Network};
use super::tool::Tool;
use super::traffic;
use crate::checks::capture::Capture;
use crate::image::Image;
use crate::project::Project;
use crate::qemu::{Cable, Firmware, Guest, Mtu};
use crate::setup::Lab;
use crate::ui;

/// Each is played in both roles.
const GAMES: [(Tool, Network); 8] = [
    (Tool::RC, Network::IPV4),
    (Tool::UC, Network::IPV4),
    (Tool::UD, Network::IPV4),
    (Tool::SRQ, Network::IPV4),
    (Tool::RC, Network::IPV6),
    (Tool::UD, Network::IPV6),
    (Tool::RC, Network::TAGGED_IPV4),
    (Tool::RC, Network::TAGGED_IPV6),
];

const GIDS: &str = "/sys/class/infiniband/rxe0/ports/1/gids";

pub(crate) struct Rig<'a> {
    lab: &'a Lab,
    image: &'a Image,
    captures: PathBuf,
    pub(super) guest: Guest,
    cable: Cable,
    /// Each case has a TCP port of its own, so that it meets nothing that an earlier one left behind.
    last_port: u16,
}

impl<'a> Rig<'a> {
    pub(crate) fn boot(project: &Project, lab: &'a Lab, image: &'a Image) -> Result<Self> {
        let captures = project.shell()?.create_dir(project.target.join("test-pingpong"))?;
        let cable = Cable::new()?;
        let guest =
            Guest::boot(lab, &cable.guest_end(), Mtu::Standard, &captures.join("all.pcap"))?;
        let mut rig = Self { lab, image, captures, guest, cable, last_port: 18514 };
        let [ipv6, tagged_ipv4, tagged_ipv6] =
            [Network::IPV6, Network::TAGGED_IPV4, Network::TAGGED_IPV6]
                .map(|network| network.with_prefix(Host::Linux));
        // Soft-RoCE stays on the parent, and has a GID for each of the VLAN's addresses too.
        rig.shell(&format!(
            "ip -batch - <<END
             address add {ipv6} dev eth0 nodad
             link add link eth0 name tagged up type vlan id {}
             address add {tagged_ipv4} dev tagged
             address add {tagged_ipv6} dev tagged nodad\nEND",
            Network::VLAN_ID
        ))?;
        Ok(rig)
    }

    /// Plays every game with the firmware as the server, and then as the client.
    pub(crate) fn play(&mut self) -> Result<()> {
        for (tool, network) in GAMES {
            let gid_index = self.gid_index(network.gid(Host::Linux))?;
            for server in [Host::Board, Host::Linux] {
                let role = if matches!(server, Host::Board) { "server" } else { "client" };
                let case = format!("{}-{network}-{role}", tool.name);
                ui::heading(&format!("ibv_{}_pingpong, {network}, firmware as {role}", tool.name));
                self.recording(&case, |rig| match server {
                    Host::Board => rig.firmware_serves(&tool, network, gid_index),
                    Host::Linux => rig.linux_serves(&tool, network, gid_index),
                })
                .and_then(|capture| traffic::check(&capture, &tool, network))
                .context(case)?;
            }
        }
        Ok(())
    }

    /// The adapter answers these, once each, although smoltcp has two of the addresses too.
    pub(crate) fn ping(&mut self) -> Result<()> {
        let capture = self.recording("pings", |rig| {
            let (network, port) = (Network::IPV6, rig.next_port());
            let mut firmware = rig.boot_firmware(network, &format!("rc 1 1 server {port}"))?;
            firmware.wait_for("ready")?;
            let [ipv4, ipv6] = [network.ipv4(), network].map(|network| network.ip(Host::Board));
            rig.shell(&format!(
                "for board in {ipv4} {ipv6} {}%eth0; do busybox ping -c 1 -W 10 $board; done",
                Firmware::LINK_LOCAL
            ))
        })?;
        capture.check_sound()?;
        capture.expect_exactly(1, "icmp.type == 0")?;
        capture.expect_exactly(2, "icmpv6.type == 129")
    }

    fn firmware_serves(&mut self, tool: &Tool, network: Network, gid_index: u32) -> Result<()> {
        let (Tool { name, size, count, .. }, port) = (tool, self.next_port());
        let mut firmware =
            self.boot_firmware(network, &format!("{name} {size} {count} server {port}"))?;
        firmware.wait_for("ready")?;
        let job =
            self.guest.start(&tool.command(gid_index, port, Some(network.ip(Host::Board))))?;
        let output = self.guest.conclude(job, expect_intact(firmware, tool))?;
        tool.check(&output, network.gid(Host::Board))
    }

    fn linux_serves(&mut self, tool: &Tool, network: Network, gid_index: u32) -> Result<()> {
        let (Tool { name, size, count, .. }, port) = (tool, self.next_port());
        let job = self.guest.start(&tool.command(gid_index, port, None))?;
        // The tools listen on IPv4 only, whatever their GID. State 0A is LISTEN.
        self.guest.wait_until(&format!("busybox grep -q ':{port:04X} .* 0A ' /proc/net/tcp"))?;
        let server = SocketAddr::new(network.ipv4().ip(Host::Linux), port);
        let firmware =
            self.boot_firmware(network, &format!("{name} {size} {count} client {server}"))?;
        let output = self.guest.conclude(job, expect_intact(firmware, tool))?;
        tool.check(&output, network.gid(Host::Board))
    }

    /// Linux fills its GID table a moment after an address is added.
    fn gid_index(&mut self, gid: Ipv6Addr) -> Result<u32> {
        let groups = gid.segments().map(|group| format!("{group:04x}")).join(":");
        let search = format!("cd {GIDS}; until busybox grep -ls {groups} ?; do :; done; true");
        let output = self.guest.run(&search)?;
        output.text.trim().parse().with_context(|| format!("Soft-RoCE has no GID {gid}"))
    }

    /// Runs a case, and gives a capture of its traffic alone.
    pub(super) fn recording(
        &mut self,
        case: &str,
        run: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<Capture<'a>> {
        let pcap = self.captures.join(format!("{case}.pcap"));
        self.guest.monitor.start_recording(&pcap)?;
        let verdict = run(self);
        verdict.and(self.guest.monitor.stop_recording())?;
        Ok(Capture::new(&self.lab.tshark, pcap))
    }

    /// Runs shell commands, all of which must succeed.
    pub(super) fn shell(&mut self, commands: &str) -> Result<()> {
        let output = self.guest.run(&format!("set -e\n{commands}"))?;
        output.show();
        output.expect_success().with_context(|| format!("running `{commands}`"))
    }

    pub(super) fn boot_firmware(&self, network: Network, args: &str) -> Result<Firmware> {
        let args = format!("{} {args}", network.firmware_args());
        Firmware::boot(self.lab, self.image, &self.cable.board_end(), &args)
    }

    pub(super) fn next_port(&mut self) -> u16 {
        self.last_port += 1;
        self.last_port
    }
}

fn expect_intact(mut firmware: Firmware, Tool { size, count, .. }: &Tool) -> Result<()> {
    firmware.wait_for(&format!("{count} messages of {size} bytes arrived intact"))?;
    firmware.expect_success()
}
