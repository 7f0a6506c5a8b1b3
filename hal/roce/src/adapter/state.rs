//! What an adapter is made of, and how one is opened.

use core::fmt;
use core::net::IpAddr;

use bareverbs::{Arena, Device, Guid, Instant, Result, Text};
use bareverbs_hal::{Interface, Link};

use super::qps::Qps;
use crate::cq::Cqs;
use crate::memory::Regions;
use crate::port::EthernetPort;
use crate::random::Random;
use crate::rc::{Env, Role};
use crate::schedule::Schedule;
use crate::{Config, Counters};

/// Opens a device with one port, which has `address` on `link`.
///
/// Keys, QP numbers and first PSNs come from `seed`. Take it from a source of real randomness, and a
/// new one at every start, or peers can guess them. `arena` needs [`Config::arena_bytes`].
///
/// # Errors
///
/// `NoMemory` if the arena is too small, `NotSupported` for an IPv6 address, and `InvalidParameter`
/// for a setting out of its range, an address that no single host can have, or a link whose MTU is
/// below 352.
pub fn open<L: Link>(
    mut link: L,
    address: IpAddr,
    seed: [u8; 16],
    config: &Config,
    arena: Arena,
) -> Result<Device<Adapter<L>>> {
    config.check()?;
    let (capacity, mut random) = (&config.capacity, Random::new(seed));
    let interface = Interface::new(
        link.mac(),
        address,
        config.neighbours,
        config.ping_len.min(link.mtu()),
        arena,
    )?;
    let engine = Engine {
        port: EthernetPort::new(&mut link, address, interface)?,
        qps: Qps::new(arena, capacity.qps(), &mut random)?,
        schedule: Schedule::new(arena, capacity.qps())?,
        env: Env {
            regions: Regions::new(arena, capacity.regions())?,
            cqs: Cqs::new(arena, capacity.cqs())?,
            counters: Counters::default(),
            now: Instant::ZERO,
        },
        epoch: 0,
        roles: ANSWERS_FIRST,
    };
    let (system_image_guid, description) = (engine.port.guid(), config.name.unwrap_or_default());
    let adapter =
        Adapter { link, engine, config: *config, arena, random, system_image_guid, description };
    Device::new(adapter, capacity, arena)
}

impl Config {
    /// The arena bytes with which the adapter and its device can have all of their capacity at
    /// once, every queue at its largest.
    ///
    /// A program that knows that it uses less may give less. If it destroys objects and creates
    /// others of different sizes, it may need more, since the arena cannot close gaps.
    pub const fn arena_bytes(&self) -> usize {
        let capacity = &self.capacity;
        capacity
            .device_bytes()
            .saturating_add(Interface::bytes(self.neighbours, self.ping_len))
            .saturating_add(Qps::bytes(capacity))
            .saturating_add(Schedule::bytes(capacity.qps()))
            .saturating_add(Regions::bytes(capacity.regions()))
            .saturating_add(Cqs::bytes(capacity))
    }
}

/// The software RoCEv2 adapter on a link `L`: the provider of the device that [`open`] gives.
pub struct Adapter<L> {
    pub(super) link: L,
    pub(super) engine: Engine,
    pub(super) config: Config,
    pub(super) arena: Arena,
    pub(super) random: Random,
    pub(super) system_image_guid: Guid,
    pub(super) description: Text,
}

/// All that a frame can change. It is apart from the link, which lends the frame.
pub(super) struct Engine {
    pub(super) port: EthernetPort,
    pub(super) qps: Qps,
    pub(super) schedule: Schedule,
    pub(super) env: Env,
    /// The neighbour table's epoch when the parked QPs last tried.
    pub(super) epoch: u32,
    /// The order in which the halves of QPs get the link.
    pub(super) roles: [Role; 2],
}

/// The peer's window waits on answers, so they normally go before requests.
pub(super) const ANSWERS_FIRST: [Role; 2] = [Role::Responder, Role::Requester];

impl<L> fmt::Debug for Adapter<L> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Adapter")
            .field("interface", &self.engine.port.interface)
            .finish_non_exhaustive()
    }
}

/// What [`Device::view`] gives for an [`Adapter`].
#[derive(Debug)]
pub struct AdapterView<'a, L>(pub(super) &'a mut Adapter<L>);

impl<'a, L> AdapterView<'a, L> {
    /// What the adapter has sent, received and dropped.
    pub fn counters(&self) -> Counters {
        self.0.engine.env.counters
    }

    /// The link.
    pub fn link(self) -> &'a mut L {
        &mut self.0.link
    }
}
