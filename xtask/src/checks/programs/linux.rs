//! perftest under `bareverbs run`, against perftest on Soft-RoCE in the guest.

use anyhow::{Context, Result};

use super::User;
use super::perftest::Perftest;
use crate::checks::capture::Capture;
use crate::checks::management::is_listening;
use crate::project::Project;
use crate::qemu::{Cable, Firmware, Guest, Mtu};
use crate::setup::Lab;
use crate::ui;

/// perftest's client makes its second connection without waiting for the server to listen again. On a
/// busy machine Linux's can win that race, and then says this.
const CAME_TOO_SOON: &str = "RDMA_CM_EVENT_REJECTED; error: 8.";
const MOST_TRIES: u32 = 3;

pub(crate) fn with_linux(project: &Project, lab: &Lab, user: &User) -> Result<()> {
    let (cable, pcap) = (Cable::new()?, project.target.join("test-perftest.pcap"));
    let mut guest = Guest::boot(lab, &cable.guest_end(), Mtu::Standard, &pcap)?;
    cable.open_to_all()?;
    let options = format!("--link={} --addr={}", cable.board_end().link(), Firmware::ADDRESS);

    let mut ports = 18_515..;
    for tool in Perftest::all(true) {
        let port = ports.next().context("no port is left")?;
        let line = tool.command(port, Some(Guest::ADDRESS));
        ui::note(&line);
        let job = guest.start(&tool.command(port, None))?;
        let client = guest
            .wait_until(&is_listening(port))
            .and_then(|()| user.start(&options, &line)?.finish(|output| tool.check(output, true)));
        tool.check(&guest.conclude(job, client)?, false)?;

        for (tries, port) in (1..).zip(&mut ports) {
            let line = tool.command(port, Some(Firmware::ADDRESS));
            ui::note(&line);
            let mut server = user.start(&options, &tool.command(port, None))?;
            server.wait_until_ready(0)?;
            let output = guest.run(&line)?;
            if tries == MOST_TRIES || !output.text.contains(CAME_TOO_SOON) {
                let client = tool.check(&output, true).inspect_err(|_| output.show());
                server.conclude(client, |output| tool.check(output, false))?;
                break;
            }
        }
    }
    guest.power_off()?;
    Capture::new(&lab.tshark, pcap).check_sound()
}
