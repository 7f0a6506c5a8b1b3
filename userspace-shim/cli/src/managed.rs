//! The device and the port for the subcommands that manage. They reach the kernel's adapters through
//! libibumad, since a simulated one has no verbs.

use std::io::ErrorKind;
use std::net::IpAddr;

use anyhow::{Result, bail, ensure};
use bareverbs::{LinkLayer, Port, PortState};
use bareverbs_shim::rdma_core::umad::{self, AdapterSummary};
use bareverbs_shim::{HostDevice, Options, SOFTWARE_ADAPTER};

use crate::target::{Purpose, Target, refuse, use_up};

impl Target {
    /// Those of the kernel's adapters that are chosen.
    pub(crate) fn adapters(&self) -> Result<Vec<AdapterSummary>> {
        let wanted = match &self.device {
            _ if self.is_card() => return Ok(Vec::new()),
            Some(_) if self.is_software_adapter()? => return Ok(Vec::new()),
            Some(wanted) => wanted,
            None => {
                return match umad::adapters() {
                    Err(error) if error.kind() == ErrorKind::NotFound => Ok(Vec::new()),
                    all => Ok(all?),
                };
            }
        };
        let adapter = match wanted.parse() {
            Ok(guid) => match umad::adapters()?.into_iter().find(|it| it.node_guid == guid) {
                Some(adapter) => adapter,
                None => bail!("there is no adapter with the GUID {guid}"),
            },
            Err(_) => umad::adapter(wanted)?,
        };
        if self.needs_opening() {
            let name = &adapter.name;
            return refuse(format!(
                "--link, --addr and --pcap are for {SOFTWARE_ADAPTER}, not for {name}"
            ));
        }
        Ok(vec![adapter])
    }

    /// Lends the software adapter or the card for a moment, unless a kernel device is chosen.
    pub(crate) fn inspect_own_adapter<T>(
        &self,
        look: impl FnOnce(&mut HostDevice) -> Result<T>,
    ) -> Result<Option<T>> {
        if self.device.is_some() && !self.is_card() && !self.is_software_adapter()? {
            return Ok(None);
        }
        use_up(self.open_own_adapter(Purpose::Inspect)?, look).map(Some)
    }

    /// Lends a device and one of its ports, to ask an InfiniBand fabric or else a RoCE `peer`.
    pub(crate) fn manage<T>(
        &self,
        port: Option<Port>,
        peer: Option<IpAddr>,
        work: impl FnOnce(&mut HostDevice, Port) -> Result<T>,
    ) -> Result<T> {
        let adapter = match &self.device {
            Some(_) => self.adapters()?.pop(),
            None if peer.is_some() || self.needs_opening() => None,
            None => on_a_fabric(self.adapters()?),
        };
        let device = match adapter {
            Some(adapter) => Options::new().open_management(&adapter.name)?,
            None => self.open_own_adapter(peer.map_or(Purpose::Inspect, Purpose::Connect))?,
        };
        use_up(device, |device| {
            let port = choose_port(device, port)?;
            work(device, port)
        })
    }

    fn is_software_adapter(&self) -> Result<bool> {
        let (Some(wanted), devices) = (&self.device, self.options(self.addr).devices()?) else {
            return Ok(false);
        };
        Ok(devices.iter().any(|it| it.is_software_adapter() && it.matches(wanted.as_str())))
    }
}

/// The lower, the better to ask from. A port that has only a link can still follow routes.
fn rank(state: PortState) -> u8 {
    match state {
        PortState::Active => 0,
        PortState::Init | PortState::Armed | PortState::ActiveDefer => 1,
        _ => 2,
    }
}

fn on_a_fabric(adapters: Vec<AdapterSummary>) -> Option<AdapterSummary> {
    let best = |adapter: &AdapterSummary| {
        let ports = adapter.ports.iter().filter(|port| port.link_layer == LinkLayer::InfiniBand);
        ports.map(|port| rank(port.state)).min().filter(|&best| best < rank(PortState::Down))
    };
    adapters.into_iter().filter(|adapter| best(adapter).is_some()).min_by_key(best)
}

fn choose_port(device: &HostDevice, chosen: Option<Port>) -> Result<Port> {
    let attr = device.query_device()?;
    if let Some(port) = chosen {
        ensure!(port.get() <= attr.port_count(), "{} has no port {port}", attr.name());
        return Ok(port);
    }
    let state = |&port: &Port| device.query_port(port).map_or(PortState::Down, |attr| attr.state());
    let best = (1..=attr.port_count()).map(Port::new).min_by_key(|port| rank(state(port)));
    Ok(best.unwrap_or(Port::FIRST))
}
