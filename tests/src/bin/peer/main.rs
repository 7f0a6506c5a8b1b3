//! The software adapter's side of the checks against programs in the Linux guest.

mod cm_tools;
mod rmpp;

use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use anyhow::Result;
use bareverbs_shim::Options;
use bareverbs_shim::link::LinkSpec;
use clap::Parser;

use crate::cm_tools::Tool;

/// The software adapter's side of the checks against programs in the Linux guest.
#[derive(Parser)]
struct Arguments {
    #[arg(long)]
    link: LinkSpec,
    #[arg(long)]
    addr: IpAddr,
    /// Seconds, for each wait.
    #[arg(long, global = true, default_value_t = 10)]
    timeout: u64,
    #[command(subcommand)]
    part: Part,
}

#[derive(clap::Subcommand)]
enum Part {
    UcmatoseServer { port: u16, connections: usize },
    UcmatoseClient { server: SocketAddr, connections: usize },
    UdaddyServer { port: u16 },
    UdaddyClient { server: SocketAddr },
    MckeyReceiver { group: IpAddr },
    MckeySender { group: IpAddr },
    RmppServer { count: usize },
    RmppClient { server: IpAddr, sizes: Vec<usize> },
}

fn main() -> Result<()> {
    let Arguments { link, addr, timeout, part } = Arguments::parse();
    let timeout = Duration::from_secs(timeout);
    let device = &mut Options::new().with_link(link).with_address(addr).open("bareverbs0")?;
    match part {
        Part::UcmatoseServer { port, connections } => {
            Tool::new(device, timeout)?.ucmatose_server((addr, port).into(), connections)
        }
        Part::UcmatoseClient { server, connections } => {
            Tool::new(device, timeout)?.ucmatose_client(server, connections)
        }
        Part::UdaddyServer { port } => {
            Tool::new(device, timeout)?.udaddy_server((addr, port).into())
        }
        Part::UdaddyClient { server } => Tool::new(device, timeout)?.udaddy_client(server),
        Part::MckeyReceiver { group } => Tool::new(device, timeout)?.mckey_receiver(group),
        Part::MckeySender { group } => Tool::new(device, timeout)?.mckey_sender(group),
        Part::RmppServer { count } => rmpp::serve(device, count, timeout),
        Part::RmppClient { server, sizes } => rmpp::ask(device, [addr, server], &sizes, timeout),
    }
}
