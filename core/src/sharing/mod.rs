//! One device for several cores, tasks or programs.

mod client;
mod registry;
mod shared;

pub use client::{Client, SharedRef};
pub use registry::{DeviceSelector, Registry};
pub use shared::{Lock, Shared, SpinLock};
