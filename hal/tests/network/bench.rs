//! A link whose frames the test can see, and an interface on it with a virtual clock.

use std::collections::VecDeque;
use std::time::Duration;

use bareverbs::{Arena, Instant};
use bareverbs_hal::{
    Hop, HostAddress, Ignored, Interface, InterfaceConfig, Link, LinkBusy, MacAddr, VlanId,
};

use crate::frames::{OWN, ip};

pub(crate) const VLAN: VlanId = VlanId::new(7).unwrap();
pub(crate) const NOTHING: [Vec<u8>; 0] = [];

/// An arena with `bytes` to give.
pub(crate) fn arena(bytes: usize) -> Arena {
    Arena::new(vec![0; Arena::OVERHEAD + bytes].leak()).unwrap()
}

pub(crate) fn address(text: &str) -> HostAddress {
    text.parse().unwrap()
}

pub(crate) struct Cable {
    pub(crate) mac: MacAddr,
    pub(crate) incoming: VecDeque<Vec<u8>>,
    pub(crate) sent: Vec<Vec<u8>>,
    /// How many of `sent` have been flushed.
    pub(crate) flushed: usize,
    /// It is busy while this many are in `sent`.
    pub(crate) room: usize,
    pub(crate) filter: Vec<MacAddr>,
}

impl Cable {
    pub(crate) fn new(mac: MacAddr) -> Self {
        Self {
            mac,
            incoming: VecDeque::new(),
            sent: vec![],
            flushed: 0,
            room: usize::MAX,
            filter: vec![],
        }
    }

    /// The frames that have been flushed.
    pub(crate) fn take(&mut self) -> Vec<Vec<u8>> {
        self.sent.drain(..std::mem::take(&mut self.flushed)).collect()
    }

    #[track_caller]
    pub(crate) fn assert_filter(&self, expected: &[MacAddr]) {
        let is_same = self.filter.len() == expected.len()
            && expected.iter().all(|mac| self.filter.contains(mac));
        assert!(is_same, "{:?} is not {expected:?}", self.filter);
    }
}

impl Link for Cable {
    fn mac(&self) -> MacAddr {
        self.mac
    }

    fn mtu(&self) -> usize {
        1500
    }

    fn carrier(&mut self) -> bool {
        true
    }

    fn receive<R>(&mut self, read: impl FnOnce(&[u8]) -> R) -> Option<R> {
        self.incoming.pop_front().map(|frame| read(&frame))
    }

    fn transmit(&mut self, len: usize, fill: impl FnOnce(&mut [u8])) -> Result<(), LinkBusy> {
        if self.sent.len() >= self.room {
            return Err(LinkBusy);
        }
        let mut frame = vec![0xee; len];
        fill(&mut frame);
        self.sent.push(frame);
        Ok(())
    }

    fn flush(&mut self) {
        self.flushed = self.sent.len();
    }

    fn set_multicast(&mut self, group: MacAddr, accept: bool) {
        assert_ne!(self.filter.contains(&group), accept, "{group} is set to {accept} twice");
        self.filter.retain(|&old| old != group);
        self.filter.extend(accept.then_some(group));
    }
}

pub(crate) struct Bench {
    pub(crate) interface: Interface,
    pub(crate) cable: Cable,
    pub(crate) now: Instant,
    pub(crate) deadline: Option<Instant>,
}

impl Bench {
    pub(crate) const CONFIG: InterfaceConfig =
        InterfaceConfig::new().with_addresses(4).with_groups(3);

    pub(crate) fn empty(config: InterfaceConfig) -> Self {
        let interface = Interface::new(OWN, &config, arena(config.arena_bytes())).unwrap();
        Self { interface, cable: Cable::new(OWN), now: Instant::from_nanos(1), deadline: None }
    }

    /// An interface that has finished reporting these addresses.
    pub(crate) fn with(addresses: &[HostAddress]) -> Self {
        let mut bench = Self::empty(Self::CONFIG);
        for &address in addresses {
            bench.interface.add_address(address).unwrap();
        }
        bench.settle();
        bench
    }

    pub(crate) fn route(&self, source: &str, destination: &str) -> Hop {
        self.interface.route(ip(source), ip(destination)).unwrap()
    }

    /// What it sends now.
    pub(crate) fn step(&mut self) -> Vec<Vec<u8>> {
        self.deadline = self.interface.transmit(&mut self.cable, self.now);
        self.cable.flush();
        self.cable.take()
    }

    /// What it sends until it has nothing left to do.
    pub(crate) fn settle(&mut self) -> Vec<Vec<u8>> {
        let mut sent = self.step();
        for _ in 0..1000 {
            let Some(due) = self.deadline else { return sent };
            self.now = due;
            sent.extend(self.step());
        }
        panic!("the interface never comes to rest");
    }

    pub(crate) fn wait(&mut self, span: Duration) {
        self.now = self.now.after(span);
    }

    /// What it sends at once in answer to `frame`.
    pub(crate) fn answer(&mut self, frame: &[u8]) -> Result<Vec<Vec<u8>>, Ignored> {
        let outcome = self.interface.receive(frame);
        let sent = self.step();
        assert!(outcome.is_ok() || sent.is_empty(), "an ignored frame was answered");
        outcome.map(|()| sent)
    }
}
