//! Membership of multicast groups, and what the MAC and the switches must be told of it.

mod filter;
mod groups;
mod queriers;

pub(crate) use groups::{Groups, Holder};
