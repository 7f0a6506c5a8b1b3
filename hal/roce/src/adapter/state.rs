//! What an adapter is made of, and how one is opened.

use core::fmt;

use bareverbs::provider::Part;
use bareverbs::{Ah, Arena, Device, Error, Guid, Instant, Mtu, Result, Status, Text};
use bareverbs_hal::{HostAddress, Link, Random};

use super::delay::AckDelay;
use super::groups::Groups;
use super::management::Management;
use super::qps::Qps;
use crate::config::Cnps;
use crate::cq::Cqs;
use crate::memory::Memory;
use crate::port::{EthernetPort, Loopback, Ports, Route};
use crate::schedule::Schedule;
use crate::transport::{Env, Role, Srqs};
use crate::{Config, Counters};

/// Opens a device with one port, which has `address` on `link`. Its
/// [view](crate::AdapterView::add_address) can add more.
///
/// Keys, QP numbers and first PSNs come from `seed`. Take it from a source of real randomness, and a
/// new one at every start, or peers can guess them. `arena` needs [`Config::arena_bytes`].
///
/// # Errors
///
/// `NoMemory` if the arena is too small, and `InvalidParameter` for a setting out of its range, an
/// address that no single host can have, or a link whose MTU is below 352.
pub fn open<L: Link>(
    link: L,
    address: impl Into<HostAddress>,
    seed: [u8; 16],
    config: &Config,
    arena: Arena,
) -> Result<Device<Adapter<L>>> {
    open_ports([(link, address.into())], seed, config, arena)
}

/// Opens a device with a port for each link and its address, numbered from 1.
///
/// # Errors
///
/// `InvalidParameter` for no links or more than [`Config::with_ports`] allows,
/// `InvalidParameterMix` if one of several has a [tenancy](Link::tenancy), and those of [`open`].
pub fn open_ports<L: Link, const PORTS: usize>(
    mut links: [(L, HostAddress); PORTS],
    seed: [u8; 16],
    config: &Config,
    arena: Arena,
) -> Result<Device<Adapter<L, PORTS>>> {
    config.check()?;
    if config.controls_congestion {
        Part::Congestion.note_use();
    }
    if !(1..=config.ports).contains(&PORTS) {
        return Err(Error::new(Status::InvalidParameter, "ports"));
    }
    let tenant = links.iter_mut().find_map(|(link, _)| Some(link.tenancy()?.number()));
    if tenant.is_some() && PORTS > 1 {
        return Err(Error::new(Status::InvalidParameterMix, "a shared link must be the only port"));
    }
    let (capacity, mut random) = (&config.capacity, Random::new(seed));
    let ports = Ports::new(arena, config, &mut links)?;
    let guid = ports.iter().next().map_or(Guid::new(0), EthernetPort::guid);
    let mtu = ports.iter().map(|port| port.mtu).max().filter(|_| config.has_loopback);
    let engine = Engine {
        ports,
        qps: Qps::new(arena, capacity.qps(), tenant, &mut random)?,
        schedule: Schedule::new(arena, capacity.qps())?,
        groups: Groups::new(arena, capacity.attachments())?,
        management: Management::new(),
        env: Env {
            memory: Memory::new(arena, capacity)?,
            cqs: Cqs::new(arena, capacity.cqs())?,
            srqs: Srqs::new(arena, capacity.srqs())?,
            routes: arena.block(capacity.address_handles() as usize, |_| None)?,
            has_sent_unreliably: false,
            counters: Counters::default(),
            now: Instant::ZERO,
        },
        epoch: 0,
        review: Review::default(),
        roles: ANSWERS_FIRST,
        ack_delay: AckDelay::new(config.ack_delay),
        cnps: config.cnps,
    };
    let adapter = Adapter {
        links: links.map(|(link, _)| link),
        loopback: Loopback::new(arena, mtu)?,
        engine,
        config: *config,
        arena,
        random,
        guid,
        system_image_guid: guid,
        description: config.name.unwrap_or_default(),
    };
    Device::new(adapter, capacity, arena)
}

impl Config {
    /// The arena bytes with which the adapter and its device can have all of their capacity at
    /// once, every queue at its largest.
    ///
    /// A program that knows that it uses less may give less. It needs more to resize a queue, for
    /// three words per page or run of a physical region, and if it destroys objects and creates others
    /// of different sizes, since the arena cannot close gaps.
    pub const fn arena_bytes(&self) -> usize {
        let capacity = &self.capacity;
        capacity
            .device_bytes()
            .saturating_add(Ports::bytes(self))
            .saturating_add(Loopback::bytes(if self.has_loopback {
                Some(Mtu::B4096)
            } else {
                None
            }))
            .saturating_add(Qps::bytes(capacity))
            .saturating_add(Schedule::bytes(capacity.qps()))
            .saturating_add(Groups::bytes(capacity.attachments()))
            .saturating_add(Memory::bytes(capacity))
            .saturating_add(Cqs::bytes(capacity))
            .saturating_add(Srqs::bytes(capacity))
            .saturating_add(Arena::bytes_for::<Option<(Ah, Route)>>(
                capacity.address_handles() as usize
            ))
    }
}

/// The software RoCEv2 adapter on links `L`: the provider of the device that [`open`] gives.
///
/// Its [provider data](bareverbs::Device::provider_data) is for reading:
///
/// | Object | Words |
/// |---|---|
/// | device | the MAC addresses of its first eight ports |
/// | PD | none |
/// | CQ | the address of its ring of `WorkCompletion`s, the ring's length, and the slot of the oldest |
/// | address handle | the MAC address that its frames go to, or 0 until one has gone; their UDP source port |
/// | QP | the same two; how many requests its send queue holds |
/// | SRQ | how many receives wait in it |
pub struct Adapter<L, const PORTS: usize = 1> {
    pub(super) links: [L; PORTS],
    pub(super) loopback: Loopback,
    pub(super) engine: Engine,
    pub(super) config: Config,
    pub(super) arena: Arena,
    pub(super) random: Random,
    pub(super) guid: Guid,
    pub(super) system_image_guid: Guid,
    pub(super) description: Text,
}

/// All that a frame can change. It is apart from the links, which lend the frames.
pub(super) struct Engine {
    pub(super) ports: Ports,
    pub(super) qps: Qps,
    pub(super) schedule: Schedule,
    pub(super) groups: Groups,
    pub(super) management: Management,
    pub(super) env: Env,
    /// The sum of the interfaces' epochs when the parked QPs last tried.
    pub(super) epoch: u32,
    pub(super) review: Review,
    /// The order in which the halves of QPs get the links.
    pub(super) roles: [Role; 2],
    pub(super) ack_delay: AckDelay,
    pub(super) cnps: Cnps,
}

/// Where the reviews of routes stand.
#[derive(Default)]
pub(super) struct Review {
    pub(super) next: Instant,
    /// The sum of the interfaces' epochs when routes were left waiting for answers.
    pub(super) waiting_since: Option<u32>,
}

/// The peer's window waits on answers, so they normally go before requests.
pub(super) const ANSWERS_FIRST: [Role; 2] = [Role::Responder, Role::Requester];

impl<L, const PORTS: usize> fmt::Debug for Adapter<L, PORTS> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Adapter").field("guid", &self.guid).finish_non_exhaustive()
    }
}
