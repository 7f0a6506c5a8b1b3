//! The messages that an interface reads and writes. Nothing here has state.

pub(crate) mod arp;
pub(crate) mod datagram;
pub(crate) mod echo;
pub(crate) mod frame;
pub(crate) mod membership;
pub(crate) mod ndp;
