//! `bareverbs devices`

use anyhow::Result;
use bareverbs::Guid;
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
    let devices =
        list(target)?.into_iter().map(|(name, guid)| (Printable(&name).to_string(), guid));
    if arguments.json {
        let entry =
            |(name, guid): (_, Guid)| json!({ "name": name, "node_guid": guid.to_string() });
        return say!("{:#}", Value::from_iter(devices.map(entry)));
    }
    say!("    {:<16}\t   node GUID", "device")?;
    say!("    {:<16}\t----------------", "------")?;
    devices.into_iter().try_for_each(|(name, guid)| say!("    {name:<16}\t{guid:#}"))
}

fn list(target: &Target) -> Result<Vec<(String, Guid)>> {
    // Only its firmware knows a card's GUID.
    if target.is_card() {
        return target.inspect_each(|device| {
            Ok(device.query_device().map(|attr| (attr.name().to_string(), attr.node_guid()))?)
        });
    }
    let devices = target.devices()?;
    if let Some(first) = devices.first().filter(|_| target.needs_opening()) {
        target.inspect(first, |_| Ok(()))?;
    }
    Ok(devices.iter().map(|device| (device.name().into(), device.node_guid())).collect())
}
