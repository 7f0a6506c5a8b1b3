//! Finding the nodes and links of an InfiniBand fabric by directed routes. It needs no subnet manager,
//! no LIDs and no heap.
//!
//! ```
//! use bareverbs::fabric::{Node, NodePort, Walker};
//! use bareverbs::mad::smp::Smp;
//! use bareverbs::mad::{AgentConfig, Class};
//! use bareverbs::{Device, Instant, Port, Result};
//!
//! fn count_nodes(device: &mut Device, clock: impl Fn() -> Instant) -> Result<usize> {
//!     let config = AgentConfig::new(Class::SUBNET_DIRECTED, Smp::CLASS_VERSION);
//!     let agent = device.register_agent(Port::FIRST, &config)?;
//!     let (mut nodes, mut ports) = ([Node::EMPTY; 16], [NodePort::EMPTY; 128]);
//!     let mut walker = Walker::new(Port::FIRST, &mut nodes, &mut ports);
//!     while walker.advance(device, agent)?.is_pending() {
//!         device.poll(clock());
//!     }
//!     device.destroy_agent(agent)?;
//!     Ok(walker.fabric().nodes().len())
//! }
//! ```

mod map;
mod survey;
#[cfg(test)]
mod tests;
mod walker;

pub use map::{Fabric, Node, NodePort, Peer};
pub use walker::Walker;
