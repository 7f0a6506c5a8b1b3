//! Frames through shared memory, between the processes of one user.
//!
//! Each process takes a numbered seat on its fabric. The sender of a frame finds the seats that it
//! is for, and keeps a ring to each seat that it has ever sent to.

mod claims;
mod directory;
mod inbound;
mod line;
mod link;
mod outbound;
#[doc(hidden)]
pub mod ring;
mod routing;
mod tenancy;

pub(super) use directory::check_fabric;
pub use link::ShmLink;
