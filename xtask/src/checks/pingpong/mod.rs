//! The pingpong firmware against Linux: Debian's `ibv_*_pingpong` tools, pings, and a bridge.

mod bridge;
mod network;
mod rig;
mod tool;
mod traffic;

pub(crate) use rig::Rig;
pub(super) use tool::Tool;
