//! The provider for whatever device Linux drives, through rdma-core.
//!
//! libibverbs, librdmacm and libibumad are loaded at run time, so nothing is needed to build this.
//!
//! ```no_run
//! use bareverbs::{Capacity, Port};
//! use bareverbs_shim::rdma_core;
//!
//! for listed in rdma_core::devices()? {
//!     let (device, _descriptor) = rdma_core::open(listed.name(), &Capacity::host())?;
//!     println!("{}: {:?}", listed.name(), device.query_port(Port::FIRST)?.state());
//! }
//! # Ok::<(), std::io::Error>(())
//! ```

#![allow(unsafe_code)]

mod addresses;
mod book;
mod capabilities;
mod chain;
mod connections;
mod context;
mod cq;
mod data_path;
mod datagrams;
mod drain;
mod driver;
mod errno;
mod events;
#[doc(hidden)]
pub mod ffi;
mod flow;
mod lanes;
mod limits;
mod list;
mod multicast;
mod objects;
mod paths;
mod posting;
mod prelinked;
mod presence;
mod qp;
mod qp_attr;
mod random;
mod regions;
mod removal;
mod sent;
mod srq;
mod state;
mod trial;
pub mod umad;
mod unrolled;
mod verbs;
mod wakeup;
mod windows;
mod work;

use std::io;
use std::os::fd::OwnedFd;

use bareverbs::{Arena, Capacity, Device};
pub use list::ListedDevice;
pub use state::RdmaCore;

/// Linux's RDMA devices. There are none if the kernel has no RDMA support.
///
/// # Errors
///
/// `NotFound` if libibverbs is not installed. The message names the package.
pub fn devices() -> io::Result<Vec<ListedDevice>> {
    Ok(list::DeviceList::new()?.iter().map(|(listed, _)| listed).collect())
}

/// A device's attributes with nothing taken away.
pub(crate) fn driver_attr(name: &str) -> io::Result<bareverbs::DeviceAttr> {
    Ok(driver::attr(&context::Context::open(name)?)?)
}

/// Opens a device, with room for `capacity` or as much of it as the device has.
///
/// The descriptor is readable whenever [`Device::poll`] has work. After
/// [`Device::prepare_sleep`], a completion makes it readable too.
///
/// # Errors
///
/// `NotFound` if there is no such device or libibverbs is not installed, and `PermissionDenied` if
/// the device's node in `/dev/infiniband` is closed to this user.
pub fn open(name: &str, capacity: &Capacity) -> io::Result<(Device<RdmaCore>, OwnedFd)> {
    let provider = RdmaCore::open(name, capacity)?;
    let descriptor = provider.events.descriptor()?;
    Ok((Device::new(provider, capacity, Arena::heap())?, descriptor))
}
