//! Two software adapters, and a wire between them that the input runs.
//!
//! The nodes make the messages, so those have the right keys, PSNs and ids. The wire holds each until
//! the input has it passed on, lost, damaged or repeated. No time passes unless the input says so.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bareverbs::{Capacity, ConnectParams, Instant, QpSizes};
use bareverbs_hal::Link;
use bareverbs_roce::Config;
use bareverbs_shim::sim::{Fabric, Faults, SimLink};

use crate::input::Input;
use crate::mend::{Layout, has_right_checksums, mend_checksums, mend_lengths};
use crate::mutate::{mutate, substitute};
use crate::packet::{BTH, IP};
use crate::support::{JUMBO, Pair, Side};

/// Small tables, which are quick to make and to fill.
pub(crate) const CAPACITY: Capacity = Capacity::host()
    .with_pds(2)
    .with_regions(32)
    .with_cqs(2)
    .with_qps(8)
    .with_srqs(1)
    .with_address_handles(8)
    .with_windows(2)
    .with_attachments(4)
    .with_reads(4)
    .with_listeners(3)
    .with_endpoints(6)
    .with_agents(3)
    .with_events(8)
    .with_clients(0)
    .with_lanes(0);
pub(crate) const QUEUES: QpSizes = QpSizes::new(8, 8);
/// The nodes' addresses, which are the first that a fabric gives out.
pub(crate) const ADDRESSES: [[u8; 4]; 2] = [[198, 18, 0, 1], [198, 18, 0, 2]];

const STRANGER: [u8; 4] = [198, 18, 0, 66];
/// More rounds than this with no end in sight are a hang.
const PATIENCE: usize = 100_000;
/// The most frames that wait, and that are kept to be repeated.
const KEPT: usize = 48;

/// Which frames wait for the input. The others pass at once.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Holds {
    All,
    Roce,
    Nothing,
}

/// What the switch's filter has taken from the nodes.
#[derive(Default)]
struct Tap {
    frames: VecDeque<Vec<u8>>,
    is_ours_next: bool,
}

/// What became of a frame.
pub(crate) struct Fate {
    /// The node that it reached, or the last if it reached both.
    pub(crate) to: usize,
    pub(crate) is_dropped: bool,
}

pub(crate) struct Meddler {
    pub(crate) pair: Pair,
    /// Checks each frame that a node sends.
    pub(crate) inspect: fn(&[u8]),
    /// Whether a raw Ethernet QP may take frames that the adapter would drop.
    pub(crate) has_raw_qp: bool,
    holds: Holds,
    link: SimLink,
    tap: Arc<Mutex<Tap>>,
    held: VecDeque<Vec<u8>>,
    past: VecDeque<Vec<u8>>,
}

impl Meddler {
    /// The second node has the smaller MTU.
    pub(crate) fn new(config: &Config, holds: Holds) -> Self {
        let (fabric, tap) = (Fabric::new(1), Arc::new(Mutex::new(Tap::default())));
        fabric.set_faults(Faults::new().with_latency(Duration::ZERO));
        let [a, b] = [JUMBO, 1500]
            .map(|mtu| Side::sized(fabric.node_with(config, mtu).unwrap(), 64, QUEUES));
        let (link, filter) = (fabric.link(JUMBO), tap.clone());
        fabric.set_filter(move |frame| {
            let tap = &mut *filter.lock().unwrap();
            tap.frames.extend((!tap.is_ours_next).then(|| frame.to_vec()));
            std::mem::take(&mut tap.is_ours_next)
        });
        let (pair, held, past) = (Pair { fabric, a, b }, VecDeque::new(), VecDeque::new());
        Self { pair, inspect: |_| {}, has_raw_qp: false, holds, link, tap, held, past }
    }

    pub(crate) const fn side(&mut self, node: usize) -> &mut Side {
        if node == 0 { &mut self.pair.a } else { &mut self.pair.b }
    }

    /// Polls both nodes until neither has work for now, and says when one next has.
    fn poll(&mut self) -> Option<Instant> {
        let now = self.pair.fabric.now();
        let mut dues =
            (0..PATIENCE).map(|_| Instant::earliest(self.pair.a.poll(now), self.pair.b.poll(now)));
        dues.find(|due| due.is_none_or(|due| due > now)).expect("a node keeps asking to be polled")
    }

    /// Hands a frame over, and checks that it is counted. Gives `None` if it reaches no node.
    pub(crate) fn deliver(&mut self, frame: &[u8]) -> Option<Fate> {
        // What a node has yet to loop back to itself would be counted too.
        self.poll();
        let before = [0, 1].map(|node| self.side(node).counters());
        self.tap.lock().unwrap().is_ours_next = true;
        self.link.transmit(frame.len(), |to| to.copy_from_slice(frame)).unwrap();
        self.pair.fabric.advance(self.pair.fabric.now());
        while self.link.receive(|_| {}).is_some() {}
        self.poll();
        let fates = [0, 1].map(|to| {
            let (before, after) = (before[to], self.side(to).counters());
            let received = after.received - before.received;
            let dropped = after.dropped.total() - before.dropped.total();
            assert!(dropped <= received, "{frame:02x?} gave {after:?}");
            let may_pass = received == 0 || self.has_raw_qp || has_right_checksums(frame);
            assert!(dropped > 0 || may_pass, "{frame:02x?} has a wrong checksum, and was taken");
            (received > 0).then_some(Fate { to, is_dropped: dropped > 0 })
        });
        fates.into_iter().flatten().next_back()
    }

    /// Runs the nodes until nothing is left to do for now, and says when there next is.
    pub(crate) fn settle(&mut self) -> Option<Instant> {
        for _ in 0..PATIENCE {
            let due = self.poll();
            let sent = std::mem::take(&mut self.tap.lock().unwrap().frames);
            if sent.is_empty() {
                return due;
            }
            sent.into_iter().for_each(|frame| self.carry(frame));
        }
        panic!("the nodes keep answering each other");
    }

    fn carry(&mut self, frame: Vec<u8>) {
        let mut sound = frame.clone();
        mend_lengths(&mut sound);
        mend_checksums(&mut sound);
        assert_eq!(frame, sound, "a node has sent a wrong length or checksum");
        assert!(
            ADDRESSES.iter().any(|ip| frame[6..12] == [&[2, 0], &ip[..]].concat()),
            "{frame:02x?}"
        );
        (self.inspect)(&frame);
        let is_roce = Layout::of(&frame).and_then(|layout| layout.bth(&frame)).is_some();
        if self.holds == Holds::All || self.holds == Holds::Roce && is_roce {
            keep(&mut self.held, frame);
        } else {
            self.deliver(&frame);
        }
    }

    /// Runs the nodes for `span`, and says whether they have no timer left.
    pub(crate) fn wait(&mut self, span: Duration) -> bool {
        let end = self.pair.fabric.now().after(span);
        for _ in 0..PATIENCE {
            let due = self.settle();
            self.pair.fabric.advance(due.map_or(end, |due| due.min(end)));
            if due.is_none_or(|due| due > end) {
                return due.is_none();
            }
        }
        panic!("the nodes' timers never end");
    }

    /// The oldest frame that waits.
    pub(crate) fn take(&mut self) -> Option<Vec<u8>> {
        self.settle();
        self.held.pop_front().inspect(|frame| keep(&mut self.past, frame.clone()))
    }

    /// Any of the latest that have been taken.
    pub(crate) fn recall(&self, input: &mut Input<'_>) -> Option<Vec<u8>> {
        self.past.iter().nth_back(input.below(self.past.len())).cloned()
    }

    /// The frame that the input wants delivered next, if any. Damage is done within `areas`.
    pub(crate) fn choose(
        &mut self,
        areas: &[Range<usize>],
        input: &mut Input<'_>,
    ) -> Option<Vec<u8>> {
        match input.below(16) {
            0..8 => self.take(),
            8..11 => self.take().map(|frame| self.damage(frame, areas, input)),
            11..13 => self.recall(input).map(|frame| self.damage(frame, areas, input)),
            13 => self.recall(input),
            14 => self.take().and(None),
            _ => {
                self.settle();
                let mut frame = self.held.front().cloned().or_else(|| self.recall(input))?;
                let [a, b] = ADDRESSES;
                let sender = if frame[8..12] == a { a } else { b };
                // It comes from elsewhere, or goes back to its sender, with every address to match.
                let (forged, reflected) = ([(sender, STRANGER)], [(a, b), (b, a)]);
                substitute(&mut frame, if input.one_in(3) { &reflected } else { &forged });
                mend_checksums(&mut frame);
                Some(frame)
            }
        }
    }

    pub(crate) fn damage(
        &self,
        mut frame: Vec<u8>,
        areas: &[Range<usize>],
        input: &mut Input<'_>,
    ) -> Vec<u8> {
        if input.one_in(6) {
            let change = input.pick(&[-256, -20, -8, -4, -1, 1, 4, 8, 16, 256]);
            let len = if input.one_in(3) {
                input.below(frame.len())
            } else {
                frame.len().saturating_add_signed(change)
            };
            // A frame with no destination would be the switch's to drop.
            frame.resize(len.max(6), input.byte());
            if !input.one_in(4) {
                mend_lengths(&mut frame);
            }
        } else {
            mutate(&mut frame, areas, &self.recall(input).unwrap_or_default(), input);
        }
        if !input.one_in(16) {
            mend_checksums(&mut frame);
        }
        frame
    }

    /// Loses what waits, and from now on passes every frame. The nodes must then come to rest.
    pub(crate) fn stand_aside(&mut self) {
        self.holds = Holds::Nothing;
        self.held.clear();
        // An MLD query can allow its answer over two hours.
        assert!(self.wait(Duration::from_secs(3 * 3600)), "the nodes never come to rest");
    }

    /// Checks that the nodes can make a new connection, and use it.
    pub(crate) fn assert_works(&mut self) {
        self.stand_aside();
        self.pair.fabric.set_filter(|_| true);
        for side in [&mut self.pair.a, &mut self.pair.b] {
            side.cq = side.create_cq(8).unwrap();
            side.qp = side.another_qp();
        }
        self.pair.connect(&ConnectParams::new());
        self.pair.assert_works();
    }
}

fn keep(frames: &mut VecDeque<Vec<u8>>, frame: Vec<u8>) {
    frames.push_back(frame);
    frames.drain(..frames.len().saturating_sub(KEPT));
}

/// Whether it is RoCE over plain IPv4, so that [`crate::packet`] has its headers' places.
pub(crate) fn is_plain(frame: &[u8]) -> bool {
    Layout::of(frame).and_then(|layout| layout.bth(frame)) == Some(BTH)
}

/// Whether a plain frame that has reached node `to` has the other node's address.
pub(crate) fn is_from_peer(frame: &[u8], to: usize) -> bool {
    frame[IP + 12..][..4] == ADDRESSES[1 - to]
}
