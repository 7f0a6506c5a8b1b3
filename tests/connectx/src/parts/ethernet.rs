//! Ethernet send and receive queues.

use super::receives::ReceiveRing;
use super::sends::SendRing;
use crate::ifc::*;

pub(crate) const RESET: u32 = 0;
pub(crate) const READY: u32 = 1;
pub(crate) const ERROR: u32 = 3;

pub(crate) struct Sq {
    pub(crate) context: Vec<u8>,
    pub(crate) sends: SendRing,
}

impl Sq {
    pub(crate) fn takes_doorbells(&self) -> bool {
        sqc::STATE.of(&self.context) != RESET
    }
}

pub(crate) struct Rq {
    pub(crate) context: Vec<u8>,
    pub(crate) ring: ReceiveRing,
}
