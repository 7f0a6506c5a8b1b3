//! The ConnectX driver on models of its card, on the simulated fabric.

use std::cell::RefCell;
use std::net::IpAddr;
use std::time::Duration;

use bareverbs::{Arena, Capacity, Device, Gid, Instant, Result};
use bareverbs_connectx_model::{Iommu, Model, Options};
use bareverbs_hal::Hca;
use bareverbs_mlx5::{Config, ConnectX};
use bareverbs_shim::sim::{Fabric, SimLink};

use crate::conformance::{Clock, uncounted};

/// A model on the fabric.
pub type Card = Model<SimLink>;

/// The driver on one.
pub type CardDevice = Device<ConnectX<Registers, Iommu<SimLink>, Card>>;

/// It carries RDMA's largest MTU.
const LINK_MTU: u16 = 4200;

/// A config for [`Capacity::host`] and the links that cards have here.
pub const CONFIG: Config = Config::new(Capacity::host()).with_link_mtu(LINK_MTU);

/// A card reports in memory, which nothing announces unless its driver has prepared to sleep. So
/// drivers get to look this often.
const LONGEST_STEP: Duration = Duration::from_micros(250);

/// A card's registers. The model works inside a doorbell's write, and what it allocates there must
/// not count against the driver.
#[derive(Clone, Debug)]
pub struct Registers(Card);

// SAFETY: every access is the model's own.
unsafe impl Hca for Registers {
    fn byte_len(&self) -> usize {
        self.0.byte_len()
    }

    fn read(&self, offset: usize) -> [u8; 4] {
        self.0.read(offset)
    }

    unsafe fn write(&self, offset: usize, value: [u8; 4]) {
        // SAFETY: the caller's duties are the same.
        uncounted(|| unsafe { self.0.write(offset, value) });
    }

    unsafe fn ring(&self, offset: usize, value: [u8; 8]) {
        // SAFETY: the caller's duties are the same.
        uncounted(|| unsafe { self.0.ring(offset, value) });
    }
}

/// A fabric whose clock also runs cards.
#[derive(Debug)]
pub struct Bench {
    /// For software adapters, faults and captures.
    pub fabric: Fabric,
    cards: RefCell<Vec<Card>>,
}

impl Bench {
    /// `seed` is the fabric's.
    pub fn new(seed: u64) -> Self {
        Self { fabric: Fabric::new(seed), cards: RefCell::default() }
    }

    /// Plugs in a card that has just been given power.
    pub fn card(&self, options: Options) -> Card {
        let card = Model::new(self.fabric.link(LINK_MTU.into()), options);
        self.cards.borrow_mut().push(card.clone());
        card
    }

    /// Every card so far.
    pub fn cards(&self) -> Vec<Card> {
        self.cards.borrow().clone()
    }

    /// Runs the cards, and gives the time at which one next has work.
    pub fn poll_cards(&self) -> Option<Instant> {
        self.cards.borrow().iter().filter_map(|card| card.poll(self.fabric.now())).min()
    }
}

impl Clock for Bench {
    fn now(&self) -> Instant {
        self.fabric.now()
    }

    fn sleep_until(&self, limit: Instant) {
        let limit = limit.min(self.now().after(LONGEST_STEP));
        self.fabric.advance(self.poll_cards().map_or(limit, |due| due.min(limit)));
        self.poll_cards();
    }
}

/// The address that the fabric has set aside for a card.
pub fn address(card: &Card) -> IpAddr {
    card.with_link(|link| link.ip())
}

/// Opens the driver on a card.
///
/// # Errors
///
/// Those of [`bareverbs_mlx5::open`].
pub fn open(card: &Card, config: &Config, arena: Arena) -> Result<CardDevice> {
    let seed = Gid::from(address(card)).octets();
    let (hca, delay) = (Registers(card.clone()), card.clone());
    bareverbs_mlx5::open(hca, card.dma(), delay, address(card), seed, config, arena)
}
