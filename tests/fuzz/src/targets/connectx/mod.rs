//! The ConnectX driver, on a model of the card that lies.

mod bench;
pub(super) mod commands;
pub(super) mod entries;
mod rig;
