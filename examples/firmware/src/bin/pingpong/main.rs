//! The pingpong example as firmware. The software adapter shares the NIC with smoltcp, which carries
//! the tools' TCP exchange.
//!
//! Its command line is `[--vlan ID] ADDRESS/PREFIX[,ADDRESS/PREFIX]`, of which the first is the GID,
//! and then one of these:
//!
//! - `TOOL SIZE COUNT server PORT`, where a tool is `rc`, `uc`, `ud` or `srq`
//! - `TOOL SIZE COUNT client ADDRESS:PORT`
//! - `join GROUP PORT`, which keeps a QP attached to a group until a byte comes to that TCP port

#![no_std]
#![no_main]
#![forbid(unsafe_code)]

mod node;
mod tcp;

use core::str::FromStr;
use core::time::Duration;

use bareverbs::{Error, Gid, Lid, Port, Qkey, QpConfig, QpSizes, QpType, Result, Status};
use bareverbs_examples::pingpong::{Event, Options, Player, Role, Stream, Tool};
use bareverbs_firmware::{CommandLine, entry, exit, log_memory};
use bareverbs_hal::{HostAddress, VlanId};
use defmt::{Display2Format, error, info, unwrap};
use heapless::Vec;

use crate::node::{MAX_ADDRESSES, Node};

/// How long the tools go on asking for an acknowledgement: eight tries of 67 ms.
const RETRIES: Duration = Duration::from_millis(540);

/// For a group's last report, which is sent again within a second.
const REPORTS: Duration = Duration::from_secs(1);

const USAGE: Error = Error::new(
    Status::InvalidParameter,
    "expected [--vlan ID] ADDRESS/PREFIX[,ADDRESS/PREFIX] and then TOOL SIZE COUNT server PORT, \
     TOOL SIZE COUNT client ADDRESS:PORT or join GROUP PORT",
);

entry!(main, node::CONFIG.capacity());

fn main() -> ! {
    let outcome = run(unwrap!(CommandLine::read()).args());
    if let Err(failure) = outcome {
        error!("{}: {=str}", failure.status(), failure.subject());
    }
    log_memory();
    exit(outcome.is_err().into())
}

fn run<'a>(args: impl Iterator<Item = &'a str>) -> Result<()> {
    let args = &mut args.peekable();
    let vlan = args.next_if_eq(&"--vlan").map(|_| VlanId::new(parse(args)?).ok_or(USAGE));
    let vlan = vlan.transpose()?;
    let mut addresses = Vec::<HostAddress, MAX_ADDRESSES>::new();
    for address in args.next().ok_or(USAGE)?.split(',') {
        addresses.push(address.parse()?).map_err(|_| USAGE)?;
    }
    let gid = addresses.first().ok_or(USAGE)?.ip().into();
    let node = &mut Node::start(&addresses, vlan)?;

    if args.next_if_eq(&"join").is_some() {
        let group = Gid::from_ip(parse(args)?);
        node.tcp.listen(parse(args)?)?;
        return join(node, group);
    }
    let (tool, size, count): (Tool, _, _) = (parse(args)?, parse(args)?, parse(args)?);
    let role = match args.next() {
        Some("server") => node.tcp.listen(parse(args)?).map(|()| Role::Server)?,
        Some("client") => node.tcp.connect(parse(args)?).map(|()| Role::Client)?,
        _ => return Err(USAGE),
    };
    let outcome = play(node, &Options::new(tool, role, gid).with_size(size).with_iterations(count));
    let counters = node.device.view().counters();
    info!("{} packets sent, {} of them again", counters.sent, counters.retransmitted);
    outcome
        .inspect(|()| info!("{} messages of {} bytes arrived intact", count, size))
        .inspect_err(|_| error!("{}", counters))
}

fn parse<'a, T: FromStr>(args: &mut impl Iterator<Item = &'a str>) -> Result<T> {
    args.next().and_then(|arg| arg.parse().ok()).ok_or(USAGE)
}

fn play(node: &mut Node, options: &Options) -> Result<()> {
    let mut player = Player::new(&mut node.device, options)?;
    info!("ready");
    loop {
        node.poll();
        match player.step(&mut node.device, &mut node.tcp)? {
            Some(Event::Finished) => break,
            Some(Event::Connected { peer }) => info!("connected to {}", Display2Format(&peer.ip())),
            Some(_) => {}
            None => node.sleep(None),
        }
    }
    node.tcp.close();
    node.linger(RETRIES);
    player.close(&mut node.device)
}

fn join(node: &mut Node, group: Gid) -> Result<()> {
    let device = &mut node.device;
    let (pd, cq) = (device.create_pd()?, device.create_cq(2)?);
    let qp = device.create_qp(&QpConfig::new(QpType::Ud, pd, cq, QpSizes::new(1, 1)))?;
    device.start_qp(qp, Port::FIRST, Qkey::new(1))?;
    device.attach_multicast(qp, group, Lid::new(0))?;
    info!("attached to {}", Display2Format(&group.ip()));
    while node.tcp.read(&mut [0])? == 0 {
        node.sleep(None);
        node.poll();
    }
    node.tcp.close();
    node.device.detach_multicast(qp, group, Lid::new(0))?;
    info!("detached from {}", Display2Format(&group.ip()));
    node.linger(REPORTS);
    Ok(())
}
