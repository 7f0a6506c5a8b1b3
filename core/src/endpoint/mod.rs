//! What programs and providers say of endpoints, whichever connection manager runs them.

mod info;
mod params;

pub use info::{CmCounters, DatagramPeer, EndpointInfo, EndpointKind, EndpointState, RejectReason};
pub use params::ConnectParams;
