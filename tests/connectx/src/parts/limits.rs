//! The sizes and numbers that the card says it has.

pub(crate) const LOG_MAX_QUEUE: u32 = 15;
pub(crate) const LOG_MAX_CQ: u32 = 22;
pub(crate) const LOG_MAX_READS: u32 = 4;
pub(crate) const LOG_MAX_MESSAGE: u32 = 30;
pub(crate) const LOG_MAX_FLOWS: u32 = 20;
pub(crate) const LOG_MAX_RQT: u32 = 11;
pub(crate) const MAX_RECEIVE_WQE: u32 = 512;

pub(crate) const ROCE_TABLE_LEN: usize = 32;
pub(crate) const LIST_LOG_LEN: u32 = 7;
pub(crate) const L2_TABLE_LOG_LEN: u32 = 9;
pub(crate) const FIRST_UDP_PORT: u16 = 0xc000;

pub(crate) const CLOCK_MHZ: u32 = 125;

/// How many WQEs the transport has at once.
pub(crate) const MAX_STARTED: u16 = 32;
