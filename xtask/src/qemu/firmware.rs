//! Runs a firmware image on its board, and shows its log as it comes.

use std::fs;
use std::io::Read;
use std::net::{Ipv4Addr, Ipv6Addr};
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use defmt_decoder::{DecodeError, Frame, Table};

use super::cable::Plug;
use super::card::Card;
use super::emulator::{bare_machine, escape};
use super::monitor::Monitor;
use crate::image::Image;
use crate::process::{Inbox, Process};
use crate::setup::{Arch, Lab};
use crate::ui;

/// For each wait. A healthy image needs a small part of it, even on a busy machine.
const TIME_LIMIT: Duration = Duration::from_secs(30);

/// What the machines have by default, and the linker scripts expect.
const RAM_MIB: u32 = 128;

pub(crate) struct Firmware {
    qemu: Process,
    card: Option<Card>,
    pub(crate) monitor: Monitor,
    log: Inbox<String>,
}

impl Firmware {
    /// The address that the rping image gives itself.
    pub(crate) const ADDRESS: Ipv4Addr = Ipv4Addr::new(192, 0, 2, 2);
    /// The one that follows from the board's MAC address.
    pub(crate) const LINK_LOCAL: Ipv6Addr = Ipv6Addr::new(0xfe80, 0, 0, 0, 0, 0xff, 0xfe00, 2);

    /// Boots with the board's NIC.
    pub(crate) fn boot(lab: &Lab, image: &Image, plug: &Plug, args: &str) -> Result<Self> {
        let mut command = machine(lab, image.arch);
        command.args(["-netdev", &plug.netdev()]).args(match image.arch {
            Arch::CortexM7 => ["-net", "nic,netdev=cable,macaddr=02:00:00:00:00:02"],
            _ => ["-device", "virtio-net-device,netdev=cable,mac=02:00:00:00:00:02"],
        });
        Self::launch(command, image, None, args)
    }

    /// Boots with `card` on PCI, and no other network device.
    pub(crate) fn boot_with_card(lab: &Lab, image: &Image, card: Card, args: &str) -> Result<Self> {
        let mut command = machine(lab, image.arch);
        card.attach(&mut command, RAM_MIB);
        Self::launch(command, image, Some(card), args)
    }

    fn launch(mut command: Command, image: &Image, card: Option<Card>, args: &str) -> Result<Self> {
        let table = Table::parse(&fs::read(&image.elf)?)?.context("the image has no defmt data")?;
        let mut semihosting = format!("enable=on,target=native,arg={}", image.name);
        semihosting.extend(args.split_whitespace().map(|arg| format!(",arg={}", escape(arg))));
        command.args(["-semihosting-config", &semihosting]).arg("-kernel").arg(&image.elf);
        let monitor = Monitor::attach(&mut command)?;
        let (qemu, _, output) = Process::spawn_piped(&mut command)?;
        let reports = image.reports.clone();
        let log = Inbox::fed_by(move |deliver| {
            decode(&table, output, &|message| {
                reports.read(&message);
                deliver(message);
            })
        });
        Ok(Self { qemu, card, monitor, log })
    }

    /// Reads the log up to and including a message that is exactly `wanted`.
    pub(crate) fn wait_for(&mut self, wanted: &str) -> Result<()> {
        let deadline = Instant::now() + TIME_LIMIT;
        let waiting = || format!("waiting for the firmware to log `{wanted}`");
        while let Some(message) = self.log.next(deadline).with_context(waiting)? {
            if message == wanted {
                return Ok(());
            }
        }
        bail!("the firmware exited with status {} and never logged `{wanted}`", self.exit_status()?)
    }

    /// Waits for the firmware to exit, which it must do with status 0. It must have shut its card down, and
    /// broken none of the model's rules.
    pub(crate) fn expect_success(mut self) -> Result<()> {
        let status = self.exit_status()?;
        ensure!(status == 0, "the firmware exited with status {status}");
        let Some(summary) = self.card.map(Card::finish).transpose()? else { return Ok(()) };
        let clean = ["is_enabled: false,", " objects_at_teardown: 0,", " pages: 0,"];
        ensure!(
            clean.iter().all(|part| summary.contains(part)),
            "the card was left with {summary}"
        );
        Ok(())
    }

    fn exit_status(&mut self) -> Result<i32> {
        let deadline = Instant::now() + TIME_LIMIT;
        while self.log.next(deadline).context("waiting for the firmware to exit")?.is_some() {}
        let status = self.qemu.wait(TIME_LIMIT)?.context("the firmware's QEMU did not exit")?;
        status.code().with_context(|| format!("the firmware's QEMU ended with {status}"))
    }
}

fn machine(lab: &Lab, arch: Arch) -> Command {
    let (qemu, args) = match arch {
        Arch::Riscv32 => (&lab.qemu_riscv32, ["-machine", "virt", "-bios", "none"]),
        Arch::Aarch64 => {
            (&lab.qemu_aarch64, ["-machine", "virt,gic-version=2", "-cpu", "cortex-a72"])
        }
        // That QEMU has the 32-bit machines too.
        Arch::CortexM7 => (&lab.qemu_aarch64, ["-machine", "mps2-an500", "-cpu", "cortex-m7"]),
    };
    let mut command = bare_machine(qemu);
    command.args(args);
    if arch != Arch::CortexM7 {
        command.args(["-global", "virtio-mmio.force-legacy=false", "-device", "virtio-rng-device"]);
    }
    command
}

fn decode(table: &Table, mut output: impl Read, deliver: &dyn Fn(String)) -> Result<()> {
    let mut decoder = table.new_stream_decoder();
    let mut chunk = [0; 4096];
    loop {
        match decoder.decode() {
            Ok(frame) => {
                show(&frame);
                deliver(frame.display_message().to_string());
            }
            Err(DecodeError::UnexpectedEof) => match output.read(&mut chunk)? {
                0 => return Ok(()),
                len => decoder.received(&chunk[..len]),
            },
            Err(DecodeError::Malformed) => bail!("the firmware's log is not valid defmt"),
        }
    }
}

fn show(frame: &Frame<'_>) {
    ui::log("firmware", &frame.display(false).to_string());
}
