//! The devices of the `virt` machines: virtio-net, and virtio's source of entropy.

pub(crate) mod board;
#[allow(unsafe_code)]
mod dma;
#[allow(unsafe_code)]
mod nic;

pub use board::Board;
pub use nic::Nic;
