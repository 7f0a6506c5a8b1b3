//! A Linux machine with Soft-RoCE or a card, which boots once and then runs shell commands.
//!
//! Its files are the host's under a throw-away overlay, so every program and path of the host
//! works in it. `xtask/guest/agent.sh` is the other half of the protocol.

use std::io::{BufRead, BufReader, Write};
use std::net::{Ipv4Addr, Ipv6Addr};
use std::path::Path;
use std::process::{ChildStdin, Command};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use tempfile::NamedTempFile;

use super::cable::{Mtu, Plug};
use super::card::Card;
use super::emulator::{bare_machine, escape};
use super::monitor::Monitor;
use crate::process::{Inbox, Process};
use crate::setup::Lab;
use crate::ui;

const RAM_MIB: u32 = 1024;
const BOOT_LIMIT: Duration = Duration::from_secs(120);

/// The guest enforces this itself, so that a command that hangs still yields its output.
const COMMAND_LIMIT: Duration = Duration::from_secs(30);
const TIMED_OUT: u8 = 124;

/// For a guest that has stopped answering.
const REPLY_LIMIT: Duration = Duration::from_secs(60);

/// QEMU's `rep movsb` is slow, so a guest copies much faster if it is not told that this is fast.
const QUICK_CPU: [&str; 2] = ["-cpu", "max,-erms,-fsrm"];

/// Mitigations and the crypto self-tests only make an emulated boot slower.
const KERNEL_ARGS: &str = "console=ttyS0 quiet panic=-1 mitigations=off cryptomgr.notests";

pub(crate) struct Guest {
    qemu: Process,
    pub(crate) monitor: Monitor,
    requests: ChildStdin,
    replies: Inbox<Output>,
    console: NamedTempFile,
    jobs_started: usize,
}

/// A command that runs in the background.
#[must_use]
pub(crate) struct Job(usize);

/// What a command left behind.
pub(crate) struct Output {
    pub(crate) status: u8,
    /// Standard output and standard error, interleaved.
    pub(crate) text: String,
}

impl Guest {
    pub(crate) const ADDRESS: Ipv4Addr = Ipv4Addr::new(192, 0, 2, 1);
    /// The one that follows from its MAC address.
    pub(crate) const LINK_LOCAL: Ipv6Addr = Ipv6Addr::new(0xfe80, 0, 0, 0, 0, 0xff, 0xfe00, 1);

    /// Boots, and brings up `rxe0` on `eth0`. All traffic on the cable is recorded in `pcap`.
    pub(crate) fn boot(lab: &Lab, plug: &Plug, mtu: Mtu, pcap: &Path) -> Result<Self> {
        Self::boot_on(lab, plug, mtu, pcap, &QUICK_CPU)
    }

    /// The same on the processors that `cpu` gives QEMU.
    pub(crate) fn boot_on(
        lab: &Lab,
        plug: &Plug,
        mtu: Mtu,
        pcap: &Path,
        cpu: &[&str],
    ) -> Result<Self> {
        let _busy = ui::busy("Booting Linux with Soft-RoCE");
        let recorder = format!("filter-dump,id=recorder,netdev=cable,file={}", escape(pcap));

        let mut command = bare_machine(&lab.qemu_x86_64);
        command
            .args(cpu)
            .args(["-m", &RAM_MIB.to_string()])
            .args(["-netdev", &plug.netdev(), "-object", &recorder])
            .args(["-device", "virtio-net-pci,netdev=cable,mac=02:00:00:00:00:01,romfile="]);
        let mut guest = Self::launch(lab, command, "")?;
        guest.start_soft_roce(mtu)?;
        Ok(guest)
    }

    /// Boots with `card` as its only network device, and no driver for that. `qemu_args` come before
    /// any device, as an IOMMU must.
    pub(crate) fn boot_with_card(
        lab: &Lab,
        card: &Card,
        qemu_args: &[&str],
        kernel_args: &str,
    ) -> Result<Self> {
        let _busy = ui::busy("Booting Linux with the ConnectX model");
        let mut command = bare_machine(&lab.qemu_x86_64);
        card.attach(command.args(QUICK_CPU).args(qemu_args), RAM_MIB);
        Self::launch(lab, command, kernel_args)
    }

    fn launch(lab: &Lab, mut command: Command, kernel_args: &str) -> Result<Self> {
        let console = NamedTempFile::with_prefix("bareverbs-console-")?;
        let host_files = "local,path=/,mount_tag=host,security_model=none,readonly=on";
        command
            .args(["-machine", "q35"])
            .args(["-chardev", &format!("file,id=console,path={}", escape(console.path()))])
            .args(["-serial", "chardev:console"])
            .args(["-chardev", "stdio,id=agent,signal=off"])
            .args(["-device", "virtio-serial-pci", "-device", "virtserialport,chardev=agent"])
            .args(["-virtfs", &format!("{host_files},multidevs=remap")])
            .args(["-append", &format!("{KERNEL_ARGS} {kernel_args}")])
            .arg("-kernel")
            .arg(&lab.linux.kernel)
            .arg("-initrd")
            .arg(&lab.linux.initrd);
        let monitor = Monitor::attach(&mut command)?;
        let (qemu, requests, output) = Process::spawn_piped(&mut command)?;
        let replies = Inbox::fed_by(|deliver| read_replies(BufReader::new(output), deliver));

        let mut guest = Self { qemu, monitor, requests, replies, console, jobs_started: 0 };
        guest.reply(BOOT_LIMIT).context("Linux did not boot")?;
        Ok(guest)
    }

    fn start_soft_roce(&mut self, mtu: Mtu) -> Result<()> {
        let (address, mtu) = (Self::ADDRESS, mtu.bytes());
        let output = self.run(&format!(
            "set -e
             ip link set lo up
             ip link set eth0 mtu {mtu} up
             ip address add {address}/24 dev eth0
             rdma link add rxe0 type rxe netdev eth0"
        ))?;
        output.show();
        output.expect_success().context("cannot start Soft-RoCE")?;
        self.wait_until("grep -q ACTIVE /sys/class/infiniband/rxe0/ports/1/state")
    }

    /// Runs a shell command to its end.
    pub(crate) fn run(&mut self, command: &str) -> Result<Output> {
        let job = self.start(command)?;
        self.wait(job)
    }

    /// Runs a shell command that may take as long as `limit`.
    pub(crate) fn run_within(&mut self, command: &str, limit: Duration) -> Result<Output> {
        let job = self.start_within(command, limit)?;
        self.request_within(&format!("wait_job {}", job.0), limit + REPLY_LIMIT)
    }

    /// Repeats a shell command until it succeeds.
    pub(crate) fn wait_until(&mut self, condition: &str) -> Result<()> {
        let output = self.run(&format!("until {condition}; do busybox sleep 0.05; done"))?;
        output.show();
        output.expect_success().with_context(|| format!("waiting for `{condition}`"))
    }

    pub(crate) fn wait_for_tcp_listener(&mut self, port: u16) -> Result<()> {
        self.wait_until(&format!("busybox netstat -ltn | busybox grep -q :{port}"))
    }

    /// Starts a shell command in the background.
    pub(crate) fn start(&mut self, command: &str) -> Result<Job> {
        self.start_within(command, COMMAND_LIMIT)
    }

    pub(crate) fn start_within(&mut self, command: &str, limit: Duration) -> Result<Job> {
        let job = Job(self.jobs_started);
        self.jobs_started += 1;
        let quoted = command.replace('\'', r"'\''");
        let request = format!("start_job {} {} '{quoted}'", job.0, limit.as_secs());
        self.request(&request)?.expect_success()?;
        Ok(job)
    }

    /// Waits until a job has printed `text`, which has no quote in it.
    pub(crate) fn wait_for_text(&mut self, job: &Job, text: &str) -> Result<()> {
        self.wait_until(&format!("busybox grep -qF '{text}' /run/job.{}", job.0))
    }

    /// Waits for a job to end.
    pub(crate) fn wait(&mut self, job: Job) -> Result<Output> {
        self.request(&format!("wait_job {}", job.0))
    }

    /// Ends a job now.
    pub(crate) fn stop(&mut self, job: Job) -> Result<Output> {
        self.request(&format!("stop_job {}", job.0))
    }

    /// Ends a job whose peer came to `verdict`, and shows its output. Its side of a failure is
    /// worth seeing, but not worth waiting for.
    pub(crate) fn conclude(&mut self, job: Job, verdict: Result<()>) -> Result<Output> {
        let output = if verdict.is_ok() { self.wait(job) } else { self.stop(job) }?;
        output.show();
        verdict.map(|()| output)
    }

    pub(crate) fn power_off(mut self) -> Result<()> {
        self.requests.write_all(b"busybox poweroff -f\0")?;
        let status = self.qemu.wait(REPLY_LIMIT)?.context("Linux did not power off")?;
        ensure!(status.success(), "Linux's QEMU ended with {status}");
        Ok(())
    }

    fn request(&mut self, request: &str) -> Result<Output> {
        self.request_within(request, REPLY_LIMIT)
    }

    fn request_within(&mut self, request: &str, limit: Duration) -> Result<Output> {
        write!(self.requests, "{request}\0")
            .inspect_err(|_| self.show_console())
            .context("Linux has stopped")?;
        self.reply(limit).with_context(|| format!("Linux did not answer `{request}`"))
    }

    fn reply(&mut self, limit: Duration) -> Result<Output> {
        let reply = self.replies.next(Instant::now() + limit);
        reply.and_then(|reply| reply.context("QEMU exited")).inspect_err(|_| self.show_console())
    }

    fn show_console(&self) {
        let console = std::fs::read(self.console.path()).unwrap_or_default();
        ui::log("console", &String::from_utf8_lossy(&console));
    }
}

impl Output {
    pub(crate) fn show(&self) {
        ui::log_briefly("linux", &self.text);
    }

    pub(crate) fn expect_success(&self) -> Result<()> {
        ensure!(self.status != TIMED_OUT, "timed out after {COMMAND_LIMIT:?}");
        ensure!(self.status == 0, "exit status {}", self.status);
        Ok(())
    }
}

fn read_replies(mut stream: impl BufRead, deliver: &dyn Fn(Output)) -> Result<()> {
    while let Some(header) = stream.by_ref().lines().next().transpose()? {
        let (status, len) = header.split_once(' ').context("the agent sent a bad header")?;
        let mut text = vec![0; len.parse()?];
        stream.read_exact(&mut text)?;
        deliver(Output { status: status.parse()?, text: String::from_utf8_lossy(&text).into() });
    }
    Ok(())
}
