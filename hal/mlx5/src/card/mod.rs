//! The card's firmware: starting it, commanding it, feeding it pages and watching its health.

mod bus;
mod caps;
mod command;
mod events;
mod health;
mod lifecycle;
mod objects;
mod pages;
mod registers;
mod slot;
mod state;

pub(crate) use bus::{Board, Bus, Doorbell};
pub(crate) use caps::Caps;
pub(crate) use events::{CardEvent, EventQueue, QpEvent};
pub use lifecycle::reset;
pub(crate) use objects::{Kind, Number, Pages};
pub(crate) use registers::Uar;
pub(crate) use slot::List;
pub(crate) use state::Card;
