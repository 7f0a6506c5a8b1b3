//! A simulated fabric: software adapters on one Ethernet switch, with a virtual clock and seeded
//! faults. The same seed gives the same run.
//!
//! ```
//! use bareverbs::{ConnectParams, QpConfig, QpSizes, Refused, Request};
//! use bareverbs_shim::sim::{Fabric, Faults};
//!
//! let fabric = Fabric::new(7);
//! fabric.set_faults(Faults::new().with_loss(0.1).with_reordering(0.05));
//! let (mut a, mut b) = (fabric.node()?, fabric.node()?);
//! let (a_pd, a_cq, b_pd, b_cq) = (a.create_pd()?, a.create_cq(8)?, b.create_pd()?, b.create_cq(8)?);
//! let a_qp = a.create_qp(&QpConfig::rc(a_pd, a_cq, QpSizes::new(4, 4)))?;
//! let b_qp = b.create_qp(&QpConfig::rc(b_pd, b_cq, QpSizes::new(4, 4)))?;
//! fabric.connect((&mut a, a_qp), (&mut b, b_qp), &ConnectParams::new())?;
//!
//! let (message, room) = (a.register(a_pd, vec![7; 50_000]).unwrap(), b.allocate(b_pd, 50_000)?);
//! b.post_recv(b_qp, room, 0).map_err(Refused::discard)?;
//! a.post_send(a_qp, Request::send(message)).map_err(Refused::discard)?;
//! let mut received = fabric.run_until([&mut a, &mut b], |[_, b]| b.poll_cq(b_cq))?;
//! assert_eq!(*received.take_buffer().unwrap(), [7; 50_000]);
//! # Ok::<(), bareverbs::Error>(())
//! ```

mod bottleneck;
pub(crate) mod dice;
mod fabric;
mod faults;
mod link;
mod stats;
mod switch;

pub use bottleneck::Bottleneck;
pub use fabric::{Fabric, Node};
pub use faults::Faults;
pub use link::SimLink;
pub use stats::Stats;
