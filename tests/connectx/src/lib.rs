//! A strict model of a ConnectX-5 Ethernet physical function, for testing drivers.
//!
//! ```
//! use bareverbs_connectx_model::{Model, Options};
//! use bareverbs_hal::{Dma, Hca};
//! use bareverbs_shim::sim::Fabric;
//! use embedded_hal::delay::DelayNs;
//!
//! let fabric = Fabric::new(1);
//! let model = Model::new(fabric.link(1500), Options::default());
//! // A driver takes these three.
//! let (hca, mut dma, mut delay) = (model.clone(), model.dma(), model.clone());
//!
//! while hca.read(0x1fc)[0] & 0x80 != 0 {
//!     delay.delay_ms(1);
//! }
//! let queue = dma.allocate(1)?;
//! assert_eq!(model.dma().usage().pages, 1);
//!
//! // The test runs the wire, and looks at what the driver did wrong.
//! model.poll(fabric.now());
//! assert_eq!(model.violations(), []);
//! # Ok::<(), bareverbs::Error>(())
//! ```
//!
//! `docs/connectx-model.md` says what it checks and what it leaves out.

#![allow(unexpected_cfgs, reason = "the software adapter's modules name its features")]

mod bus;
mod card;
mod faults;
mod grants;
// For this repository's tests, and outside the promise of stability.
#[doc(hidden)]
pub mod ifc;
mod iommu;
mod model;
mod parts;
mod roce;
mod violation;

// The wire is the software adapter's own packet and transport code. It is compiled here, over the
// card's keys, paths and CQs in `roce`, because the adapter's API can be told none of those. `adapter`
// is a link to its source, so that this crate's package has a copy.
#[allow(dead_code, unreachable_pub)]
#[path = "adapter/counters.rs"]
mod counters;
#[allow(dead_code, unused_imports)]
#[path = "adapter/transport/mod.rs"]
mod transport;
#[allow(dead_code)]
#[path = "adapter/turns.rs"]
mod turns;
#[allow(dead_code, unused_imports)]
#[path = "adapter/wire/mod.rs"]
mod wire;

pub use card::{BAR_LEN, Options, Summary, VECTORS};
pub use faults::CommandFault;
pub use grants::Usage;
pub use iommu::Iommu;
pub use model::{Model, ResetLine};
pub use parts::command_queue::LoggedCommand;
use roce::{cq, memory, port};
pub use violation::{Rule, Violation};
