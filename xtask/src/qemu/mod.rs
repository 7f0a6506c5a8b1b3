//! Emulated machines, and the cable between them.

mod cable;
mod card;
mod emulator;
mod firmware;
mod guest;
mod monitor;

pub(crate) use cable::{Cable, Mtu};
pub(crate) use card::Card;
pub(crate) use firmware::Firmware;
pub(crate) use guest::{Guest, Output};
