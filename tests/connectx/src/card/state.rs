//! A card's state, its clocks, and its reset.

use std::collections::{BTreeMap, VecDeque};
use std::mem;
use std::ops::Range;
use std::time::Duration;

use bareverbs::{Arena, Instant, Mtu};
use bareverbs_hal::{Link, MacAddr};

use crate::bus::Bus;
use crate::counters::Counters;
use crate::cq::Cqs;
use crate::faults::Faults;
use crate::memory::Memory;
use crate::parts::addresses::Addresses;
use crate::parts::command_queue::CommandQueue;
use crate::parts::command_queue::LoggedCommand;
use crate::parts::cq::Cq;
use crate::parts::eq::Eq;
use crate::parts::ethernet::{Rq, Sq};
use crate::parts::firmware::Firmware;
use crate::parts::objects::Objects;
use crate::parts::pages::Pages;
use crate::parts::physical_port::PhysicalPort;
use crate::parts::qp::Qp;
use crate::parts::receives::Rmp;
use crate::parts::steering::Steering;
use crate::port::{NoNeighbours, Outbox, Ports};
use crate::transport::{Env, Srqs};
use crate::violation::Report;

/// How long the firmware takes to start.
const BOOT_TIME: Duration = Duration::from_millis(10);

/// What kind of card it is.
#[derive(Clone, Copy, Debug, Default)]
pub struct Options {
    pub(crate) manages_eswitch: bool,
    pub(crate) scatters_pages: bool,
}

impl Options {
    /// Sets whether it reports `eswitch_manager`, and so takes unicast frames only for the L2 table's
    /// addresses.
    #[must_use]
    pub const fn with_eswitch_manager(mut self, manages_eswitch: bool) -> Self {
        self.manages_eswitch = manages_eswitch;
        self
    }

    /// Sets whether its [`Iommu`](crate::Iommu) maps no two pages of a program's memory next to each
    /// other.
    #[must_use]
    pub const fn with_scattered_pages(mut self, scatters_pages: bool) -> Self {
        self.scatters_pages = scatters_pages;
        self
    }
}

/// What a card holds, and has counted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Summary {
    /// Whether it is between `ENABLE_HCA` and `DISABLE_HCA`.
    pub is_enabled: bool,
    /// The objects of all kinds that it has.
    pub objects: usize,
    /// Those that were left for its last `TEARDOWN_HCA` to destroy.
    pub objects_at_teardown: usize,
    /// The firmware pages that it holds.
    pub pages: usize,
    /// Its events that asked for pages.
    pub page_requests: u64,
    /// Its events that offered pages back.
    pub page_offers: u64,
    /// Send doorbells of QPs.
    pub doorbells: u64,
    /// WQEs of QPs' send queues that it has read.
    pub wqes: u64,
    /// Resets of any kind.
    pub resets: u64,
}

/// What `TEARDOWN_HCA` destroys, but for the keys.
#[derive(Default)]
pub(super) struct Resources {
    pub(super) objects: Objects,
    pub(super) eqs: BTreeMap<u32, Eq>,
    pub(super) cqs: BTreeMap<u32, Cq>,
    pub(super) qps: BTreeMap<u32, Box<Qp>>,
    pub(super) rmps: BTreeMap<u32, Rmp>,
    pub(super) sqs: BTreeMap<u32, Sq>,
    pub(super) rqs: BTreeMap<u32, Rq>,
    pub(super) steering: Steering,
    pub(super) addresses: Addresses,
    /// Frames on their way from the card to itself.
    pub(super) looped: VecDeque<Vec<u8>>,
}

pub(crate) struct Card {
    pub(super) options: Options,
    pub(super) mac: MacAddr,
    pub(crate) report: Report,
    pub(crate) log: Vec<LoggedCommand>,
    pub(crate) faults: Faults,
    pub(super) counts: Summary,

    pub(crate) is_bus_master: bool,
    pub(super) is_held_in_reset: bool,
    /// How far delays have put the firmware's clock ahead of the wire's.
    skew: Duration,
    pub(super) ready_at: Instant,
    /// The first halves of doorbells that come in two writes, by their offsets.
    pub(super) halves: BTreeMap<usize, [u8; 4]>,
    pub(super) interrupts: u32,

    pub(super) queue: CommandQueue,
    pub(super) firmware: Firmware,
    pub(super) pages: Pages,
    pub(super) port: PhysicalPort,
    pub(super) own: Resources,

    pub(super) env: Env,
    pub(super) ports: Ports,
    pub(super) outbox: Outbox,
    /// Frames for the link.
    pub(crate) egress: VecDeque<Vec<u8>>,
}

impl Card {
    pub(crate) fn new(link: &mut impl Link, options: Options) -> Self {
        let report = Report::default();
        let env = Env {
            memory: Memory::new(report.clone()),
            cqs: Cqs::default(),
            srqs: Srqs::new(Arena::heap(), 0).expect("the heap has room"),
            routes: Arena::heap().block(1, |_| None).expect("the heap has room"),
            has_sent_unreliably: false,
            counters: Counters::default(),
            now: Instant::ZERO,
        };
        Self {
            options,
            mac: link.mac(),
            report,
            log: Vec::new(),
            faults: Faults::default(),
            counts: Summary::default(),
            is_bus_master: true,
            is_held_in_reset: false,
            skew: Duration::ZERO,
            ready_at: Instant::ZERO.after(BOOT_TIME),
            halves: BTreeMap::new(),
            interrupts: 0,
            queue: CommandQueue::default(),
            firmware: Firmware::default(),
            pages: Pages::default(),
            port: PhysicalPort::new(link.mtu(), link.carrier()),
            own: Resources::default(),
            env,
            ports: Ports { staged: None, mtu: Mtu::B256, carrier: true, interface: NoNeighbours },
            outbox: Outbox { frames: Vec::new(), udp_source_port: link.udp_source_port() },
            egress: VecDeque::new(),
        }
    }

    pub(super) fn bus(&self) -> &Bus {
        &self.env.memory.bus
    }

    pub(crate) fn bus_mut(&mut self) -> &mut Bus {
        &mut self.env.memory.bus
    }

    /// Whether it may touch memory.
    pub(super) fn is_alive(&self) -> bool {
        self.is_bus_master && !self.faults.is_fatal
    }

    pub(super) fn firmware_time(&self) -> Instant {
        self.env.now.after(self.skew)
    }

    pub(crate) fn set_time(&mut self, now: Instant) {
        self.env.now = self.env.now.max(now);
        self.run_commands();
    }

    /// Moves only the firmware's clock, since the peers on the wire have not waited.
    pub(crate) fn pass_time(&mut self, span: Duration) {
        self.skew += span;
        self.run_commands();
    }

    pub(crate) fn deadline(&self) -> Option<Instant> {
        let command =
            self.queue.next_due().map(|due| self.env.now.after(due.since(self.firmware_time())));
        let timers = self.own.qps.values().filter_map(|qp| qp.transport.deadline());
        timers.chain(command).min().filter(|_| self.is_alive())
    }

    pub(crate) fn take_interrupts(&mut self) -> u32 {
        mem::take(&mut self.interrupts)
    }

    pub(crate) fn summary(&self) -> Summary {
        Summary {
            is_enabled: self.firmware.is_enabled(),
            objects: self.own.objects.len(),
            pages: self.pages.len(),
            ..self.counts
        }
    }

    pub(super) fn destroy_resources(&mut self) {
        self.own = Resources::default();
        self.env.memory.keys.clear();
        self.port.reset();
    }

    pub(crate) fn reset(&mut self) {
        self.destroy_resources();
        (self.queue, self.firmware, self.pages) = Default::default();
        (self.faults.is_fatal, self.faults.frozen_counter) = (false, None);
        (self.halves, self.egress, self.interrupts) = Default::default();
        self.ready_at = self.firmware_time().after(BOOT_TIME);
        self.counts.resets += 1;
    }

    pub(crate) fn hold_in_reset(&mut self, is_held: bool) {
        match (mem::replace(&mut self.is_held_in_reset, is_held), is_held) {
            (false, true) => self.reset(),
            (true, false) => self.ready_at = self.firmware_time().after(BOOT_TIME),
            _ => {}
        }
    }

    /// Something that may yet read or write these bus addresses.
    pub(crate) fn user_of(&self, range: &Range<u64>) -> Option<String> {
        let key = || self.env.memory.keys.iter().find(|(_, key)| key.reaches(range));
        (self.pages.reaches(range).then(|| "the firmware".to_owned()))
            .or_else(|| self.queue.reaches(range).then(|| "an unfinished command".to_owned()))
            .or_else(|| self.own.objects.user_of(range).map(|id| id.to_string()))
            .or_else(|| key().map(|(index, _)| format!("Mkey {index:#x}")))
    }
}
