//! `bareverbs devices`

use anyhow::Result;
use bareverbs_shim::DeviceInfo;
use serde_json::{Value, json};

use crate::output::{Printable, say};
use crate::target::Target;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// Print JSON.
    #[arg(long)]
    json: bool,
}

pub(super) fn run(target: &Target, arguments: &Arguments) -> Result<()> {
    let devices = target.devices()?;
    if let Some(first) = devices.first().filter(|_| target.needs_opening()) {
        target.inspect(first, |_| Ok(()))?;
    }
    let name = |device: &DeviceInfo| Printable(device.name()).to_string();
    if arguments.json {
        let entry =
            |device| json!({ "name": name(device), "node_guid": device.guid().to_string() });
        return say!("{:#}", Value::from_iter(devices.iter().map(entry)));
    }
    say!("    {:<16}\t   node GUID", "device")?;
    say!("    {:<16}\t----------------", "------")?;
    devices.iter().try_for_each(|device| say!("    {:<16}\t{:#}", name(device), device.guid()))
}
