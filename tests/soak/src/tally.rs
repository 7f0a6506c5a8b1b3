//! Counts of what a campaign has covered. It fails if any of them stays 0.

use std::cell::Cell;
use std::fmt;

macro_rules! counts {
    ($($group:literal { $($variant:ident $name:literal,)* })*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub(crate) enum Count {
            $($($variant,)*)*
        }

        /// The group and the name of each.
        const NAMES: &[(&str, &str)] = &[$($(($group, $name),)*)*];
    };
}

const REQUESTS: &str = "Requests that succeeded";

counts! {
    "Requests that succeeded" {
        RcSend "RC send",
        RcSendImmediate "RC send with immediate",
        SendInvalidate "RC send with invalidate",
        RcWrite "RC write",
        RcWriteImmediate "RC write with immediate",
        Read "read",
        FetchAdd "fetch and add",
        CompareSwap "compare and swap",
        AtomicWrite "atomic write",
        Bind "bind",
        Invalidate "invalidate",
        UcSend "UC send",
        UcWrite "UC write",
        Datagram "UD send",
        GroupDatagram "UD send to a group",
        Frame "raw Ethernet send",
    }
    "Of those" {
        Inline "inline",
        Batched "in a batch",
        Fenced "fenced",
        ThroughWindow "through a window",
        Looped "to the same node",
        OverIpv6 "over IPv6",
    }
    "Messages that arrived" {
        RcMessage "RC",
        UcMessage "UC",
        UdMessage "UD",
        FrameMessage "raw Ethernet",
        SharedReceive "of those, in an SRQ",
    }
    "Requests that failed with cause" {
        Flushed "flushed",
        RetryExceeded "out of retries",
        RnrRetryExceeded "out of RNR retries",
        OutOfBounds "beyond a region",
        StaleKey "through a closed window",
    }
    "Faults" {
        Lost "frames lost",
        Corrupted "frames corrupted",
        Reordered "frames reordered",
        Duplicated "frames duplicated",
        LinkBusy "frames refused by a busy link",
        Marked "frames marked at a slow port",
        Overflowed "frames dropped there",
        Cnp "congestion notifications",
        Flap "link flaps",
        Hang "nodes that hung",
        Restart "nodes that restarted",
        Wrap "PSN wraps",
        Rnr "RNR NAKs",
        Timeout "ACK timeouts",
    }
    "Refusals for want of room" {
        FullQps "QPs",
        FullRegions "regions",
        FullWindows "windows",
        FullHandles "address handles",
        FullAttachments "attachments",
        FullEndpoints "endpoints",
        FullBacklog "a backlog",
        FullSendQueue "a send queue",
        FullCq "a CQ",
        FullEvents "the event queue",
        FullArena "the arena",
    }
    "QPs and connections" {
        Qp "QPs created",
        Connected "connections made",
        Rejected "connections rejected",
        Broken "connections that a fault prevented",
        Disconnected "disconnections heard",
        Lookup "lookups answered",
        Drained "send queues drained",
        Resized "queues resized",
        Migrated "paths migrated",
        SrqLimit "SRQ limits reached",
    }
}

pub(crate) struct Tally {
    counts: [Cell<u64>; NAMES.len()],
    most_qps: Cell<u32>,
}

impl Tally {
    pub(crate) fn add(&self, count: Count, times: u64) {
        self.counts[count as usize].update(|sum| sum + times);
    }

    pub(crate) fn one(&self, count: Count) {
        self.add(count, 1);
    }

    pub(crate) fn note_qps(&self, alive: u32) {
        self.most_qps.update(|most| most.max(alive));
    }

    pub(crate) fn requests(&self) -> u64 {
        self.rows().filter(|&(group, ..)| group == REQUESTS).map(|(.., sum)| sum).sum()
    }

    pub(crate) fn missed(&self) -> Vec<String> {
        let missed = self.rows().filter(|&(.., sum)| sum == 0);
        missed.map(|(group, name, _)| format!("{group}: {name}")).collect()
    }

    fn rows(&self) -> impl Iterator<Item = (&str, &str, u64)> {
        NAMES.iter().zip(&self.counts).map(|(&(group, name), sum)| (group, name, sum.get()))
    }
}

impl Default for Tally {
    fn default() -> Self {
        Self { counts: [const { Cell::new(0) }; _], most_qps: Cell::new(0) }
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut heading = "";
        for (group, name, sum) in self.rows() {
            if std::mem::replace(&mut heading, group) != group {
                writeln!(out, "{group}")?;
            }
            writeln!(out, "{sum:>12}  {name}")?;
        }
        writeln!(out, "{:>12}  QPs at one time, at most", self.most_qps.get())
    }
}
