//! The pairs of devices that the suite runs on.

mod host;
mod mixed;
mod simulated;

pub use host::RdmaCore;
pub use mixed::Mixed;
pub use simulated::Simulated;
