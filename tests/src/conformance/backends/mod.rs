//! The pairs of devices that the suite runs on.

pub mod cards;
mod connectx;
mod host;
mod mixed;
mod shm;
mod simulated;

pub use connectx::{ConnectX, Pairing};
pub use host::RdmaCore;
pub use mixed::Mixed;
pub use shm::SharedMemory;
pub use simulated::Simulated;
