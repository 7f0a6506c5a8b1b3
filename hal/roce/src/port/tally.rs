//! What a port counts for performance management.

use bareverbs::mad::perf::{CounterMask, ExtendedCounters, PortCounters};

/// RoCE packets in one direction, and the bytes of their frames.
#[derive(Default)]
pub(crate) struct Flow {
    packets: u64,
    bytes: u64,
}

impl Flow {
    pub(crate) const fn bytes(&self) -> u64 {
        self.bytes
    }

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

    pub(crate) fn reset(&mut self, which: CounterMask) {
        clear(&mut self.sent.bytes, which.contains(CounterMask::SENT_WORDS));
        clear(&mut self.received.bytes, which.contains(CounterMask::RECEIVED_WORDS));
        clear(&mut self.sent.packets, which.contains(CounterMask::SENT_PACKETS));
        clear(&mut self.received.packets, which.contains(CounterMask::RECEIVED_PACKETS));
        clear(&mut self.receive_errors, which.contains(CounterMask::RECEIVE_ERRORS));
        clear(&mut self.wrong_partitions, which.contains(CounterMask::RECEIVE_CONSTRAINT_ERRORS));
        clear(&mut self.link_downs, which.contains(CounterMask::LINK_DOWNS));
    }
}

fn clear<T: Default>(counter: &mut T, is_selected: bool) {
    if is_selected {
        *counter = T::default();
    }
}
