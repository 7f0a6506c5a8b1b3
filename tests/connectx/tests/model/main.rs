//! The model's rules, which a sound driver never shows, and its field offsets.

mod commands;
mod faults;
mod header;
mod host;
mod pages;
mod queues;
mod rig;
mod wire;
