//! Pulling the cable gives `PortError`, and plugging it in again gives `PortActive`.

use anyhow::{Result, ensure};

use super::command::Rig;
use crate::image::Image;
use crate::qemu::{Cable, Firmware};
use crate::setup::Lab;

/// Twice over, since the first events must not use anything up.
const STEPS: [(bool, &str, &str); 4] = [
    (false, "PortError", "Down"),
    (true, "PortActive", "Active"),
    (false, "PortError", "Down"),
    (true, "PortActive", "Active"),
];

pub(crate) fn on_firmware(lab: &Lab, image: &Image) -> Result<()> {
    let cable = Cable::new()?;
    // It exits after this many events, so one too many would make it miss the last step.
    let args = format!("events {}", STEPS.len());
    let mut firmware = Firmware::boot(lab, image, &cable.board_end(), &args)?;
    firmware.wait_for("the port is Active")?;
    for (up, event, state) in STEPS {
        // The last event ends QEMU, which may not have answered by then. So the event is what counts.
        let asked = firmware.monitor.set_link(up);
        let seen = firmware.wait_for(&format!("event: {event}(Port(1))"));
        seen.map_err(|error| asked.err().unwrap_or(error))?;
        firmware.wait_for(&format!("the port is {state}"))?;
    }
    firmware.expect_success()
}

pub(crate) fn in_guest(rig: &mut Rig<'_>) -> Result<()> {
    let command = rig.bareverbs("events --device rxe0");
    let guest = &mut rig.guest;
    let job = guest.start(&command)?;
    let steps = &STEPS[..2];
    let verdict = guest.wait_for_text(&job, "port 1, which is Active").and_then(|()| {
        steps.iter().try_for_each(|&(up, event, _)| {
            guest.monitor.set_link(up)?;
            guest.wait_for_text(&job, &format!("{event} on port 1"))
        })
    });
    let output = guest.stop(job)?;
    output.show();
    verdict?;
    let seen = output.text.split_whitespace().filter(|word| word.starts_with("Port"));
    ensure!(seen.eq(steps.iter().map(|step| step.1)), "these are not the events of one outage");
    output.expect_success()
}
