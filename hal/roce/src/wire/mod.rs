//! RoCEv2 frames: the transport's headers, the invariant CRC, and whole packets.

#[cfg(test)]
mod captures;
mod headers;
mod icrc;
mod opcode;
mod packet;

pub(crate) use headers::{Aeth, AtomicEth, Bth, Deth, Nak, Reth, Syndrome};
pub(crate) use opcode::{Kind, Opcode, Place};
pub(crate) use packet::{Envelope, Headers, Ip, Packet};
