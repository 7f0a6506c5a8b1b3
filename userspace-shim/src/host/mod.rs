//! Devices for programs with an operating system: opened by name, with a clock and ways to wait.

mod bell;
mod changes;
mod clock;
mod descriptor;
mod device;
mod environment;
mod open;
mod threaded;
mod waits;

pub use clock::now;
pub use device::HostDevice;
pub use open::{DeviceInfo, Options, SOFTWARE_ADAPTER, devices, open};
pub use threaded::ThreadedDevice;
pub use waits::AnyDevice;
