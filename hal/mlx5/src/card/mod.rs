//! The card's firmware: starting it, commanding it, feeding it pages and watching its health.

mod bus;
mod caps;
mod command;
mod events;
mod health;
mod kind;
mod lifecycle;
mod modes;
mod objects;
mod pages;
mod pool;
mod registers;
mod slot;
mod state;
mod subscribe;

pub(crate) use bus::{Board, Bus, Doorbell};
pub(crate) use caps::Caps;
pub(crate) use events::{CardEvent, EventQueue, QpEvent};
pub(crate) use kind::{Kind, Number};
pub use lifecycle::reset;
pub(crate) use objects::Pages;
pub(crate) use registers::Uar;
pub(crate) use slot::List;
pub(crate) use state::Card;
