//! Starting a node, and starting it again.

use std::collections::BTreeSet;
use std::net::{IpAddr, Ipv6Addr};
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context, Result};
use bareverbs::{Arena, Capacity, Cq, Listener, Memory, Mtu, Pd, Port, Qpn};
use bareverbs_hal::{Link, MacAddr};
use bareverbs_roce::{Config, Counters};
use bareverbs_shim::sim::{self, Bottleneck, Fabric, SimLink};

use super::shelf::Shelf;
use super::table::Table;
use crate::dice::Dice;
use crate::estate::Estate;
use crate::slab::MAX_SEGMENTS;
use crate::tally::Tally;

/// Where every node listens.
pub(crate) const PORT: u16 = 7471;
pub(crate) const MAX_DEPTH: u32 = 48;
pub(crate) const MAX_INLINE: u32 = 96;
pub(crate) const MAX_READS: u8 = 8;

pub(crate) struct Node {
    pub(crate) device: sim::Node,
    pub(crate) mac: MacAddr,
    /// One of IPv4, and one of IPv6.
    pub(crate) addresses: [IpAddr; 2],
    pub(crate) mtu: Mtu,
    pub(crate) pd: Pd,
    /// They start small, and grow when they refuse a request.
    pub(crate) cqs: [Cq; 2],
    pub(crate) listeners: Vec<Listener>,
    pub(crate) shelf: Option<Shelf>,
    /// Its port's one raw Ethernet QP is in use.
    pub(crate) takes_frames: bool,
    /// The numbers of its QPs since it started, and before that.
    qpns: [BTreeSet<Qpn>; 2],
    pub(super) capacity: Capacity,
    /// How much of each table is in use.
    pub(super) held: [u32; Table::ALL.len()],
    pub(super) next_address: u64,
    pub(super) arena: Arena,
    /// What the arena has free with no device, and with an empty one.
    pub(super) free_bytes: [Option<usize>; 2],
    pub(super) ballast: Vec<Memory>,
    pub(super) estate: Rc<Estate>,
    pub(super) tally: Rc<Tally>,
}

/// Most nodes are short of something.
fn config(dice: &mut Dice) -> Config {
    let qps = dice.u32(60..=100);
    let mut room =
        |scarce, ample| if dice.one_in(4) { dice.u32(scarce..=2 * scarce) } else { ample };
    let capacity = Capacity::new()
        .with_qps(qps)
        .with_regions(room(60, 2 * qps + 8))
        .with_windows(room(6, qps))
        .with_address_handles(room(5, qps))
        .with_attachments(room(1, qps))
        .with_endpoints(room(8, qps))
        .with_events(room(1, 256))
        .with_cqs(3)
        .with_cq_depth(2 * MAX_DEPTH * qps)
        .with_srqs(1)
        .with_listeners(4)
        .with_queue_depth(MAX_DEPTH)
        .with_segments(MAX_SEGMENTS)
        .with_inline_bytes(MAX_INLINE)
        .with_reads(MAX_READS.into());
    Config::new(capacity)
        .with_addresses(2)
        .with_congestion_control(!dice.one_in(4))
        .with_neighbours(dice.of(&[2, 4, 16]))
        .with_window(dice.of(&[1, 2, 3, 7, 16, 64, 64, 500]))
        .with_ack_delay(Duration::from_micros(dice.of(&[0, 0, 200])))
}

impl Node {
    pub(crate) fn boot(
        link: SimLink,
        dice: &mut Dice,
        estate: &Rc<Estate>,
        tally: &Rc<Tally>,
    ) -> Result<Self> {
        let (config, arena, mac) = (config(dice), estate.take_arena()?, link.mac());
        let host = mac.octets()[5].into();
        let addresses = [link.ip(), Ipv6Addr::new(0x2001, 0xdb8, 0, 0, 0, 0, 0, host).into()];
        let (seed, unused) = (dice.u128(..).to_le_bytes(), arena.free_bytes());
        let mut device = bareverbs_roce::open(link, addresses[0], seed, &config, arena)?;
        device.view().add_address(Port::FIRST, addresses[1])?;
        let (free_bytes, mut listeners) = ([unused, arena.free_bytes()], Vec::new());
        for ip in addresses {
            listeners.push(device.listen((ip, PORT), dice.of(&[1, 2, 8]))?);
            listeners.push(device.listen_datagrams((ip, PORT), 2)?);
        }
        let mut node = Self {
            mtu: device.query_port(Port::FIRST)?.active_mtu().context("the port has no MTU")?,
            pd: device.create_pd()?,
            cqs: [device.create_cq(16)?, device.create_cq(16)?],
            device,
            mac,
            addresses,
            listeners,
            shelf: None,
            takes_frames: false,
            qpns: Default::default(),
            capacity: *config.capacity(),
            held: [0; _],
            next_address: dice.u64(..1 << 48) << 12,
            arena,
            free_bytes,
            ballast: Vec::new(),
            estate: estate.clone(),
            tally: tally.clone(),
        };
        node.shelf = Some(node.create_shelf()?);
        Ok(node)
    }

    /// Takes its link away, and leaves it one that leads nowhere.
    pub(crate) fn unplug(&mut self, fabric: &Fabric) -> SimLink {
        let mut dead = fabric.link(self.device.view().link().mtu());
        dead.set_carrier(false);
        std::mem::replace(self.device.view().link(), dead)
    }

    /// Gives a new device with the old one's addresses.
    pub(crate) fn reboot(mut self, link: SimLink, dice: &mut Dice) -> Result<Self> {
        let [mut recent, mut former] = std::mem::take(&mut self.qpns);
        let (estate, tally) = (self.estate.clone(), self.tally.clone());
        former.append(&mut recent);
        self.retire()?;
        Ok(Self { qpns: [recent, former], ..Self::boot(link, dice, &estate, &tally)? })
    }

    /// Notes the number of a new QP. Says whether, by rare chance, it was in use before a restart: a
    /// peer may still send to it, and no protocol could tell those packets from the right ones.
    pub(crate) fn is_haunted(&mut self, qpn: Qpn) -> bool {
        let [recent, former] = &mut self.qpns;
        recent.insert(qpn);
        former.contains(&qpn)
    }

    pub(crate) fn throttle(&mut self, bottleneck: Option<Bottleneck>) {
        self.device.view().link().set_bottleneck(bottleneck);
    }

    pub(crate) fn counters(&mut self) -> Counters {
        self.device.view().counters()
    }
}
