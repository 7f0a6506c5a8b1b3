//! Each program as a server and a client, in two processes on this machine.

use std::net::{Ipv4Addr, SocketAddrV4};

use anyhow::{Result, ensure};

use super::perftest::Perftest;
use super::{User, free_tcp_port, udp_ends};
use crate::checks::management::check_transfers;
use crate::checks::pingpong::Tool;
use crate::checks::rping::{Role, Rping};
use crate::qemu::Output;
use crate::ui;

const SERVER: Ipv4Addr = Ipv4Addr::LOCALHOST;
const GID_INDEX: u32 = 1;

struct Pair<'a> {
    user: &'a User,
    /// The options of `bareverbs run` for the server, and for the client.
    options: [String; 2],
    client: Ipv4Addr,
}

pub(crate) fn on_shared_memory(user: &User) -> Result<()> {
    let pair = Pair { user, options: [user.fabric(), user.fabric()], client: SERVER };
    pair.run_all()?;
    let mckey = format!("mckey -m 239.1.2.3 -b {SERVER}");
    pair.play(0, [mckey.clone(), mckey + " -s"], |output, _| check_transfers(output))
}

pub(crate) fn on_udp(user: &User) -> Result<()> {
    let (options, _port) = udp_ends()?;
    Pair { user, options, client: Ipv4Addr::new(127, 0, 0, 2) }.run_all()
}

/// Has `rping -V` check data between two ends with these options.
pub(crate) fn ping(user: &User, options: &[String; 2]) -> Result<()> {
    Pair { user, options: options.clone(), client: SERVER }.rping()
}

impl Pair<'_> {
    fn run_all(&self) -> Result<()> {
        self.listings()?;
        self.pingpong()?;
        self.connection_manager()?;
        Perftest::all(false).chain(Perftest::all(true)).try_for_each(|tool| {
            let port = free_tcp_port()?;
            let lines = [None, Some(SERVER)].map(|server| tool.command(port, server));
            self.play(port, lines, |output, is_client| tool.check(output, is_client))
        })
    }

    fn listings(&self) -> Result<()> {
        let devinfo =
            ["PORT_ACTIVE", "active_mtu: 4096", "GID[ 0]: fe80:", "GID[ 1]: ::ffff:127.0.0.1"];
        let ibstat = ["State: Active", "Link layer: Ethernet"];
        [("ibv_devices", &[][..]), ("ibv_devinfo -v", &devinfo), ("ibstat", &ibstat)]
            .into_iter()
            .try_for_each(|(line, wanted)| {
                ui::note(line);
                let running = self.user.start(&self.options[0], line)?;
                running.finish(|output| expect(output, &[&["bareverbs0"], wanted].concat()))
            })
    }

    fn pingpong(&self) -> Result<()> {
        let all = [Tool::RC, Tool::UC, Tool::UD, Tool::SRQ].map(|tool| (tool, ""));
        all.into_iter().chain([(Tool::RC, "-e"), (Tool::RC, "-N")]).try_for_each(|(tool, flags)| {
            let port = free_tcp_port()?;
            let lines = [None, Some(SERVER.into())].map(|to| tool.line(flags, GID_INDEX, port, to));
            self.play(port, lines, |output, is_client| {
                tool.check(output, if is_client { SERVER } else { self.client }.to_ipv6_mapped())
            })
        })
    }

    fn rping(&self) -> Result<()> {
        let server = SocketAddrV4::new(SERVER, 7174);
        let rping =
            [Role::Server, Role::Client].map(|role| Rping { role, server, size: 65_535, count: 5 });
        let lines = rping.each_ref().map(Rping::command);
        self.play(0, lines, |output, is_client| rping[usize::from(is_client)].check(output))
    }

    fn connection_manager(&self) -> Result<()> {
        self.rping()?;
        for tool in ["ucmatose -c 4", "udaddy"] {
            let lines = [tool.to_owned(), format!("{tool} -s {SERVER}")];
            self.play(0, lines, |output, _| check_transfers(output))?;
        }
        let lines = ["rdma_server".to_owned(), format!("rdma_client -s {SERVER}")];
        self.play(0, lines, |output, _| expect(output, &[": end 0"]))
    }

    /// `check` is also told whether it has the client's output. `tcp_port` is 0 if there is none.
    fn play(
        &self,
        tcp_port: u16,
        [serving, calling]: [String; 2],
        check: impl Fn(&Output, bool) -> Result<()>,
    ) -> Result<()> {
        ui::note(&calling);
        let mut server = self.user.start(&self.options[0], &serving)?;
        server.wait_until_ready(tcp_port)?;
        let client = self.user.start(&self.options[1], &calling)?.finish(|it| check(it, true));
        server.conclude(client, |it| check(it, false))
    }
}

fn expect(output: &Output, wanted: &[&str]) -> Result<()> {
    output.expect_success()?;
    let text = Vec::from_iter(output.text.split_whitespace()).join(" ");
    let missing = Vec::from_iter(wanted.iter().filter(|part| !text.contains(**part)));
    ensure!(missing.is_empty(), "the output lacks {missing:?}");
    Ok(())
}
