//! Debian's RDMA programs, unmodified, under `bareverbs run`.

mod linux;
mod pairs;
mod perftest;
mod user;

pub(crate) use linux::with_linux;
pub(crate) use pairs::{on_shared_memory, on_udp};
pub(crate) use user::User;
