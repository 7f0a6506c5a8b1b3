//! The process's software adapter, which is opened by the first call that needs it.

use std::env;
use std::net::{IpAddr, Ipv4Addr};
use std::time::Duration;

use bareverbs::{Arena, Capacity, Gid, Port};
use bareverbs_roce::Config;
use bareverbs_shim::link::{LinkSpec, UdpLink};
use bareverbs_shim::{AnyDevice, HostDevice, Options, SOFTWARE_ADAPTER};

use crate::failure::{Failure, Result};

const CAPACITY: Capacity = Capacity::host()
    .with_pds(1024)
    .with_regions(16384)
    .with_cqs(2048)
    .with_cq_depth(1 << 20)
    .with_qps(1024)
    .with_srqs(1024)
    .with_address_handles(4096)
    .with_attachments(256)
    .with_listeners(256)
    .with_endpoints(2048)
    .with_events(4096);

/// Several times what a program that polls takes to reply, and far below any retry timer in use.
pub(crate) const ACK_DELAY: Duration = Duration::from_micros(20);

/// Sees to it that a device which has just been opened gets run.
pub(crate) type Starter = fn(&HostDevice) -> Result<()>;

pub(crate) struct Adapter {
    phase: Phase,
    start: Starter,
}

enum Phase {
    Closed,
    /// One that is never run, and answers queries as the real one would.
    StandIn(Box<AnyDevice>),
    Open(HostDevice),
}

impl Adapter {
    pub(crate) const fn new(start: Starter) -> Self {
        Self { phase: Phase::Closed, start }
    }

    #[inline]
    pub(crate) fn if_open(&mut self) -> Option<&mut HostDevice> {
        if let Phase::Open(device) = &mut self.phase { Some(device) } else { None }
    }

    #[inline]
    pub(crate) fn open(&mut self) -> Result<&mut AnyDevice> {
        match self.phase {
            Phase::Open(ref mut device) => Ok(&mut **device),
            _ => self.open_now(),
        }
    }

    #[cold]
    fn open_now(&mut self) -> Result<&mut AnyDevice> {
        self.phase = open(self.start).inspect_err(complain)?;
        self.describe()
    }

    /// A device to query. On UDP, where only one process can have the address, this does not take it.
    pub(crate) fn describe(&mut self) -> Result<&mut AnyDevice> {
        match self.phase {
            Phase::Open(ref mut device) => Ok(&mut **device),
            Phase::StandIn(ref mut device) => Ok(&mut **device),
            Phase::Closed => {
                self.phase = stand_in_or_open(self.start).inspect_err(complain)?;
                self.describe()
            }
        }
    }
}

/// An `errno` alone would not say what to do.
fn complain(failure: &Failure) {
    log::error!("cannot open {SOFTWARE_ADAPTER}: {failure}");
}

#[cold]
fn open(start: Starter) -> Result<Phase> {
    let device = Options::from_env()?
        .with_capacity(CAPACITY)
        .with_ack_delay(ACK_DELAY)
        .open(SOFTWARE_ADAPTER)?;
    start(&device)?;
    Ok(Phase::Open(device))
}

#[cold]
fn stand_in_or_open(start: Starter) -> Result<Phase> {
    // After this, a variable that does not parse is an unset one, and the link is then not UDP.
    Options::from_env()?;
    let link: Option<LinkSpec> = env::var("BAREVERBS_LINK").ok().and_then(|it| it.parse().ok());
    if link.is_none_or(|link| !link.to_string().starts_with("udp")) {
        return open(start);
    }
    let address = env::var("BAREVERBS_ADDR").ok().and_then(|it| it.parse().ok());
    let address: IpAddr = address.unwrap_or(Ipv4Addr::LOCALHOST.into());
    let (link, config) = (UdpLink::open(address, 0)?, Config::new(CAPACITY));
    let mut device = bareverbs_roce::open(link, address, [0; 16], &config, Arena::heap())?;
    let link_local = Gid::link_local(device.query_device()?.node_guid());
    device.view().add_address(Port::FIRST, link_local.ip())?;
    Ok(Phase::StandIn(Box::new(device)))
}
