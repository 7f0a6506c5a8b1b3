//! Debian's RDMA programs, unmodified, under `bareverbs run`.

mod linux;
mod pairs;
mod perftest;
mod running;
mod user;

pub(crate) use linux::with_linux;
pub(crate) use pairs::{on_shared_memory, on_udp, ping};
pub(crate) use running::{Running, free_tcp_port, reserve_udp_port, udp_ends};
pub(crate) use user::User;
