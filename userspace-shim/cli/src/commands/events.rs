//! `bareverbs events`

use std::time::Instant;

use anyhow::{Result, ensure};
use bareverbs::{Event, EventKind, Port};
use bareverbs_shim::HostDevice;

use crate::interrupt;
use crate::output::{Printable, counted, say};
use crate::target::{Purpose, Target};

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// Exit after this many events.
    #[arg(short, long, value_parser = clap::value_parser!(u64).range(1..))]
    count: Option<u64>,
}

pub(super) fn run(target: &Target, arguments: &Arguments) -> Result<()> {
    target.run(Purpose::Watch, |device| follow(device, arguments.count))
}

fn follow(device: &mut HostDevice, count: Option<u64>) -> Result<()> {
    let attr = device.query_device()?;
    for port in (1..=attr.port_count()).map(Port::new) {
        let state = device.query_port(port)?.state();
        say!(
            "watching {} port {}, which is {state:?}",
            Printable(attr.name().as_str()),
            port.get()
        )?;
    }
    let (start, mut seen) = (Instant::now(), 0);
    while Some(seen) != count
        && let Some(event) =
            device.wait(None, |device| Ok(interrupt::or_stop(device.next_event())))?
    {
        seen += 1;
        say!("{:10.3} s  {}", start.elapsed().as_secs_f64(), describe(&event))?;
        ensure!(
            !matches!(event.kind(), EventKind::DeviceFatal(_)),
            "the device has failed or gone"
        );
        device.ack_event(event);
    }
    say!("saw {}", counted(seen, "event"))
}

fn describe(event: &Event) -> String {
    let (name, port) = match event.kind() {
        EventKind::DeviceFatal(port) => ("DeviceFatal", port),
        EventKind::PortActive(port) => ("PortActive", port),
        EventKind::PortError(port) => ("PortError", port),
        EventKind::SmChange(port) => ("SmChange", port),
        EventKind::LidChange(port) => ("LidChange", port),
        EventKind::GidChange(port) => ("GidChange", port),
        EventKind::PkeyChange(port) => ("PkeyChange", port),
        other => return format!("{other:?}"),
    };
    let absorbed = event.absorbed().iter_names().map(|(name, _)| name).collect::<Vec<_>>();
    let also =
        if absorbed.is_empty() { String::new() } else { format!(" (+{})", absorbed.join(" +")) };
    format!("{name} on port {}{also}", port.get())
}
