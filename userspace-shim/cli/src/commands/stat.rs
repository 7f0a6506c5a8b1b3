//! `bareverbs stat`

use anyhow::Result;
use bareverbs::mad::smp::{NodeInfo, NodeType, Smp};
use bareverbs::{Guid, LinkLayer, Pkey, Port, PortAttr};
use bareverbs_shim::HostDevice;
use bareverbs_shim::rdma_core::umad::{self, AdapterSummary, PortSummary};
use serde_json::{Value, json};

use super::names;
use crate::output::{Printable, say};
use crate::target::Target;

/// The rate that the software adapter's width and speed stand for, rounded down: 1X SDR.
const NOMINAL_RATE: u32 = 2;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// Print JSON, which has the P_Keys and the is-SM path too.
    #[arg(long)]
    json: bool,
}

/// Its text is printable.
struct Adapter {
    name: String,
    node_type: NodeType,
    model: String,
    firmware_version: String,
    hardware_version: String,
    node_guid: Guid,
    system_image_guid: Guid,
    ports: Vec<AdapterPort>,
}

struct AdapterPort {
    number: Port,
    guid: Guid,
    rate: u32,
    attr: PortAttr,
    pkeys: Vec<Pkey>,
    issm_path: Option<String>,
}

pub(super) fn run(target: &Target, arguments: &Arguments) -> Result<()> {
    let kernels = target.adapters()?;
    let own = target.inspect_own_adapter(Adapter::of_device)?;
    let adapters = own.into_iter().chain(kernels.iter().map(Adapter::of_summary));
    if arguments.json {
        return say!("{:#}", Value::from_iter(adapters.map(|adapter| adapter.to_json())));
    }
    adapters.flat_map(|adapter| adapter.lines()).try_for_each(|line| say!("{line}"))
}

impl Adapter {
    fn of_device(device: &mut HostDevice) -> Result<Self> {
        let attr = device.driver_attr()?;
        let model =
            device.card().map_or("software".into(), |_| format!("MT{}", attr.vendor_part_id()));
        let ports =
            (1..=attr.port_count()).map(|port| AdapterPort::of_device(device, Port::new(port)));
        Ok(Self {
            name: attr.name().to_string(),
            node_type: NodeType::Adapter,
            model,
            firmware_version: attr.firmware_version().to_string(),
            hardware_version: attr.hardware_version().to_string(),
            node_guid: attr.node_guid(),
            system_image_guid: attr.system_image_guid(),
            ports: ports.collect::<Result<_>>()?,
        })
    }

    fn of_summary(summary: &AdapterSummary) -> Self {
        let printable = |text: &str| Printable(text).to_string();
        Self {
            name: printable(&summary.name),
            node_type: summary.node_type,
            model: printable(&summary.model),
            firmware_version: printable(&summary.firmware_version),
            hardware_version: printable(&summary.hardware_version),
            node_guid: summary.node_guid,
            system_image_guid: summary.system_image_guid,
            ports: summary
                .ports
                .iter()
                .map(|port| AdapterPort::of_summary(&summary.name, port))
                .collect(),
        }
    }

    fn lines(&self) -> Vec<String> {
        let kind = names::node_type(self.node_type);
        let own = [
            format!("{kind} '{}'", self.name),
            format!("\t{kind} type: {}", self.model),
            format!("\tNumber of ports: {}", self.ports.last().map_or(0, |port| port.number.get())),
            format!("\tFirmware version: {}", self.firmware_version),
            format!("\tHardware version: {}", self.hardware_version),
            format!("\tNode GUID: 0x{:#}", self.node_guid),
            format!("\tSystem image GUID: 0x{:#}", self.system_image_guid),
        ];
        own.into_iter().chain(self.ports.iter().flat_map(AdapterPort::lines)).collect()
    }

    fn to_json(&self) -> Value {
        json!({
            "name": self.name,
            "node_type": names::node_type(self.node_type),
            "model": self.model,
            "firmware_version": self.firmware_version,
            "hardware_version": self.hardware_version,
            "node_guid": self.node_guid.to_string(),
            "system_image_guid": self.system_image_guid.to_string(),
            "ports": Value::from_iter(self.ports.iter().map(AdapterPort::to_json)),
        })
    }
}

impl AdapterPort {
    fn of_device(device: &mut HostDevice, number: Port) -> Result<Self> {
        let attr = device.query_port(number)?;
        let node = Smp::of(&device.local_mad(number, Smp::get::<NodeInfo>(0).bytes())?)?;
        let pkeys = (0..attr.pkey_table_len()).map(|index| device.query_pkey(number, index));
        let (guid, pkeys) =
            (node.read::<NodeInfo>()?.port_guid(), pkeys.collect::<Result<_, _>>()?);
        Ok(Self { number, guid, rate: NOMINAL_RATE, attr, pkeys, issm_path: None })
    }

    fn of_summary(adapter: &str, port: &PortSummary) -> Self {
        let attr = PortAttr::ZERO
            .with_state(port.state)
            .with_physical_state(port.physical_state)
            .with_lid(port.lid)
            .with_lmc(port.lmc)
            .with_sm_lid(port.sm_lid)
            .with_capabilities(port.capabilities)
            .with_link_layer(port.link_layer);
        let issm_path =
            umad::issm_path(adapter, port.number).ok().map(|path| path.display().to_string());
        Self {
            number: port.number,
            guid: port.guid,
            rate: port.rate,
            attr,
            pkeys: port.pkeys.clone(),
            issm_path,
        }
    }

    /// Only the slowest rate has a half that matters.
    fn rate(&self) -> Value {
        if self.rate == 2 { 2.5.into() } else { self.rate.into() }
    }

    const fn link_layer(&self) -> &'static str {
        match self.attr.link_layer() {
            LinkLayer::InfiniBand => "InfiniBand",
            LinkLayer::Ethernet => "Ethernet",
            _ => "Unknown",
        }
    }

    fn lines(&self) -> [String; 10] {
        let attr = &self.attr;
        [
            format!("\tPort {}:", self.number),
            format!("\t\tState: {}", names::state(attr.state())),
            format!("\t\tPhysical state: {}", names::physical_state(attr.physical_state())),
            format!("\t\tRate: {}", self.rate()),
            format!("\t\tBase lid: {}", attr.lid()),
            format!("\t\tLMC: {}", attr.lmc()),
            format!("\t\tSM lid: {}", attr.sm_lid()),
            format!("\t\tCapability mask: {:#010x}", attr.capabilities().bits()),
            format!("\t\tPort GUID: 0x{:#}", self.guid),
            format!("\t\tLink layer: {}", self.link_layer()),
        ]
    }

    fn to_json(&self) -> Value {
        let attr = &self.attr;
        json!({
            "port": self.number.get(),
            "state": names::state(attr.state()),
            "physical_state": names::physical_state(attr.physical_state()),
            "rate": self.rate(),
            "lid": attr.lid().get(),
            "lmc": attr.lmc(),
            "sm_lid": attr.sm_lid().get(),
            "capabilities": attr.capabilities().bits(),
            "port_guid": self.guid.to_string(),
            "link_layer": self.link_layer(),
            "pkeys": Value::from_iter(self.pkeys.iter().map(|pkey| pkey.get())),
            "issm_path": self.issm_path,
        })
    }
}
