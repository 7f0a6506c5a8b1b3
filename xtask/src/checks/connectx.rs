//! Linux's own ConnectX driver judges the model: unmodified, it must run on it without a complaint
//! from either side, against a second guest with Soft-RoCE.

use std::net::{Ipv4Addr, SocketAddrV4};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use super::pingpong::Tool;
use super::rping::{Role, Rping};
use super::{capture, cargo};
use crate::project::Project;
use crate::qemu::{Cable, Card, Firmware, Guest, Mtu};
use crate::setup::Lab;
use crate::ui;

const LOAD_LIMIT: Duration = Duration::from_secs(120);
const FIRST_PORT: u16 = 7174;
/// The IPv4 address's, after the link-local one's.
pub(crate) const GID_INDEX: u32 = 1;

struct End {
    guest: Guest,
    address: Ipv4Addr,
}

/// Where a run leaves the commands that Linux gave, one on each line.
pub(crate) fn command_log(project: &Project) -> PathBuf {
    project.target.join("connectx-linux-commands.txt")
}

pub(crate) fn run(project: &Project, lab: &Lab) -> Result<()> {
    project.build_all()?;
    let (cable, pcap) = (Cable::new()?, project.target.join("test-connectx-linux.pcap"));
    let card = Card::start(
        &Card::build(project)?,
        &cable.board_end(),
        Mtu::Standard,
        Some(&command_log(project)),
    )?;
    let mut mlx5 =
        End { guest: Guest::boot_with_card(lab, &card, &[], "")?, address: Firmware::ADDRESS };
    mlx5.guest.run("dmesg --clear")?.expect_success()?;
    let loaded = load(lab, &mut mlx5.guest, mlx5.address);
    check_kernel_log(&mut mlx5.guest).and(loaded)?;

    let mut rxe = End {
        guest: Guest::boot(lab, &cable.guest_end(), Mtu::Standard, &pcap)?,
        address: Guest::ADDRESS,
    };
    let played = play(&mut mlx5, &mut rxe, FIRST_PORT)
        .and_then(|()| play(&mut rxe, &mut mlx5, FIRST_PORT + 10));
    let unloaded = played.and_then(|()| shell(&mut mlx5.guest, "busybox rmmod mlx5_ib mlx5_core"));
    check_kernel_log(&mut mlx5.guest).and(unloaded)?;

    mlx5.guest.power_off()?;
    rxe.guest.power_off()?;
    let summary = card.finish()?;
    ensure!(summary.contains("is_enabled: false"), "Linux left the card enabled");
    ensure!(!summary.contains("page_requests: 0,"), "the card never asked for pages");
    capture::check(&lab.tshark, &pcap, Mtu::Standard)?;

    ui::heading("Comparing our driver's commands with Linux's");
    cargo::mlx5_commands(project, &command_log(project))
}

fn shell(guest: &mut Guest, command: &str) -> Result<()> {
    let output = guest.run_within(command, LOAD_LIMIT)?;
    output.show();
    output.expect_success().with_context(|| format!("running `{command}`"))
}

pub(crate) fn load(lab: &Lab, guest: &mut Guest, address: Ipv4Addr) -> Result<()> {
    ui::heading("Loading mlx5_core and mlx5_ib on the model");
    shell(guest, &lab.linux.load_command("mlx5"))?;
    shell(guest, &format!("ip link set eth0 up && ip address add {address}/24 dev eth0"))?;
    let port = "/sys/class/infiniband/mlx5_0/ports/1";
    guest.wait_until(&format!(
        "grep -q ACTIVE {port}/state && grep -q :ffff: {port}/gids/{GID_INDEX}"
    ))
}

fn check_kernel_log(guest: &mut Guest) -> Result<()> {
    let complaints = guest.run("dmesg --level=emerg,alert,crit,err,warn")?;
    complaints.show();
    complaints.expect_success()?;
    ensure!(complaints.text.is_empty(), "the kernel has warned");
    Ok(())
}

fn play(server: &mut End, client: &mut End, first_port: u16) -> Result<()> {
    for (tool, port) in [Tool::RC, Tool::UC, Tool::UD, Tool::SRQ].into_iter().zip(first_port..) {
        ui::heading(&format!("ibv_{}_pingpong, with the server at {}", tool.name, server.address));
        let job = server.guest.start(&tool.command(GID_INDEX, port, None))?;
        server.guest.wait_for_tcp_listener(port)?;
        let output =
            client.guest.run(&tool.command(GID_INDEX, port, Some(server.address.into())))?;
        output.show();
        let output =
            server.guest.conclude(job, tool.check(&output, server.address.to_ipv6_mapped()))?;
        tool.check(&output, client.address.to_ipv6_mapped())?;
    }

    ui::heading(&format!("rping, with the server at {}", server.address));
    let rping = |role| Rping {
        role,
        server: SocketAddrV4::new(server.address, first_port),
        size: 4099,
        count: 3,
    };
    let (serving, calling) = (rping(Role::Server), rping(Role::Client));
    let job = server.guest.start(&serving.command())?;
    server.guest.wait_until(&serving.is_listening())?;
    let output = client.guest.run(&calling.command())?;
    output.show();
    serving.check(&server.guest.conclude(job, calling.check(&output))?)
}
