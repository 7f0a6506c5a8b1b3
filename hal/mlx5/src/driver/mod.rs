//! The provider: each verb as the card's commands, and the card's events as notices.

mod addresses;
mod lanes;
mod limits;
mod open;
mod poll;
mod qps;
mod queues;
mod records;
mod regions;
mod state;
mod verbs;
mod view;

pub use open::{ConnectX, open};
pub use view::ConnectXView;
