//! The pairs of devices that the suite runs on.

mod connectx;
mod host;
mod mixed;
mod simulated;

pub use connectx::{ConnectX, Pairing};
pub use host::RdmaCore;
pub use mixed::Mixed;
pub use simulated::Simulated;
