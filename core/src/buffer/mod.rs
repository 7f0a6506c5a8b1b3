//! Registered memory, held as tokens that requests take and completions give back.

mod exclusive;
mod exposed;
mod frozen;
mod memory;
pub(crate) mod racy;
mod segments;
mod span;
mod spill;

pub use exclusive::Buffer;
pub use exposed::Exposed;
pub use frozen::Frozen;
pub use memory::Memory;
pub use segments::{Inline, Segment, Segments, Sink, Source, Token};
pub(crate) use span::{Backing, Region, Span};
pub(crate) use spill::{Chain, Spill};
