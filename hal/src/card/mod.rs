//! What a board supplies for an RDMA card: its registers, and memory that it can reach.

#![allow(unsafe_code)]

pub mod barrier;
mod direct;
mod dma;
mod hca;
mod mmio;

pub use direct::DirectDma;
pub use dma::{BusAddr, Direction, Dma, Mapped, PAGE_SIZE};
pub use hca::Hca;
pub use mmio::MmioHca;
