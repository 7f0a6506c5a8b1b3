//! Performance management: the counters of a port.
//!
//! ```
//! use bareverbs::Port;
//! use bareverbs::mad::perf::{CounterMask, PerfMad, PortCounters};
//!
//! let of_port = PortCounters::ZERO.with_port(Port::FIRST);
//! let read = PerfMad::get(&of_port);
//! let reset = PerfMad::set(&of_port.with_selected(CounterMask::all()));
//! assert_eq!(read.header().attribute(), reset.header().attribute());
//! ```

mod counters;
mod message;

pub use counters::{CounterMask, ExtendedCounters, PortCounters};
pub use message::{ClassPortInfo, PerfMad};

super::layout::payloads!(PerfMad: ClassPortInfo = 0x01, PortCounters = 0x12, ExtendedCounters = 0x1d);
