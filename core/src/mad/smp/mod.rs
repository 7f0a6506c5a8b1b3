//! Subnet management packets (SMPs), and the attributes of nodes and ports that they carry.
//!
//! ```
//! use bareverbs::mad::smp::{NodeInfo, Route, Smp};
//!
//! // For whoever is on port 3 of the switch that our port 1 leads to.
//! let route: Route = "0,1,3".parse()?;
//! let request = Smp::get::<NodeInfo>(0).with_route(&route);
//! assert_eq!(Smp::of(request.bytes())?.route(), Some(route));
//! # Ok::<(), bareverbs::Error>(())
//! ```

mod message;
mod node;
mod port;
mod route;

pub use message::Smp;
pub use node::{NodeDescription, NodeInfo, NodeType};
pub use port::{GuidInfo, PkeyTable, PortInfo};
pub use route::Route;

super::layout::payloads!(
    Smp: NodeDescription = 0x10, NodeInfo = 0x11, GuidInfo = 0x14, PortInfo = 0x15, PkeyTable = 0x16
);
