//! An `AF_XDP` socket: memory that is shared with the kernel in chunks, and four rings that pass the
//! chunks to and fro. A chunk is touched only while it is ours, which is what makes lending it sound.

mod mapping;
mod receiver;
mod ring;
mod sender;
mod socket;

pub(crate) use receiver::Receiver;
pub(crate) use sender::Sender;
pub(crate) use socket::{MEMORY, XdpSocket};

/// The most that every kernel allows.
const CHUNK: usize = 4096;
