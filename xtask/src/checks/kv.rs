//! The key-value example: its firmware, against its client on Soft-RoCE.

use anyhow::{Result, ensure};

use super::capture::Capture;
use super::command::quoted;
use crate::image::Image;
use crate::project::Project;
use crate::qemu::{Cable, Firmware, Guest, Mtu, Output};
use crate::setup::Lab;
use crate::ui;

const PORT: u16 = 7000;
/// The longest, which takes two packets.
const VALUE_LEN: usize = 2000;
const RACING_GETS: usize = 200;

pub(crate) fn run(project: &Project, lab: &Lab, image: &Image) -> Result<()> {
    let program = quoted(&project.example("kv")?.to_string_lossy());
    let client = format!("{program} rxe0 {}:{PORT}", Firmware::ADDRESS);
    let (cable, pcap) = (Cable::new()?, project.target.join("test-kv.pcap"));
    let mut guest = Guest::boot(lab, &cable.guest_end(), Mtu::Standard, &pcap)?;
    let mut firmware = Firmware::boot(lab, image, &cable.board_end(), "")?;
    firmware.wait_for(&format!("listening on port {PORT}"))?;
    let left = format!("{} has left", Guest::ADDRESS);

    ui::heading("Linux puts and gets, and then comes back for what it left");
    for (words, wanted) in [
        ("get fan put fan 1200 put mode eco get fan", "fan is missing\nfan = 1200\n"),
        ("put fan 90 get mode get fan get fans", "mode = eco\nfan = 90\nfans is missing\n"),
    ] {
        let output = guest.run(&format!("{client} {words}"))?;
        output.show();
        output.expect_success()?;
        ensure!(output.text == wanted, "`{words}` should have printed {wanted:?}");
        firmware.wait_for(&left)?;
    }

    ui::heading("One client gets a value while another keeps changing it");
    let values = ["a", "b"].map(|letter| letter.repeat(VALUE_LEN));
    let puts = "put key $a put key $b ".repeat(RACING_GETS / 2);
    let gets = "get key ".repeat(RACING_GETS);
    check_race(
        &guest.run(&format!(
            "set -e; a={} b={}; {client} put key $a; {client} {puts} & {client} {gets}; wait $!",
            values[0], values[1]
        ))?,
        &values,
    )?;
    (0..3).try_for_each(|_| firmware.wait_for(&left))?;

    guest.power_off()?;
    Capture::new(&lab.tshark, pcap).check_sound()
}

fn check_race(output: &Output, values: &[String; 2]) -> Result<()> {
    output.expect_success().inspect_err(|_| output.show())?;
    let found = || output.text.lines().map(|line| line.strip_prefix("key = "));
    let [a, b] = values.each_ref().map(|value| found().filter(|it| *it == Some(value)).count());
    ui::note(&format!("{a} gets found one value, and {b} the other"));
    ensure!(a + b == RACING_GETS, "only {} of {RACING_GETS} gets found a whole value", a + b);
    Ok(())
}
