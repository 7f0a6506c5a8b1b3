//! Frames on a real interface, through an `AF_XDP` socket.
//!
//! An XDP program can give a frame to a socket or to the host, but not to both. So it takes only
//! those for the link's own address, and a packet socket beside it gets copies of the rest.

mod attachment;
mod link;
mod pace;
mod program;
mod transmitter;

pub use link::XdpLink;
