//! IP addresses on a link: the little of an IP stack that RDMA needs.

mod addresses;
mod config;
mod neighbours;
mod receive;
mod state;
mod transmit;

pub use addresses::Hop;
pub use config::InterfaceConfig;
pub use neighbours::Resolution;
pub use state::Interface;
