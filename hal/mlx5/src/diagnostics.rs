//! What the driver can tell about the card, for people.

use core::fmt;

/// What the driver has given, refused and dropped. The card's own traffic is not counted here.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub struct Counters {
    /// Pages of 4 KiB that the firmware holds now.
    pub firmware_pages: u64,
    /// Its requests for more that could not be met.
    pub refused_page_requests: u64,
    /// Completions, events and returned pages that matched nothing of the driver's.
    pub stray_reports: u64,
    /// Ethernet frames that were no ARP, neighbour discovery, group query or ping for the port.
    pub ignored_frames: u64,
    /// Datagrams for QP 1 that had the wrong length or no sound IP header.
    pub malformed_mads: u64,
}

/// A command that the firmware refused. Its maker knows what each syndrome means.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub struct FailedCommand {
    /// The command's name, such as `CREATE_QP`.
    pub name: &'static str,
    /// The kind of failure.
    pub status: u8,
    /// Which of the firmware's checks failed.
    pub syndrome: u32,
}

impl fmt::Display for FailedCommand {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { name, status, syndrome } = self;
        write!(out, "{name} failed with status {status:#x} and syndrome {syndrome:#x}")
    }
}

/// Adds one to a counter.
pub(crate) const fn count(counter: &mut u64) {
    *counter = counter.wrapping_add(1);
}
