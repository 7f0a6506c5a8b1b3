//! Management datagrams through libibumad, which is loaded at run time: the adapters that it knows,
//! and a device that is for management only.
//!
//! ```no_run
//! use bareverbs_shim::rdma_core::umad;
//!
//! for adapter in umad::adapters()? {
//!     for port in &adapter.ports {
//!         println!("{} port {}: {}, LID {}", adapter.name, port.number, port.guid, port.lid);
//!     }
//! }
//! # Ok::<(), std::io::Error>(())
//! ```

mod address;
mod file;
mod inventory;
mod mailbox;
mod provider;
mod service;
pub(super) mod sysfs;
mod watcher;

use std::io;
use std::os::fd::{AsFd, OwnedFd};

use bareverbs::{Arena, Capacity, Device};
pub use inventory::{
    AdapterSummary, PortSummary, active_port, adapter, adapter_names, adapters, issm_path,
};
pub use provider::Management;
pub(super) use service::Service;

/// Opens an adapter for agents and queries only. It needs no verbs device, so it works under ibsim.
/// [`Options::open_management`](crate::Options::open_management) adds the waits.
///
/// The descriptor is readable whenever [`Device::poll`] has work.
///
/// # Errors
///
/// Those of [`adapter`], and `Unsupported` for a switch, whose only port is 0.
pub fn open(name: &str, capacity: &Capacity) -> io::Result<(Device<Management>, OwnedFd)> {
    let provider = Management::open(name)?;
    let descriptor = provider.service.as_fd().try_clone_to_owned()?;
    Ok((Device::new(provider, capacity, Arena::heap())?, descriptor))
}
