//! The command and the shim drive the ConnectX model through VFIO, in a guest with an IOMMU.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use super::command::{quoted, shim_tests};
use super::program::{PATIENCE, Program, came_back};
use crate::project::Project;
use crate::qemu::{Cable, Card, Firmware, Guest, Mtu, Output};
use crate::setup::Lab;
use crate::ui;

const TIME_LIMIT: Duration = Duration::from_secs(180);

/// QEMU gives the card the first free slot, after those of the agent and the files.
const CARD: &str = "0000:00:03.0";
/// Another function of the card's slot, which Linux therefore puts in the same IOMMU group.
const NEIGHBOUR: &str = "0000:00:03.1";
const QEMU_ARGS: [&str; 6] = [
    "-device",
    "intel-iommu,caching-mode=on,intremap=on",
    "-global",
    "vfio-user-pci.multifunction=on",
    "-device",
    "virtio-rng-pci,addr=3.1",
];

/// As for the firmware, enough to show a missed interrupt.
const PINGS: usize = 50;

struct Rig {
    guest: Guest,
    binary: PathBuf,
}

pub(crate) fn run(project: &Project, lab: &Lab) -> Result<()> {
    project.build_all()?;
    let (server, binary) = (Card::build(project)?, project.program("bareverbs")?);
    let tests = shim_tests(project)?;
    let cable = Cable::new()?;
    let card = Card::start(&server, &cable.board_end(), Mtu::Jumbo, None)?;
    let guest = Guest::boot_with_card(lab, &card, &QEMU_ARGS, "intel_iommu=on")?;
    let mut rig = Rig { guest, binary };

    rig.set_up(lab)?;
    rig.selftest()?;
    rig.ping(&cable)?;
    rig.test_shim(&tests)?;
    rig.info()?;
    let faults = rig.shell("dmesg | busybox grep -i 'DMAR.*fault ' || true")?;
    ensure!(faults.text.is_empty(), "the IOMMU has refused an access of the card's");
    rig.guest.power_off()?;
    card.finish().map(drop)
}

impl Rig {
    /// Goes the way of a user who does only what each error says.
    fn set_up(&mut self, lab: &Lab) -> Result<()> {
        ui::heading("Binding the model to vfio-pci, with an error for each step that is missing");
        self.expect_refusal(
            &self.on("0000:07:00.0", "info"),
            "there is no PCI device 0000:07:00.0",
        )?;
        self.expect_refusal(&self.on(NEIGHBOUR, "info"), "not a ConnectX-5 or later")?;
        let info = self.on(CARD, "info");
        self.expect_refusal(&info, "is bound to no driver, not to vfio-pci")?;

        self.shell(&lab.linux.load_command("vfio"))?;
        self.shell(&format!(
            "cd /sys/bus/pci && echo vfio-pci >devices/{CARD}/driver_override && echo {CARD} >drivers_probe"
        ))?;
        self.expect_refusal(&info, &format!("unbind {NEIGHBOUR} (virtio-pci)"))?;
        self.shell(&format!("echo {NEIGHBOUR} >/sys/bus/pci/drivers/virtio-pci/unbind"))?;

        // Root, but without the capabilities that lift the two limits.
        let limited = format!("setpriv --bounding-set=-dac_override,-ipc_lock {info}");
        self.expect_refusal(
            &format!("chown 1 /dev/vfio/[0-9]* && {limited}"),
            "no permission to open /dev/vfio/",
        )?;
        self.expect_refusal(
            &format!("chown 0 /dev/vfio/[0-9]* && ulimit -l 128 && {limited}"),
            "raise `ulimit -l`",
        )
    }

    fn selftest(&mut self) -> Result<()> {
        ui::heading("bareverbs selftest over VFIO");
        let command = self
            .on(CARD, &format!("selftest {PATIENCE}"))
            .replace("--link=vfio", "--link=vfio:4200");
        let Output { text, .. } = self.shell(&command)?;
        expect_all(&text, &["mtu=4096", "pass  lanes", " passed, 0 skipped, 0 failed"])
    }

    fn ping(&mut self, cable: &Cable) -> Result<()> {
        ui::heading("The command over VFIO pings the software adapter on the host");
        let mut server =
            Program::ping(&self.binary, &format!("--server --once --addr={}", Guest::ADDRESS));
        let mut server = Program::start(server.args(["--link", &cable.guest_end().link()]))?;
        server.wait_for("listening on")?;
        let client = self
            .on(CARD, &format!("ping {} --count={PINGS} --size=4099 {PATIENCE}", Guest::ADDRESS));
        let output = self.guest.run(&client)?;
        output.show();
        output.expect_success()?;
        expect_all(&output.text, &[&came_back(PINGS, 4099)])?;
        server.expect_success(&format!("served {PINGS} pings"))
    }

    fn test_shim(&mut self, tests: &str) -> Result<()> {
        ui::heading("The shim's tests of VFIO");
        self.shell("echo 300 >/sys/module/vfio_iommu_type1/parameters/dma_entry_limit")?;
        let output = self.shell(&format!(
            "BAREVERBS_TEST_CARD={CARD} {tests} --ignored vfio:: --test-threads=1"
        ))?;
        expect_all(&output.text, &["ok. 3 passed"])
    }

    fn info(&mut self) -> Result<()> {
        ui::heading("bareverbs info over VFIO");
        let Output { text, .. } = self.shell(&self.on(CARD, "info --verbose"))?;
        let text = Vec::from_iter(text.split_whitespace()).join(" ");
        let (name, gid) = (format!("hca_id: {CARD}"), format!("::ffff:{}", Firmware::ADDRESS));
        expect_all(&text, &[&name, "vendor_part_id: 4119", "PORT_ACTIVE", &gid])
    }

    /// The guest's shell command for a subcommand on the card at `address`.
    fn on(&self, address: &str, subcommand: &str) -> String {
        let binary = quoted(&self.binary.to_string_lossy());
        format!("{binary} {subcommand} --link=vfio --device={address} --addr={}", Firmware::ADDRESS)
    }

    fn shell(&mut self, command: &str) -> Result<Output> {
        let output = self.guest.run_within(command, TIME_LIMIT)?;
        output.show();
        output.expect_success().with_context(|| format!("running `{command}`"))?;
        Ok(output)
    }

    fn expect_refusal(&mut self, command: &str, wanted: &str) -> Result<()> {
        let Output { status, text } = self.guest.run(command)?;
        ui::log("linux", &text);
        ensure!(status == 1 && text.lines().count() == 1, "`{command}` did not fail with one line");
        expect_all(&text, &[wanted])
    }
}

fn expect_all(text: &str, wanted: &[&str]) -> Result<()> {
    for part in wanted {
        ensure!(text.contains(part), "the output lacks `{part}`");
    }
    Ok(())
}
