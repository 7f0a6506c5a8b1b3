//! One device for several cores, tasks or programs.

mod client;
mod futures;
mod registry;
mod shared;

pub use client::{Client, SharedRef};
pub use futures::SharedDevice;
pub use registry::{DeviceSelector, Registry};
pub use shared::{Lock, Shared, SpinLock};
