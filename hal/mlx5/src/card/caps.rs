//! What the card can do.

#[derive(Clone, Copy, Default)]
pub(crate) struct Caps {
    pub(crate) firmware: [u16; 3],
    pub(crate) pds: u32,
    pub(crate) keys: u32,
    pub(crate) cqs: u32,
    pub(crate) qps: u32,
    pub(crate) srqs: u32,
    pub(crate) groups: u32,
    pub(crate) cq_len: u32,
    /// Of a send ring in blocks, and of a receive ring in requests.
    pub(crate) ring_len: u32,
    pub(crate) srq_len: u32,
    pub(super) event_queue_len: u32,
    pub(crate) send_wqe_bytes: u32,
    pub(crate) recv_wqe_bytes: u32,
    pub(crate) reads: u32,
    pub(crate) log_message_bytes: u32,
    pub(crate) addresses: usize,
    pub(crate) ack_delay: u8,
    pub(crate) has_uc: bool,
    /// Both operations, with results in the CPU's byte order.
    pub(crate) has_atomics: bool,
    pub(crate) manages_eswitch: bool,
    /// Commands name their port.
    pub(crate) numbers_ports: bool,
    pub(crate) takes_inline_mode: bool,
    /// For each kind of queue, whether it must leave its kind of time stamp to the card.
    pub(crate) stamps_qps: bool,
    pub(crate) stamps_sqs: bool,
    pub(crate) stamps_rqs: bool,
    pub(super) takes_owner_id: bool,
}
