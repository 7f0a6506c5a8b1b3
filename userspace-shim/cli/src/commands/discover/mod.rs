//! `bareverbs discover`

mod formats;

use anyhow::{Context, Result, ensure};
use bareverbs::Port;
use bareverbs::fabric::{Node, NodePort, Peer, Walker};
use bareverbs::mad::smp::{NodeType, Smp};
use bareverbs::mad::{AgentConfig, Class};
use bareverbs_shim::HostDevice;

use self::formats::{Found, FoundNode, FoundPort};
use super::asking::Asking;
use super::names;
use crate::output::{counted, say};
use crate::target::Target;

/// How many nodes each walk has room for. One that runs out starts again with the next.
const ROOMS: [usize; 4] = [1 << 7, 1 << 10, 1 << 13, 1 << 16];
const PORTS_PER_NODE: usize = 16;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// How to print the fabric.
    #[arg(long, default_value = "table")]
    format: Format,
    /// How many requests are in flight.
    #[arg(long, default_value_t = 4, value_parser = clap::value_parser!(u8).range(1..=16))]
    window: u8,
    #[command(flatten)]
    asking: Asking,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Table,
    Json,
    #[value(alias = "dot")]
    Graphviz,
}

pub(super) fn run(target: &Target, arguments: &Arguments) -> Result<()> {
    let walk =
        |device: &mut _, port| arguments.walk(device, port).context("cannot walk the fabric");
    let found = target.manage(arguments.asking.port(), None, walk)?;
    let lines = match arguments.format {
        Format::Table => found.table(),
        Format::Json => vec![format!("{:#}", found.json())],
        Format::Graphviz => found.graphviz(),
    };
    lines.iter().try_for_each(|line| say!("{line}"))?;
    let gaps = found.ports().filter(|(_, _, port)| port.gap().is_some()).count();
    ensure!(gaps == 0, "the walk stopped short at {}", counted(gaps as u64, "port"));
    Ok(())
}

impl Arguments {
    fn walk(&self, device: &mut HostDevice, port: Port) -> Result<Found> {
        let config = AgentConfig::new(Class::SUBNET_DIRECTED, Smp::CLASS_VERSION);
        let (agent, mut found) = (device.register_agent(port, &config)?, Found(Vec::new()));
        for room in ROOMS {
            let (mut nodes, mut ports) =
                (vec![Node::EMPTY; room], vec![NodePort::EMPTY; room * PORTS_PER_NODE]);
            let mut walker = Walker::new(port, &mut nodes, &mut ports)
                .with_patience(self.asking.patience())
                .with_window(self.window.into());
            device
                .wait(None, |device| Ok(walker.advance(device, agent)?.is_ready().then_some(())))?;
            found = summarise(&walker);
            if found.ports().all(|(_, _, port)| port.peer != Peer::NoRoom) {
                break;
            }
        }
        Ok(found)
    }
}

fn summarise(walker: &Walker<'_>) -> Found {
    let fabric = walker.fabric();
    let port = |port: &NodePort| FoundPort {
        number: port.number(),
        guid: port.guid(),
        lid: port.lid(),
        info: port.info(),
        peer: port.peer(),
    };
    let node = |(index, node): (usize, &Node)| FoundNode {
        guid: node.info().node_guid(),
        kind: names::node_type(node.info().node_type()),
        is_switch: node.info().node_type() == NodeType::Switch,
        port_count: node.info().port_count(),
        description: node.description(),
        route: fabric.route(index).map(|route| route.to_string()).unwrap_or_default(),
        ports: fabric.ports(index).iter().map(port).collect(),
    };
    Found(fabric.nodes().iter().enumerate().map(node).collect())
}
