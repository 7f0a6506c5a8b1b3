//! Management datagrams (MADs): how InfiniBand's managers and agents talk, on RoCE too.
//!
//! [Register](crate::Device::register_agent) an agent for a class on a port, and send and receive
//! through it. The device matches responses with their requests, sends again after a timeout, and
//! carries messages of more than one datagram by RMPP.
//!
//! ```
//! use bareverbs::mad::{Attribute, Class, Header, Method, Patience, TransactionId};
//! use bareverbs::{Agent, Device, MadAddress, Provider, Result};
//! use zerocopy::IntoBytes;
//!
//! /// Asks what a port's performance agent can do. The answer comes to `Device::recv_mad`.
//! fn ask<P: Provider + ?Sized>(
//!     device: &mut Device<P>,
//!     agent: Agent,
//!     peer: &MadAddress,
//! ) -> Result<TransactionId> {
//!     let request = Header::new(Class::PERFORMANCE, 1, Method::GET, Attribute::CLASS_PORT_INFO);
//!     device.send_mad(agent, peer, request.as_bytes(), Patience::DEFAULT)
//! }
//! ```

mod config;
mod connection;
mod dump;
mod header;
mod layout;
mod outcome;
pub mod perf;
pub mod sa;
pub mod smp;

pub use config::{AgentConfig, Methods, Patience};
pub use connection::{CmKind, CmMessage};
pub use dump::Dump;
pub use header::{Attribute, Class, Header, MadStatus, Method, Oui, TransactionId};
pub use layout::Payload;
pub use outcome::{MadCounters, Received};

/// The bytes in one management datagram.
pub const MAD_LEN: usize = 256;

/// One datagram.
pub(crate) type Datagram = [u8; MAD_LEN];
