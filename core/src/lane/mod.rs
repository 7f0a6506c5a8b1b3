//! Lanes: a CQ and its QPs, away from their device.

mod owner;
mod raw;

pub use owner::Lane;
pub use raw::RawLane;
