//! perftest under `bareverbs run`, against perftest on Soft-RoCE in the guest.

use anyhow::Result;

use super::User;
use super::perftest::Perftest;
use crate::checks::capture::Capture;
use crate::checks::management::is_listening;
use crate::project::Project;
use crate::qemu::{Cable, Firmware, Guest, Mtu};
use crate::setup::Lab;
use crate::ui;

pub(crate) fn with_linux(project: &Project, lab: &Lab, user: &User) -> Result<()> {
    let (cable, pcap) = (Cable::new()?, project.target.join("test-perftest.pcap"));
    let mut guest = Guest::boot(lab, &cable.guest_end(), Mtu::Standard, &pcap)?;
    cable.open_to_all()?;
    let options = format!("--link={} --addr={}", cable.board_end().link(), Firmware::ADDRESS);

    for (tool, port) in Perftest::all(true).zip((18515..).step_by(2)) {
        let line = tool.command(port, Some(Guest::ADDRESS));
        ui::note(&line);
        let job = guest.start(&tool.command(port, None))?;
        let client = guest
            .wait_until(&is_listening(port))
            .and_then(|()| user.start(&options, &line)?.finish(|output| tool.check(output, true)));
        tool.check(&guest.conclude(job, client)?, false)?;

        let line = tool.command(port + 1, Some(Firmware::ADDRESS));
        ui::note(&line);
        let mut server = user.start(&options, &tool.command(port + 1, None))?;
        server.wait_until_ready(0)?;
        let output = guest.run(&line)?;
        let client = tool.check(&output, true).inspect_err(|_| output.show());
        server.conclude(client, |output| tool.check(output, false))?;
    }
    guest.power_off()?;
    Capture::new(&lab.tshark, pcap).check_sound()
}
