//! Linux's own devices, in real time.

use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context, Result};
use bareverbs::{Capacity, Device, Gid, Instant, Port};
use bareverbs_shim::rdma_core;

use crate::conformance::{Backend, Clock, End};

/// What Soft-RoCE gives as its maker.
const SOFT_ROCE_VENDOR: u32 = 0xff_ffff;

/// One of Linux's devices, opened twice through rdma-core. Its ends talk through its loopback.
#[derive(Debug)]
pub struct RdmaCore {
    name: String,
    pub(super) clock: Rc<HostClock>,
}

impl RdmaCore {
    /// The device called `name`, whose first port has an IPv4 address.
    pub fn new(name: String) -> Self {
        Self { name, clock: Rc::new(HostClock::new()) }
    }

    pub(super) fn open_end(&self) -> Result<End> {
        let (device, _) = rdma_core::open(&self.name, &Capacity::host())?;
        let device: Box<Device> = Box::new(device);
        let table = 0..device.query_port(Port::FIRST)?.gid_table_len();
        let gids = table.map_while(|index| device.query_gid(Port::FIRST, index).ok());
        let ip = gids.map(Gid::ip).find(|ip| ip.is_ipv4());
        let ip = ip.with_context(|| format!("{} has no IPv4 address", self.name))?;
        let end = End::new(device, ip, self.clock.clone())?;
        Ok(if end.attr.vendor_id() == SOFT_ROCE_VENDOR { end.on_soft_roce() } else { end })
    }
}

impl Backend for RdmaCore {
    fn open(&mut self) -> Result<[End; 2]> {
        Ok([self.open_end()?, self.open_end()?])
    }
}

/// Real time, from when it was made.
#[derive(Debug)]
pub(super) struct HostClock(std::time::Instant);

impl HostClock {
    pub(super) fn new() -> Self {
        Self(std::time::Instant::now())
    }
}

impl Clock for HostClock {
    fn now(&self) -> Instant {
        Instant::ZERO.after(self.0.elapsed())
    }

    /// Cases also wait for changes to memory and to QP states, which no descriptor announces.
    fn sleep_until(&self, limit: Instant) {
        std::thread::sleep(limit.since(self.now()).min(Duration::from_millis(1)));
    }
}
