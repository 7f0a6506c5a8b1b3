//! Sessions: two QPs that trade requests for a while, and all that belongs to them.

mod binding;
mod choice;
mod end;
mod handshake;
mod life;
mod plan;
mod posting;
mod receives;
mod roster;
mod sends;
mod target;
mod upkeep;
mod window;
mod wiring;

pub(crate) use roster::Sessions;
