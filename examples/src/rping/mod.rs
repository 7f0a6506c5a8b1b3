//! A client and a server that work with rdma-core's `rping`.
//!
//! One ping is two exchanges. The client advertises its source, and the server reads it and says
//! "go ahead". The client advertises its sink, and the server writes the same bytes there and says
//! "go ahead" again. The client then compares the two.
//!
//! Neither side blocks, so they fit any main loop:
//!
//! ```
//! use bareverbs::{Device, Instant, Provider, Result};
//! use bareverbs_examples::rping::{Client, Event};
//!
//! fn ping<P: Provider + ?Sized>(
//!     device: &mut Device<P>,
//!     now: impl Fn() -> Instant,
//!     sleep_until: impl Fn(Option<Instant>),
//! ) -> Result<()> {
//!     let mut client = Client::connect(device, ([192, 0, 2, 1], 7174).into(), 64, 10)?;
//!     loop {
//!         device.poll(now());
//!         match client.step(device)? {
//!             Some(Event::Finished { .. }) => return client.close(device),
//!             Some(_) => {}
//!             None => sleep_until(device.prepare_sleep()),
//!         }
//!     }
//! }
//! ```

mod channel;
mod client;
mod server;

use core::net::SocketAddr;
use core::ops::RangeInclusive;

use bareverbs::Capacity;
pub use client::Client;
pub use server::Server;

/// The port that `rping` uses unless it is told another.
pub const DEFAULT_PORT: u16 = 7174;

/// The sizes of a ping that `rping` takes.
pub const SIZES: RangeInclusive<usize> = 23..=65_535;

/// Room for one client or one server, at the largest size.
pub const CAPACITY: Capacity = Capacity::new()
    .with_queue_depth(1)
    .with_cq_depth(2)
    .with_inline_bytes(16)
    .with_buffer_bytes(2 * 65_535 + 16);

/// Room for this many servers on one listener, at the largest size.
pub const fn server_capacity(servers: u32) -> Capacity {
    CAPACITY
        .with_pds(servers)
        .with_cqs(servers)
        .with_qps(servers)
        .with_regions(2 * servers)
        .with_endpoints(2 * servers)
        .with_buffer_bytes(servers * (65_535 + 16))
}

/// What a step achieved.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum Event {
    /// The client has connected, or the server has accepted.
    Connected {
        /// The other side.
        peer: SocketAddr,
    },
    /// The client has found a ping intact, or the server has written one back.
    Pinged {
        /// Its number, from 0.
        round: u32,
        /// Its bytes.
        size: usize,
    },
    /// The connection has ended in good order. Every later step says so again.
    Finished {
        /// How many pings there were.
        pings: u32,
    },
}
