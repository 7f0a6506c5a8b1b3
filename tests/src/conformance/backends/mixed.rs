//! The software adapter against one of Linux's devices.

use std::cell::RefCell;
use std::fs;
use std::hash::{BuildHasher, RandomState};
use std::net::{Ipv4Addr, UdpSocket};
use std::rc::Rc;

use anyhow::Result;
use bareverbs::{Arena, Capacity, PortState};
use bareverbs_hal::{Link, LinkBusy, MacAddr};
use bareverbs_roce::Config;
use bareverbs_shim::link::TapLink;

use super::RdmaCore;
use crate::conformance::{Backend, End, until};

const MAC: MacAddr = MacAddr::new([2, 0, 0, 0, 1, 2]);
const DISCARD_PORT: u16 = 9;

/// A software adapter at one end of a TAP, and Linux's device on the TAP's interface.
#[derive(Debug)]
pub struct Mixed {
    linux: RdmaCore,
    tap: SharedTap,
    address: Ipv4Addr,
    linux_asks: bool,
}

impl Mixed {
    /// Attaches to the TAP that `linux` is on. The software adapter has `address`, and is each
    /// case's first end unless `linux_asks`.
    ///
    /// # Errors
    ///
    /// Those of [`TapLink::open`].
    pub fn new(linux: RdmaCore, tap: &str, address: Ipv4Addr, linux_asks: bool) -> Result<Self> {
        let tap = SharedTap(Rc::new(RefCell::new(TapLink::open(Some(tap), MAC)?)));
        Ok(Self { linux, tap, address, linux_asks })
    }

    fn open_software(&self) -> Result<End> {
        // Linux remembers the last adapter's connections, so this one needs other numbers.
        let seed = u128::from(RandomState::new().hash_one(())).to_le_bytes();
        let (link, config) = (self.tap.clone(), Config::new(Capacity::host()));
        let device = bareverbs_roce::open(link, self.address, seed, &config, Arena::heap())?;
        Ok(End::new(Box::new(device), self.address.into(), self.linux.clock.clone())?)
    }

    /// Has Linux learn the adapter's MAC now. It would otherwise ask during `modify_qp`, which
    /// blocks the one thread that could answer.
    fn introduce(&self, software: &mut End, linux: &mut End) -> Result<()> {
        let address = self.address.to_string();
        let is_known = || {
            let table = fs::read_to_string("/proc/net/arp").unwrap_or_default();
            // The columns are the address, the hardware type, and flags in which 2 is "complete".
            table.lines().any(|row| row.split_whitespace().take(3).eq([&*address, "0x1", "0x2"]))
        };
        if !is_known() {
            UdpSocket::bind((linux.ip, 0))?.send_to(&[], (self.address, DISCARD_PORT))?;
            until(software, linux, "Linux's ARP", |_, _| is_known().then_some(()));
        }
        Ok(())
    }
}

impl Backend for Mixed {
    fn open(&mut self) -> Result<[End; 2]> {
        let (mut software, mut linux) = (self.open_software()?, self.linux.open_end()?);
        // Linux notices the TAP's carrier up to a second after we attach.
        let is_up = |end: &End| {
            end.device.query_port(end.port).is_ok_and(|port| port.state() == PortState::Active)
        };
        until(&mut software, &mut linux, "the ports", |a, b| (is_up(a) && is_up(b)).then_some(()));
        self.introduce(&mut software, &mut linux)?;
        Ok(if self.linux_asks { [linux, software] } else { [software, linux] })
    }
}

/// A TAP that outlives each case's adapter, so that Linux does not lose its carrier between cases.
#[derive(Clone, Debug)]
struct SharedTap(Rc<RefCell<TapLink>>);

impl Link for SharedTap {
    fn mac(&self) -> MacAddr {
        self.0.borrow().mac()
    }

    fn mtu(&self) -> usize {
        self.0.borrow().mtu()
    }

    fn carrier(&mut self) -> bool {
        self.0.borrow_mut().carrier()
    }

    fn receive<R>(&mut self, read: impl FnOnce(&[u8]) -> R) -> Option<R> {
        self.0.borrow_mut().receive(read)
    }

    fn transmit(&mut self, len: usize, fill: impl FnOnce(&mut [u8])) -> Result<(), LinkBusy> {
        self.0.borrow_mut().transmit(len, fill)
    }

    fn flush(&mut self) {
        self.0.borrow_mut().flush();
    }
}
