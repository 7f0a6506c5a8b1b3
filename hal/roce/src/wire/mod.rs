//! RoCEv2 frames: the transport's headers, the invariant CRC, and whole packets.

#[cfg(test)]
mod captures;
mod crc32;
mod emit;
mod envelope;
mod headers;
mod icrc;
mod opcode;
mod packet;
mod prefix;

pub(crate) use emit::{Form, Headers};
pub(crate) use envelope::{Envelope, Ip, ecn_capable};
pub(crate) use headers::{Aeth, AtomicEth, Bth, Deth, Nak, Reth, Syndrome};
pub(crate) use opcode::{Kind, Opcode, Place};
pub(crate) use packet::{Outline, Packet};
pub(crate) use prefix::Prefix;
