//! What goes wrong on a fabric.

use std::time::Duration;

/// What goes wrong on a [`Fabric`](super::Fabric). Each probability is for one frame, from 0 for
/// never to 1 for always.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Faults {
    pub(super) latency: Duration,
    pub(super) loss: f64,
    pub(super) duplication: f64,
    pub(super) reordering: f64,
    pub(super) corruption: f64,
    pub(super) busy: f64,
    pub(super) flaps: Option<(Duration, Duration)>,
}

impl Faults {
    /// No faults, and 5 µs from one node to another.
    pub const fn new() -> Self {
        let latency = Duration::from_micros(5);
        Self {
            latency,
            loss: 0.0,
            duplication: 0.0,
            reordering: 0.0,
            corruption: 0.0,
            busy: 0.0,
            flaps: None,
        }
    }

    /// Sets the time that a frame takes from one node to another.
    #[must_use]
    pub const fn with_latency(mut self, latency: Duration) -> Self {
        self.latency = latency;
        self
    }

    /// Loses frames.
    #[must_use]
    pub const fn with_loss(mut self, probability: f64) -> Self {
        self.loss = probability;
        self
    }

    /// Delivers frames twice, the copy up to ten latencies late.
    #[must_use]
    pub const fn with_duplication(mut self, probability: f64) -> Self {
        self.duplication = probability;
        self
    }

    /// Holds frames back for up to ten latencies, so that later ones overtake them.
    #[must_use]
    pub const fn with_reordering(mut self, probability: f64) -> Self {
        self.reordering = probability;
        self
    }

    /// Flips one bit of a frame, as a fault inside a switch would: no frame check catches it.
    #[must_use]
    pub const fn with_corruption(mut self, probability: f64) -> Self {
        self.corruption = probability;
        self
    }

    /// Makes a link refuse a frame with [`LinkBusy`](bareverbs_hal::LinkBusy), as a MAC does whose
    /// transmit ring is full.
    #[must_use]
    pub const fn with_busy_links(mut self, probability: f64) -> Self {
        self.busy = probability;
        self
    }

    /// Takes each link down and up again, for ever. Each spell lasts from half to one and a half
    /// times `up` or `down`.
    #[must_use]
    pub const fn with_flaps(mut self, up: Duration, down: Duration) -> Self {
        self.flaps = Some((up, down));
        self
    }
}

impl Default for Faults {
    fn default() -> Self {
        Self::new()
    }
}
