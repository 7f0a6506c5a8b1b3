//! `bareverbs perf` between two processes on a veth pair, through AF_XDP and through AF_PACKET.

use std::io::{BufRead, BufReader, Read};
use std::path::PathBuf;
use std::process::{ChildStdin, Command};
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use super::{Bench, Row};
use crate::dist::Dist;
use crate::process::Process;
use crate::ui;

const SERVER: &str = "192.0.2.1";
const CLIENT: &str = "192.0.2.2";
/// Each side has a core to itself, and never sleeps.
const SPIN: &str = "--spin=1000000";

/// The work, its options, the column of its result, what to multiply that by, and the unit.
const TESTS: [(&str, &str, usize, f64, &str); 3] = [
    ("veth, AF_XDP: 64 B send, round trip", "--op send --measure latency", 4, 1.0, "µs"),
    ("veth, AF_XDP: 64 B writes", "--op write --measure bandwidth --size 64", 5, 1e-6, "M/s"),
    ("veth, AF_XDP: 64 KiB writes", "--op write --measure bandwidth", 4, 1.0, "Gb/s"),
];

pub(super) fn rows(bench: &Bench<'_>) -> Result<Vec<Row>> {
    if !rustix::process::geteuid().is_root() {
        ui::note("Skipped: only root can load an XDP program.");
        return Ok(Vec::new());
    }
    let cable = Cable::lay(Dist::release(bench.project)?.command())?;
    let rows = TESTS.iter().map(|&(work, options, column, scale, unit)| {
        let measure = |link| Ok(cable.measure(link, options, column).context(link)? * scale);
        let [xdp, packet] = bench.medians([&|| measure("xdp"), &|| measure("packet")])?;
        Ok(Row::new(work, xdp, unit).beside("AF_PACKET", packet))
    });
    rows.collect()
}

/// A network namespace with the interfaces `left` and `right`. It lasts as long as its holder.
struct Cable {
    _holder: (Process, ChildStdin),
    pid: String,
    command: PathBuf,
}

impl Cable {
    fn lay(command: PathBuf) -> Result<Self> {
        // That is enough for RDMA's largest MTU. The carrier can take a second to be reported.
        const SCRIPT: &str = "set -e
            ip link add name left mtu 4200 up type veth peer name right mtu 4200
            ip link set right up
            for try in $(seq 100); do
                [ $(ip link show type veth | grep -c 'state UP') = 2 ] && echo $$ && exec cat
                sleep 0.1
            done";
        let mut holder = Command::new("unshare");
        let (holder, input, output) =
            Process::spawn_piped(holder.args(["--net", "sh", "-c", SCRIPT]))?;
        let pid = first_line(&mut BufReader::new(output)).context("cannot make a veth pair")?;
        Ok(Self { _holder: (holder, input), pid, command })
    }

    fn perf(&self, core: &str, link: &str, address: &str) -> Command {
        let mut command = Command::new("nsenter");
        command.args(["--target", &self.pid, "--net", "taskset", "--cpu-list", core]);
        command.arg(&self.command).args(["perf", SPIN, "--link", link, "--addr", address]);
        command
    }

    /// Runs one test, which prints a figure only if the data was right.
    fn measure(&self, link: &str, options: &str, column: usize) -> Result<f64> {
        let mut server = self.perf("0", &format!("{link}:left"), SERVER);
        let (mut server, _, output) = Process::spawn_piped(server.args(["--server", "--once"]))?;
        let mut output = BufReader::new(output);
        first_line(&mut output).context("the server did not start")?;

        let mut client = self.perf("1", &format!("{link}:right"), CLIENT);
        let client = client.arg(SERVER).args(options.split(' ')).output()?;
        ensure!(client.status.success(), "{}", String::from_utf8_lossy(&client.stderr).trim_end());
        let ended = server.wait(Duration::from_secs(10))?;
        ensure!(ended.is_some_and(|status| status.success()), "the server failed");

        let table = String::from_utf8(client.stdout)?;
        let figure = table.lines().last().and_then(|row| row.split_whitespace().nth(column));
        figure.and_then(|it| it.parse().ok()).with_context(|| format!("it printed {table:?}"))
    }
}

fn first_line(output: &mut BufReader<impl Read>) -> Result<String> {
    Ok(output.lines().next().context("it printed nothing")??)
}
