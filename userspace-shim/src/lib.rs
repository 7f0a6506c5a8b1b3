//! [bareverbs] on a host with `std`.
//!
//! On Linux, [`open`] gives any device by its name: `bareverbs0` is the software adapter, which
//! needs no privilege and no RDMA in the kernel, and the others are rdma-core's. The result has
//! every verb, blocking waits, and a descriptor for an event loop, and it can have a progress
//! thread. Errors convert to `std::io::Error`.
//!
//! ```no_run
//! use std::time::Duration;
//!
//! use bareverbs::{ConnectParams, QpConfig, QpSizes, Refused, Request};
//!
//! fn main() -> std::io::Result<()> {
//!     let mut device = bareverbs_shim::open("bareverbs0")?;
//!     let (pd, cq) = (device.create_pd()?, device.create_cq(16)?);
//!     let qp = device.create_qp(&QpConfig::rc(pd, cq, QpSizes::new(8, 8)))?;
//!     let timeout = Duration::from_secs(5);
//!
//!     let endpoint = device.connect(qp, ([127, 0, 0, 2], 7000), &ConnectParams::new())?;
//!     device.wait_connected(endpoint, timeout)?;
//!
//!     let message = device.register(pd, b"hello".to_vec()).map_err(Refused::discard)?;
//!     device.post_send(qp, Request::send(message)).map_err(Refused::discard)?;
//!     Ok(device.wait_completion(cq, timeout)?.result()?)
//! }
//! ```
//!
//! | For | See |
//! |---|---|
//! | Finding and opening a device | [`devices`], [`open`], [`Options`] |
//! | Waiting, epoll and tokio | [`HostDevice`] |
//! | Several threads, and progress in the background | [`ThreadedDevice`] |
//! | What the software adapter runs on | [`link`] |
//! | A ConnectX with no kernel driver | [`Options::open_vfio`] |
//! | The kernel's devices, with none of the above | [`rdma_core`] |
//! | Their management datagrams, and what `ibstat` shows | [`rdma_core::umad`] |
//! | Testing with no hardware and no real time, on any system | [`sim`] |

#![deny(unsafe_code)]

#[cfg(target_os = "linux")]
mod host;
#[cfg(target_os = "linux")]
pub mod link;
mod pcap;
#[cfg(target_os = "linux")]
pub mod rdma_core;
pub mod sim;
#[cfg(target_os = "linux")]
mod vfio;

#[cfg(target_os = "linux")]
pub use host::{
    AnyDevice, DeviceInfo, HostDevice, Options, SOFTWARE_ADAPTER, ThreadedDevice, devices, now,
    open,
};
