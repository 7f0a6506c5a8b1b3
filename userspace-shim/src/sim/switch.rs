//! The switch: frames in flight, each station's inbox and carrier, and the clock.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use bareverbs::Instant;
use bareverbs_hal::MacAddr;

use super::bottleneck::SlowPort;
use super::dice::Dice;
use super::{Faults, Stats};
use crate::pcap::Recorder;

/// The most frames that wait for one station.
const INBOX: usize = 4096;
/// No span of a fault is longer, so that arithmetic on it cannot overflow.
const LONGEST: Duration = Duration::from_secs(365 * 24 * 3600);

pub(super) type Filter = Box<dyn FnMut(&[u8]) -> bool + Send>;

pub(super) struct Station {
    pub(super) mac: MacAddr,
    pub(super) max_frame: usize,
    pub(super) inbox: VecDeque<Vec<u8>>,
    /// Its port, if that is slow.
    pub(super) port: Option<SlowPort>,
    /// The test has not unplugged it.
    pub(super) plugged: bool,
    /// A flap has it down.
    flapped: bool,
    next_flap: Option<Instant>,
}

impl Station {
    pub(super) fn carrier(&self) -> bool {
        self.plugged && !self.flapped
    }
}

/// Which cable a frame is on, by its station.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Leg {
    /// Only on a slow port does this take time.
    From(usize),
    To(usize),
}

/// Ordered by arrival, and then by departure.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct InFlight {
    arrival: Instant,
    serial: u64,
    leg: Leg,
    frame: Vec<u8>,
}

pub(super) struct Switch {
    pub(super) now: Instant,
    pub(super) dice: Dice,
    pub(super) stations: Vec<Station>,
    pub(super) stats: Stats,
    pub(super) filter: Option<Filter>,
    pub(super) tap: Option<Recorder>,
    faults: Faults,
    in_flight: BinaryHeap<Reverse<InFlight>>,
    serial: u64,
}

/// The switch, as the fabric and its links share it.
#[derive(Clone)]
pub(super) struct SharedSwitch(Arc<Mutex<Switch>>);

impl SharedSwitch {
    pub(super) fn new(seed: u64) -> Self {
        Self(Arc::new(Mutex::new(Switch {
            now: Instant::ZERO,
            dice: Dice(seed),
            stations: Vec::new(),
            stats: Stats::default(),
            filter: None,
            tap: None,
            faults: Faults::new(),
            in_flight: BinaryHeap::new(),
            serial: 0,
        })))
    }

    pub(super) fn lock(&self) -> MutexGuard<'_, Switch> {
        // A filter that asserts may have panicked, and devices still send as they are dropped.
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Switch {
    pub(super) fn attach(&mut self, mac: MacAddr, max_frame: usize) {
        let next_flap = self.next_flap(false);
        self.stations.push(Station {
            mac,
            max_frame,
            inbox: VecDeque::new(),
            port: None,
            plugged: true,
            flapped: false,
            next_flap,
        });
    }

    pub(super) fn set_faults(&mut self, faults: Faults) {
        self.faults = faults;
        for index in 0..self.stations.len() {
            self.flap(index, false);
        }
    }

    fn flap(&mut self, index: usize, down: bool) {
        self.stations[index].next_flap = self.next_flap(down);
        self.stations[index].flapped = down;
    }

    fn next_flap(&mut self, is_down: bool) -> Option<Instant> {
        let (up, down) = self.faults.flaps?;
        let mean = if is_down { down } else { up }.clamp(Duration::from_micros(1), LONGEST);
        Some(self.now.after(mean / 2 + self.dice.up_to(mean)))
    }

    /// Whether a link has no room for the frame that it is being offered.
    pub(super) fn refuses(&mut self, from: usize) -> bool {
        let is_busy = self.dice.chance(self.faults.busy)
            || self.stations[from].port.as_ref().is_some_and(|port| port.is_busy(self.now));
        self.stats.refused += u64::from(is_busy);
        is_busy
    }

    pub(super) fn send(&mut self, from: usize, frame: &[u8]) {
        self.stats.sent += 1;
        if !self.stations[from].carrier() {
            return self.stats.no_carrier += 1;
        }
        if let Some(tap) = &mut self.tap {
            tap.record(self.now.since(Instant::ZERO), frame);
        }
        if self.filter.as_mut().is_some_and(|passes| !passes(frame)) {
            return self.stats.lost += 1;
        }
        match self.stations[from].port.as_mut().map(|port| port.take(frame, self.now)) {
            Some(wait) => self.schedule(Leg::From(from), frame.to_vec(), wait),
            None => self.forward(from, frame),
        }
    }

    fn forward(&mut self, from: usize, frame: &[u8]) {
        let destination = frame.first_chunk().map_or(MacAddr::BROADCAST, |&mac| MacAddr::new(mac));
        let mut is_addressed = false;
        for to in 0..self.stations.len() {
            if self.stations[to].mac == destination || destination.is_multicast() && to != from {
                is_addressed = true;
                self.carry(to, frame.to_vec());
            }
        }
        self.stats.misaddressed += u64::from(!is_addressed);
    }

    /// Puts a frame on its way to one station, through the faults.
    fn carry(&mut self, to: usize, mut frame: Vec<u8>) {
        let faults = self.faults;
        if self.dice.chance(faults.loss) {
            return self.stats.lost += 1;
        }
        let wait = self.stations[to].port.as_mut().map_or(Some(Duration::ZERO), |port| {
            port.admit(&mut frame, self.now, &mut self.dice, &mut self.stats)
        });
        let Some(wait) = wait else { return };
        if self.dice.chance(faults.duplication) {
            self.stats.duplicated += 1;
            self.launch(to, frame.clone(), wait, true);
        }
        if self.dice.chance(faults.corruption) && !frame.is_empty() {
            self.stats.corrupted += 1;
            let bit = self.dice.below(frame.len() * 8);
            frame[bit / 8] ^= 1 << (bit % 8);
        }
        let is_late = self.dice.chance(faults.reordering);
        self.stats.reordered += u64::from(is_late);
        self.launch(to, frame, wait, is_late);
    }

    fn launch(&mut self, to: usize, frame: Vec<u8>, wait: Duration, is_late: bool) {
        let latency = self.faults.latency.min(LONGEST);
        let delay = if is_late { self.dice.up_to(latency * 10) } else { Duration::ZERO };
        self.schedule(Leg::To(to), frame, wait + latency + delay);
    }

    fn schedule(&mut self, leg: Leg, frame: Vec<u8>, span: Duration) {
        self.serial += 1;
        let (arrival, serial) = (self.now.after(span), self.serial);
        self.in_flight.push(Reverse(InFlight { arrival, serial, leg, frame }));
    }

    /// When something next happens in the switch.
    pub(super) fn next_event(&self) -> Option<Instant> {
        let arrival = self.in_flight.peek().map(|Reverse(next)| next.arrival);
        let flaps = self.stations.iter().filter_map(|station| station.next_flap);
        flaps.chain(arrival).min()
    }

    /// Moves the clock on to `time`, and does all that is due by then.
    pub(super) fn advance(&mut self, time: Instant) {
        self.now = self.now.max(time);
        for index in 0..self.stations.len() {
            if self.stations[index].next_flap.is_some_and(|due| due <= self.now) {
                self.flap(index, !self.stations[index].flapped);
            }
        }
        while self.in_flight.peek().is_some_and(|Reverse(next)| next.arrival <= self.now) {
            let Some(Reverse(InFlight { leg, frame, .. })) = self.in_flight.pop() else { break };
            match leg {
                Leg::From(from) => self.forward(from, &frame),
                Leg::To(to) => self.deliver(to, frame),
            }
        }
    }

    fn deliver(&mut self, to: usize, frame: Vec<u8>) {
        let station = &mut self.stations[to];
        if !station.carrier() {
            self.stats.no_carrier += 1;
        } else if frame.len() > station.max_frame || station.inbox.len() >= INBOX {
            self.stats.overrun += 1;
        } else {
            self.stats.delivered += 1;
            station.inbox.push_back(frame);
        }
    }
}
