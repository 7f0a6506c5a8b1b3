//! What a port counts for performance management.

use bareverbs::mad::perf::{Counters, ExtendedCounters, PortCounters};

/// RoCE packets in one direction, and the bytes of their frames.
#[derive(Default)]
pub(crate) struct Flow {
    packets: u64,
    bytes: u64,
}

impl Flow {
    #[inline]
    pub(crate) const fn count(&mut self, frame_len: usize) {
        self.packets = self.packets.wrapping_add(1);
        self.bytes = self.bytes.wrapping_add(frame_len as u64);
    }
}

/// The errors are as wide as on the wire, and stop at their tops.
#[derive(Default)]
pub(crate) struct Tally {
    pub(crate) sent: Flow,
    pub(crate) received: Flow,
    pub(super) receive_errors: u16,
    pub(super) wrong_partitions: u8,
    pub(super) link_downs: u8,
}

impl Tally {
    pub(crate) const fn read(&self) -> (PortCounters, ExtendedCounters) {
        let errors = PortCounters::ZERO
            .with_receive_errors(self.receive_errors)
            .with_receive_constraint_errors(self.wrong_partitions)
            .with_link_downs(self.link_downs);
        let traffic = ExtendedCounters::ZERO
            .with_sent_words(self.sent.bytes / 4)
            .with_received_words(self.received.bytes / 4)
            .with_sent_packets(self.sent.packets)
            .with_received_packets(self.received.packets);
        (errors, traffic)
    }

    pub(crate) fn reset(&mut self, which: Counters) {
        for counter in which {
            match counter {
                Counters::SENT_WORDS => self.sent.bytes = 0,
                Counters::RECEIVED_WORDS => self.received.bytes = 0,
                Counters::SENT_PACKETS => self.sent.packets = 0,
                Counters::RECEIVED_PACKETS => self.received.packets = 0,
                Counters::RECEIVE_ERRORS => self.receive_errors = 0,
                Counters::RECEIVE_CONSTRAINT_ERRORS => self.wrong_partitions = 0,
                Counters::LINK_DOWNS => self.link_downs = 0,
                _ => {}
            }
        }
    }
}
