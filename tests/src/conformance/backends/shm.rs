//! Software adapters that share a card through shared memory, in real time.

use std::net::{IpAddr, Ipv4Addr};
use std::process;
use std::rc::Rc;

use anyhow::Result;
use bareverbs::{Arena, Capacity};
use bareverbs_roce::Config;
use bareverbs_shim::link::ShmLink;

use super::host::HostClock;
use crate::conformance::{Backend, End};

const ADDRESS: IpAddr = IpAddr::V4(Ipv4Addr::LOCALHOST);

/// Two software adapters with one address, on a fabric of their own.
#[derive(Debug)]
pub struct SharedMemory;

impl Backend for SharedMemory {
    fn open(&mut self) -> Result<[End; 2]> {
        let (clock, fabric) = (Rc::new(HostClock::new()), format!("conformance-{}", process::id()));
        let open = |seed| -> Result<End> {
            let (link, config) = (ShmLink::open(&fabric, ADDRESS)?, Config::new(Capacity::host()));
            let device = bareverbs_roce::open(link, ADDRESS, [seed; 16], &config, Arena::heap())?;
            Ok(End::new(Box::new(device), ADDRESS, clock.clone())?)
        };
        Ok([open(1)?, open(2)?])
    }
}
