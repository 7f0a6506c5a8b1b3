//! The counters of a port.

use crate::Port;
use crate::attr::layout::flags;
use crate::mad::layout::{bits, structure};

flags! {
    /// Some of the [`PortCounters`]. Each bit is named for its counter.
    pub struct CounterMask: u16 {
        /// `symbol_errors`.
        const SYMBOL_ERRORS = 1;
        /// `link_recoveries`.
        const LINK_RECOVERIES = 1 << 1;
        /// `link_downs`.
        const LINK_DOWNS = 1 << 2;
        /// `receive_errors`.
        const RECEIVE_ERRORS = 1 << 3;
        /// `remote_errors`.
        const REMOTE_ERRORS = 1 << 4;
        /// `relay_errors`.
        const RELAY_ERRORS = 1 << 5;
        /// `send_discards`.
        const SEND_DISCARDS = 1 << 6;
        /// `send_constraint_errors`.
        const SEND_CONSTRAINT_ERRORS = 1 << 7;
        /// `receive_constraint_errors`.
        const RECEIVE_CONSTRAINT_ERRORS = 1 << 8;
        /// `link_integrity_errors`.
        const LINK_INTEGRITY_ERRORS = 1 << 9;
        /// `buffer_overruns`.
        const BUFFER_OVERRUNS = 1 << 10;
        /// `dropped_smps`.
        const DROPPED_SMPS = 1 << 11;
        /// `sent_words`.
        const SENT_WORDS = 1 << 12;
        /// `received_words`.
        const RECEIVED_WORDS = 1 << 13;
        /// `sent_packets`.
        const SENT_PACKETS = 1 << 14;
        /// `received_packets`.
        const RECEIVED_PACKETS = 1 << 15;
    }
}

bits!(CounterMask, u16, |raw| CounterMask::from_bits_retain(raw), |value| value.bits(););

structure! {
    /// A port's errors and traffic. Each counter stops at its top.
    pub struct PortCounters[44] {
        /// Whose they are.
        port, with_port: Port, 8 + 8;
        /// Those that a set resets.
        selected, with_selected: CounterMask, 16 + 16;
        /// Bad symbols on its lanes.
        symbol_errors, with_symbol_errors: u16, 32 + 16;
        /// Times that its link recovered from an error.
        link_recoveries, with_link_recoveries: u8, 48 + 8;
        /// Times that its link went down.
        link_downs, with_link_downs: u8, 56 + 8;
        /// Packets that came damaged or malformed.
        receive_errors, with_receive_errors: u16, 64 + 16;
        /// Packets that came marked as bad.
        remote_errors, with_remote_errors: u16, 80 + 16;
        /// Packets that a switch could not pass on.
        relay_errors, with_relay_errors: u16, 96 + 16;
        /// Packets that were not sent because it was down or congested.
        send_discards, with_send_discards: u16, 112 + 16;
        /// Packets that a partition or another rule kept in.
        send_constraint_errors, with_send_constraint_errors: u8, 128 + 8;
        /// Packets that a partition or another rule kept out.
        receive_constraint_errors, with_receive_constraint_errors: u8, 136 + 8;
        /// Times that physical errors passed their threshold.
        link_integrity_errors, with_link_integrity_errors: u8, 152 + 4;
        /// Times that overruns of its buffers passed theirs.
        buffer_overruns, with_buffer_overruns: u8, 156 + 4;
        /// MADs that QP 1 had no room for.
        dropped_mads, with_dropped_mads: u16, 160 + 16;
        /// SMPs that it had no room for.
        dropped_smps, with_dropped_smps: u16, 176 + 16;
        /// Bytes sent, divided by 4.
        sent_words, with_sent_words: u32, 192 + 32;
        /// Bytes received, divided by 4.
        received_words, with_received_words: u32, 224 + 32;
        /// Packets sent.
        sent_packets, with_sent_packets: u32, 256 + 32;
        /// Packets received.
        received_packets, with_received_packets: u32, 288 + 32;
        /// Ticks in which it had data and could send none.
        send_waits, with_send_waits: u32, 320 + 32;
    }
}

structure! {
    /// A port's traffic, in counters of 64 bits.
    pub struct ExtendedCounters[72] {
        /// Whose they are.
        port, with_port: Port, 8 + 8;
        /// Those that a set resets: a bit for each counter, from the lowest, in their order here.
        selected, with_selected: u16, 16 + 16;
        /// Bytes sent, divided by 4.
        sent_words, with_sent_words: u64, 64 + 64;
        /// Bytes received, divided by 4.
        received_words, with_received_words: u64, 128 + 64;
        /// Packets sent.
        sent_packets, with_sent_packets: u64, 192 + 64;
        /// Packets received.
        received_packets, with_received_packets: u64, 256 + 64;
        /// Unicast packets sent.
        sent_unicast, with_sent_unicast: u64, 320 + 64;
        /// Unicast packets received.
        received_unicast, with_received_unicast: u64, 384 + 64;
        /// Multicast packets sent.
        sent_multicast, with_sent_multicast: u64, 448 + 64;
        /// Multicast packets received.
        received_multicast, with_received_multicast: u64, 512 + 64;
    }
}
